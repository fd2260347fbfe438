//! `interleave`: computes the values of consecutive stores in turns, an operation of each at a time.
//!
//! A polynomial is one long chain of dependent operations, and most processors cannot look far enough ahead to find
//! the next such chain. An emitter asks for this by putting the stores next to each other.

use coco::Result;
use phase::Context;

use crate::walk::NodeMap;
use crate::{Kernel, Node, Nodes, Stmt};

/// A processor overlaps chains of fewer operations by itself.
const LEAST_OPERATIONS: usize = 14;

/// The most chains at once. It hides a multiply-add's latency, and leaves each chain a few registers.
pub const CHAINS: usize = 4;

pub(super) fn run(kernel: &mut Kernel, _: &mut Context) -> Result<bool> {
    Ok(kernel.launch.is_none() && block(&kernel.nodes, &mut kernel.body, &mut NodeMap::default()))
}

fn block(nodes: &Nodes, body: &mut Vec<Stmt>, computed: &mut NodeMap<bool>) -> bool {
    let is_store = |stmt: &Stmt| matches!(stmt, Stmt::Store { .. });
    let (mut old, mut changed) = (std::mem::take(body), false);
    for run in old.chunk_by_mut(|a, b| is_store(a) && is_store(b)) {
        let mut chains = Vec::new();
        for (n, stmt) in run.iter_mut().enumerate() {
            let mut chain = Vec::new();
            stmt.values().for_each(|value| operations(nodes, value, computed, &mut chain));
            chains.extend((chain.len() >= LEAST_OPERATIONS).then_some((n, chain)));
            stmt.blocks_mut().for_each(|inner| changed |= block(nodes, inner, computed));
        }
        let mut groups = chains.chunks(CHAINS).filter(|group| group.len() > 1).peekable();
        for (n, stmt) in run.iter_mut().enumerate() {
            if let Some(group) = groups.next_if(|group| group[0].0 == n) {
                let longest = group.iter().map(|(_, chain)| chain.len()).max().unwrap_or(0);
                let turn = |step: usize| group.iter().filter_map(move |(_, chain)| chain.get(step).copied());
                body.extend((0..longest).flat_map(turn).map(Stmt::Let));
                changed = true;
            }
            body.push(std::mem::replace(stmt, Stmt::Fault));
        }
    }
    changed
}

/// Adds the vector operations that the value still needs, each after its operands.
fn operations(nodes: &Nodes, node: Node, computed: &mut NodeMap<bool>, chain: &mut Vec<Node>) {
    if nodes.ty(node).lanes > 1 && nodes[node].operands().next().is_some() && !computed.set(node, true) {
        nodes[node].operands().for_each(|operand| operations(nodes, operand, computed, chain));
        chain.push(node);
    }
}
