//! A node that holds subgraphs, or that takes or gives values other than tensors.

use coco::{Error, Result};
use ops::{Graph, Tensor};

use super::Node;
use super::value::Value;
use crate::file::proto;

pub type Translate = fn(&mut Graph, &Call) -> Result<Vec<Value>>;

/// The graph around a node, whose values the node's subgraphs may read.
pub trait Enclosing {
    /// Translates a subgraph, and gives its results.
    fn subgraph(&self, graph: &mut Graph, body: &proto::Graph, inputs: Vec<Value>) -> Result<Vec<Value>>;
}

/// A node with its operands as values, and the scope that its subgraphs see.
pub struct Call<'a> {
    /// It gives the attributes, and has no inputs.
    pub node: Node<'a>,
    pub scope: &'a dyn Enclosing,
    pub values: Vec<Option<Value>>,
}

impl Call<'_> {
    pub fn optional(&self, n: usize) -> Option<&Value> {
        self.values.get(n)?.as_ref().inspect(|_| self.node.note_input(n))
    }

    pub fn value(&self, n: usize) -> Result<&Value> {
        self.optional(n).ok_or_else(|| Error::invalid(format!("its input {n} is missing")))
    }

    pub fn tensor(&self, n: usize) -> Result<Option<&Tensor>> {
        self.optional(n).map(Value::tensor).transpose()
    }

    /// The inputs from this one on.
    pub fn from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.values.len()).map(|n| self.value(n).cloned()).collect()
    }

    pub fn subgraph(&self, name: &str) -> Result<&proto::Graph> {
        self.node.subgraph(name)
    }
}
