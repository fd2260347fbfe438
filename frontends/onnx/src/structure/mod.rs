//! The operators that hold subgraphs, or that take or give values other than tensors.

mod control;
mod lengths;
mod scan;
mod sequence;

use coco::{Error, Result};
use ops::{Graph, Tensor};

use crate::node::Node;
use crate::scope::Scope;
use crate::value::Value;
use crate::{operators, proto};

type Translate = fn(&mut Graph, &Call) -> Result<Vec<Value>>;

const ROWS: &[&[(&str, Translate)]] = &[control::ROWS, scan::ROWS, sequence::ROWS];

pub fn find(node: &proto::Node) -> Option<Translate> {
    let row = ROWS.iter().copied().flatten().find(|(name, _)| *name == node.op_type)?;
    operators::is_standard(&node.domain).then_some(row.1)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().copied().flatten().map(|(name, _)| *name)
}

/// A node with its operands as values, and the scope that its subgraphs see.
pub struct Call<'a> {
    /// It gives the attributes, and has no inputs.
    pub node: Node<'a>,
    pub scope: &'a Scope<'a>,
    pub values: Vec<Option<Value>>,
}

impl Call<'_> {
    fn optional(&self, n: usize) -> Option<&Value> {
        self.values.get(n)?.as_ref().inspect(|_| self.node.note_input(n))
    }

    fn value(&self, n: usize) -> Result<&Value> {
        self.optional(n).ok_or_else(|| Error::invalid(format!("its input {n} is missing")))
    }

    fn tensor(&self, n: usize) -> Result<Option<&Tensor>> {
        self.optional(n).map(Value::tensor).transpose()
    }

    /// The inputs from this one on.
    fn from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.values.len()).map(|n| self.value(n).cloned()).collect()
    }

    fn subgraph(&self, name: &str) -> Result<&proto::Graph> {
        self.node.subgraph(name)
    }
}
