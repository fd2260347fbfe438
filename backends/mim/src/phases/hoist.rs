//! `hoist-invariants`: puts a `Keep` before a loop for the scalar integer work that the loop does not change.
//!
//! Vectors and floats stay where they are, since keeping them would take registers from the tile. So does the last step
//! of `base + constant`, which an address does for nothing.

use coco::{Op, Result};
use phase::Context;

use crate::walk::Facts;
use crate::{Def, Kernel, Node, Nodes, Stmt};

pub(super) fn run(kernel: &mut Kernel, cx: &mut Context) -> Result<bool> {
    let (levels, computed) = Default::default();
    let mut hoist =
        Hoist { nodes: &kernel.nodes, levels, computed, blocks: Vec::new(), loops: Vec::new(), entered: 0, kept: 0 };
    hoist.block(&mut kernel.body);
    cx.count("values hoisted", hoist.kept);
    Ok(hoist.kept > 0)
}

/// The level of what stays where it is.
const PINNED: u32 = u32::MAX;

/// A block's depth, and a number that tells it from others of that depth.
type Block = (u32, u32);

struct Hoist<'a> {
    nodes: &'a Nodes,
    /// How many loops must surround each value.
    levels: Facts<Option<u32>>,
    /// The block that last computed each value.
    computed: Facts<Option<Block>>,
    /// The blocks around the statement at hand, from the outermost.
    blocks: Vec<Block>,
    /// For each loop around it, the block that holds the loop and what is to be kept there.
    loops: Vec<(Block, Vec<Node>)>,
    entered: u32,
    kept: usize,
}

impl Hoist<'_> {
    fn block(&mut self, block: &mut Vec<Stmt>) {
        let here = (self.blocks.len() as u32, self.entered);
        self.blocks.push(here);
        self.entered += 1;
        for mut stmt in std::mem::replace(block, Vec::with_capacity(block.len())) {
            stmt.values().for_each(|value| self.need(value, here, self.loops.len() as u32));
            let is_loop = matches!(stmt, Stmt::For { .. });
            self.loops.extend(is_loop.then(|| (here, Vec::new())));
            if let Some(bound) = stmt.bound().filter(|&bound| self.is_movable(bound)) {
                self.levels.set(bound, Some(self.loops.len() as u32));
            }
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            if let Some((_, keeps)) = self.loops.pop_if(|_| is_loop) {
                self.kept += keeps.len();
                block.extend(keeps.into_iter().map(Stmt::Keep));
            }
            block.push(stmt);
        }
        self.blocks.pop();
    }

    fn is_movable(&self, node: Node) -> bool {
        let ty = self.nodes.ty(node);
        ty.lanes == 1 && !ty.element.is_float()
    }

    fn level(&mut self, node: Node) -> u32 {
        self.levels.get(node).unwrap_or_else(|| {
            let parts = self.nodes[node].parts();
            let level =
                if self.is_movable(node) { parts.map(|part| self.level(part)).max().unwrap_or(0) } else { PINNED };
            self.levels.set(node, Some(level));
            level
        })
    }

    /// Notes that `block`, inside `depth` loops, needs the value.
    fn need(&mut self, node: Node, mut block: Block, mut depth: u32) {
        let nodes = self.nodes;
        let at_hand = |earlier: Block| earlier.0 <= block.0 && self.blocks[earlier.0 as usize] == earlier;
        if nodes[node].parts().next().is_none() || self.computed.get(node).is_some_and(at_hand) {
            return;
        }
        let free = matches!(&nodes[node], Def::Apply(Op::Add, operands) if nodes.as_const(operands[1]).is_some());
        let moves = !free && nodes.ty(node).element.is_integer() && self.level(node) < depth;
        if moves {
            depth = self.level(node);
            block = self.loops[depth as usize].0;
        }
        nodes[node].parts().for_each(|part| self.need(part, block, depth));
        self.computed.set(node, Some(block));
        if moves {
            self.loops[depth as usize].1.push(node);
        }
    }
}
