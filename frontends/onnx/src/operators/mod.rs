//! The table of operators. Each family's file has its rows, and turns attributes into calls of `ops`.

mod before_opset_7;
mod microsoft;
pub mod standard;
pub mod structure;

use coco::{Error, Result};
use ops::{Graph, Tensor};

use crate::file::proto::{self, domain, is_standard};
use crate::node::{Node, Row};

/// Each domain with its families. The standard one has no name.
const DOMAINS: &[(&str, &[&[Row]])] = &[("", standard::ROWS), ("com.microsoft", microsoft::ROWS)];

pub fn find(node: &proto::Node) -> Option<&'static Row> {
    Row::find(DOMAINS.iter().find(|(name, _)| *name == domain(&node.domain))?.1, &node.op_type)
}

/// The results of a node whose operands and results are tensors.
pub fn translate(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let old = before_opset_7::ROWS.iter().find(|(until, row)| node.opset < *until && row.name() == node.proto.op_type);
    match old.filter(|_| is_standard(&node.proto.domain)) {
        Some((_, row)) => row.translate(graph, node),
        None => {
            standard::qdq::translate(graph, find(node.proto).ok_or_else(|| Error::bug("the precheck missed it"))?, node)
        }
    }
}

/// Each name, after its domain if that is not the standard one.
pub fn names() -> impl Iterator<Item = String> {
    DOMAINS.iter().flat_map(|(domain, families)| {
        let dot = if domain.is_empty() { "" } else { "." };
        families.iter().copied().flatten().map(move |row| [domain, dot, row.name()].concat())
    })
}
