//! Dead-code elimination, and the renumbering of the nodes that remain.

use crate::walk::NodeMap;
use crate::{Def, Kernel, Node, Nodes, Stmt};

/// Drops the loads, reads of registers and `Let`s whose values nothing uses, and loops and `If`s that are left empty.
pub(super) fn eliminate_dead_code(nodes: &Nodes, body: &mut Vec<Stmt>) {
    eliminate_in_block(nodes, body, &mut NodeMap::default());
}

fn eliminate_in_block(nodes: &Nodes, block: &mut Vec<Stmt>, live: &mut NodeMap<bool>) {
    block.reverse();
    block.retain_mut(|stmt| {
        stmt.blocks_mut().for_each(|inner| eliminate_in_block(nodes, inner, live));
        let needed = match *stmt {
            Stmt::Load { result, .. } | Stmt::Get { result, .. } => live.get(result),
            Stmt::Let(value) => live.get(value) && nodes[value].operands().next().is_some(),
            Stmt::For { .. } | Stmt::If { .. } => stmt.blocks().any(|inner| !inner.is_empty()),
            _ => true,
        };
        stmt.values().filter(|_| needed).for_each(|value| mark(nodes, value, live));
        needed
    });
    block.reverse();
}

fn mark(nodes: &Nodes, node: Node, live: &mut NodeMap<bool>) {
    if !live.set(node, true) {
        nodes[node].operands().for_each(|operand| mark(nodes, operand, live));
    }
}

/// Drops dead statements and nodes, and numbers the rest in order of first use, so that kernels which differ only in
/// how they were built become equal. Returns whether the kernel changed.
pub(crate) fn compact(kernel: &mut Kernel) -> bool {
    let before = statement_count(&kernel.body);
    eliminate_dead_code(&kernel.nodes, &mut kernel.body);
    let mut order = Renumbering { nodes: &kernel.nodes, numbers: NodeMap::default(), used: Vec::new() };
    kernel.buffers.iter_mut().for_each(|buffer| buffer.bytes = order.number(buffer.bytes));
    order.block(&mut kernel.body);
    if order.used.iter().copied().eq(kernel.nodes.iter()) {
        return statement_count(&kernel.body) != before;
    }
    let mut nodes = Nodes::default();
    for &old in &order.used {
        let ty = kernel.nodes.ty(old);
        match &kernel.nodes[old] {
            Def::Bound(_) => nodes.bound(ty),
            def => {
                nodes.intern(def.map_operands(|operand| order.numbers.get(operand).expect("operands are numbered")), ty)
            }
        };
    }
    kernel.nodes = nodes;
    true
}

fn statement_count(block: &[Stmt]) -> usize {
    block.len() + block.iter().flat_map(Stmt::blocks).map(|inner| statement_count(inner)).sum::<usize>()
}

struct Renumbering<'a> {
    nodes: &'a Nodes,
    numbers: NodeMap<Option<Node>>,
    used: Vec<Node>,
}

impl Renumbering<'_> {
    fn number(&mut self, old: Node) -> Node {
        self.numbers.get(old).unwrap_or_else(|| {
            self.nodes[old].operands().for_each(|operand| _ = self.number(operand));
            let new = Node(self.used.len() as u32);
            self.used.push(old);
            self.numbers.set(old, Some(new));
            new
        })
    }

    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            stmt.values_mut().for_each(|value| *value = self.number(*value));
            stmt.bound_mut().into_iter().for_each(|bound| *bound = self.number(*bound));
            stmt.blocks_mut().for_each(|inner| self.block(inner));
        }
    }
}
