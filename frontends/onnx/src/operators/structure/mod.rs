//! The operators that hold subgraphs, or that take or give values other than tensors.

mod control;
mod open_sequences;
mod scan;
mod sequence;

use crate::file::proto::{self, is_standard};
use crate::node::call::Translate;

const ROWS: &[&[(&str, Translate)]] = &[control::ROWS, scan::ROWS, sequence::ROWS];

pub fn find(node: &proto::Node) -> Option<Translate> {
    let row = ROWS.iter().copied().flatten().find(|(name, _)| *name == node.op_type)?;
    is_standard(&node.domain).then_some(row.1)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().copied().flatten().map(|(name, _)| *name)
}
