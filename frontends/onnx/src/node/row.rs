//! A row of a table of operators: a name, and the function that translates its nodes.

use coco::Result;
use ops::{Graph, Tensor};

use super::Node;

/// By the number of its results.
pub enum Row {
    One(&'static str, fn(&mut Graph, &Node) -> Result<Tensor>),
    Many(&'static str, fn(&mut Graph, &Node) -> Result<Vec<Tensor>>),
}

impl Row {
    pub fn name(&self) -> &'static str {
        let (Row::One(name, _) | Row::Many(name, _)) = self;
        name
    }

    /// Takes the operands as they are, whatever they were made from.
    pub fn plain(&self, graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
        match self {
            Row::One(_, translate) => Ok(vec![translate(graph, node)?]),
            Row::Many(_, translate) => translate(graph, node),
        }
    }
}
