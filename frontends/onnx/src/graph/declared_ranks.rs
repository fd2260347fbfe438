//! The ranks that a graph declares for its values.

use std::collections::{BTreeMap, BTreeSet};

use coco::Result;
use ops::limits::Budget;

use crate::file::proto;
use crate::operators::standard;

#[derive(Default)]
pub struct DeclaredRanks<'a> {
    ranks: BTreeMap<&'a str, usize>,
    outputs: &'a [proto::ValueInfo],
}

impl<'a> DeclaredRanks<'a> {
    pub fn new(graph: &'a proto::Graph, budget: &Budget) -> Result<Self> {
        budget.spend(size_of_val(&graph.value_info[..]))?;
        let rank = |value: &'a proto::ValueInfo| Some((value.name.as_str(), value.rank()?));
        let ranks = graph.value_info.iter().chain(&graph.output).filter_map(rank).collect();
        Ok(DeclaredRanks { ranks, outputs: &graph.output })
    }

    pub fn rank(&self, name: &str) -> Option<usize> {
        self.ranks.get(name).copied()
    }

    /// Whether a `Squeeze` without axes may keep an open first axis even where it is 1, so that one library serves
    /// every batch size. It may if the later nodes compute the same with or without that axis, and every output that it
    /// reaches declares a rank.
    pub fn batched(&self, node: &proto::Node, later: &[&proto::Node], budget: &Budget) -> Result<bool> {
        let mut batched: BTreeSet<&String> = node.output.iter().collect();
        for node in later {
            budget.spend(1 + node.input.len())?;
            let takes = |first: usize| node.input.iter().skip(first).any(|name| batched.contains(name));
            let indifferent = || match node.op_type.as_str() {
                "Identity" | "MatMul" | "Gemm" => !takes(1),
                _ => standard::is_elementwise(node),
            };
            if node.graphs().next().is_some() || takes(0) && !indifferent() {
                return Ok(false);
            }
            if takes(0) {
                batched.extend(&node.output);
            }
        }
        Ok(self.outputs.iter().all(|port| !batched.contains(&port.name) || self.rank(&port.name).is_some()))
    }
}
