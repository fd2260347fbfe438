//! The operators of ONNX's own domain whose operands and results are tensors.

pub mod attention;
mod constant;
mod elementwise;
mod indexing;
pub mod movement;
mod ngrams;
pub mod normalisation;
pub mod qdq;
pub mod quantised;
mod random;
pub mod recurrent;
pub mod reduction;
pub mod removed;
pub mod resize;
pub mod sampling;
mod scatter;
mod sequential;
mod spectral;
pub mod window;

use coco::{Error, Result};
use ops::{Graph, Tensor};

use crate::file::proto::{self, is_standard};
use crate::node::{Node, Row};

pub const ROWS: &[&[Row]] = &[
    attention::ROWS,
    constant::ROWS,
    removed::ROWS,
    indexing::ROWS,
    random::ROWS,
    elementwise::ROWS,
    movement::ROWS,
    ngrams::ROWS,
    normalisation::ROWS,
    quantised::ROWS,
    reduction::ROWS,
    sampling::ROWS,
    resize::ROWS,
    recurrent::ROWS,
    scatter::ROWS,
    sequential::ROWS,
    spectral::ROWS,
    window::ROWS,
];

/// Whether the standard operator of this name draws random numbers.
pub fn is_random(operator: &str) -> bool {
    Row::find(&[random::ROWS], operator).is_some()
}

/// Whether the node works on each element, and lines its operands up from their last axes.
pub fn is_elementwise(node: &proto::Node) -> bool {
    is_standard(&node.domain) && Row::find(&[elementwise::ROWS], &node.op_type).is_some()
}

/// The standard operator of this name, on the node's attributes and inputs.
pub fn standard_results(graph: &mut Graph, name: &str, node: &Node) -> Result<Vec<Tensor>> {
    qdq::translate(graph, Row::find(ROWS, name).ok_or_else(|| Error::bug(format!("there is no {name}")))?, node)
}

/// The first of those results.
pub fn standard(graph: &mut Graph, name: &str, node: &Node) -> Result<Tensor> {
    Ok(standard_results(graph, name, node)?.remove(0))
}
