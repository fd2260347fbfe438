//! `hoist-invariants`: puts a `Let` before a loop for the scalar integer work that the loop does not change.
//!
//! Vectors and floats are not hoisted, since they would take registers from the tile. Nor is the addition in
//! `base + constant`, which an addressing mode does for free.

use coco::{Op, Result};
use phase::Context;

use crate::walk::NodeMap;
use crate::{Def, Kernel, Node, Nodes, Stmt};

pub(super) fn run(kernel: &mut Kernel, cx: &mut Context) -> Result<bool> {
    let (levels, computed) = Default::default();
    let mut hoist = Hoist {
        nodes: &kernel.nodes,
        levels,
        computed,
        blocks: Vec::new(),
        loops: Vec::new(),
        entered: 0,
        hoisted_count: 0,
    };
    hoist.block(&mut kernel.body);
    cx.count("values hoisted", hoist.hoisted_count);
    Ok(hoist.hoisted_count > 0)
}

/// The level of a value that is never hoisted.
const IMMOVABLE: u32 = u32::MAX;

/// A block's depth, and a number that tells it from others of that depth.
type Block = (u32, u32);

struct Hoist<'a> {
    nodes: &'a Nodes,
    /// How many loops must surround each value.
    levels: NodeMap<Option<u32>>,
    /// The block that last computed each value.
    computed: NodeMap<Option<Block>>,
    /// The blocks around the statement at hand, from the outermost.
    blocks: Vec<Block>,
    /// For each loop around it, the block that holds the loop and the values to hoist into it.
    loops: Vec<(Block, Vec<Node>)>,
    entered: u32,
    hoisted_count: usize,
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
            if let Some((_, hoisted)) = self.loops.pop_if(|_| is_loop) {
                self.hoisted_count += hoisted.len();
                block.extend(hoisted.into_iter().map(Stmt::Let));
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
            let operands = self.nodes[node].operands();
            let level = if self.is_movable(node) {
                operands.map(|operand| self.level(operand)).max().unwrap_or(0)
            } else {
                IMMOVABLE
            };
            self.levels.set(node, Some(level));
            level
        })
    }

    /// Notes that `block`, inside `depth` loops, needs the value.
    fn need(&mut self, node: Node, mut block: Block, mut depth: u32) {
        let nodes = self.nodes;
        let dominates = |earlier: Block| earlier.0 <= block.0 && self.blocks[earlier.0 as usize] == earlier;
        if nodes[node].operands().next().is_none() || self.computed.get(node).is_some_and(dominates) {
            return;
        }
        let free = matches!(&nodes[node], Def::Apply(Op::Add, operands) if nodes.as_const(operands[1]).is_some());
        let moves = !free && nodes.ty(node).element.is_integer() && self.level(node) < depth;
        if moves {
            depth = self.level(node);
            block = self.loops[depth as usize].0;
        }
        nodes[node].operands().for_each(|operand| self.need(operand, block, depth));
        self.computed.set(node, Some(block));
        if moves {
            self.loops[depth as usize].1.push(node);
        }
    }
}
