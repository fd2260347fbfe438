//! Drops dead statements and nodes.

use crate::walk::Facts;
use crate::{Def, Kernel, Node, Nodes, Stmt};

/// Drops the loads, reads of registers and `Keep`s whose values nothing uses, and loops and `If`s that are left empty.
pub(super) fn sweep(nodes: &Nodes, body: &mut Vec<Stmt>) {
    sweep_block(nodes, body, &mut Facts::default());
}

fn sweep_block(nodes: &Nodes, block: &mut Vec<Stmt>, live: &mut Facts<bool>) {
    block.reverse();
    block.retain_mut(|stmt| {
        stmt.blocks_mut().for_each(|inner| sweep_block(nodes, inner, live));
        let needed = match *stmt {
            Stmt::Load { result, .. } | Stmt::Get { result, .. } => live.get(result),
            Stmt::Keep(value) => live.get(value) && nodes[value].parts().next().is_some(),
            Stmt::For { .. } | Stmt::If { .. } => stmt.blocks().any(|inner| !inner.is_empty()),
            _ => true,
        };
        stmt.values().filter(|_| needed).for_each(|value| mark(nodes, value, live));
        needed
    });
    block.reverse();
}

fn mark(nodes: &Nodes, node: Node, live: &mut Facts<bool>) {
    if !live.set(node, true) {
        nodes[node].parts().for_each(|part| mark(nodes, part, live));
    }
}

/// Sweeps, then keeps only the nodes in use, numbered in order of first use. Kernels that differ only in how they were
/// built become equal. Says whether the kernel changed.
pub(super) fn compact(kernel: &mut Kernel) -> bool {
    let before = size(&kernel.body);
    sweep(&kernel.nodes, &mut kernel.body);
    let mut order = Order { nodes: &kernel.nodes, numbers: Facts::default(), used: Vec::new() };
    kernel.buffers.iter_mut().for_each(|buffer| buffer.bytes = order.number(buffer.bytes));
    order.block(&mut kernel.body);
    if order.used.iter().copied().eq(kernel.nodes.iter()) {
        return size(&kernel.body) != before;
    }
    let mut nodes = Nodes::default();
    for &old in &order.used {
        let ty = kernel.nodes.ty(old);
        match &kernel.nodes[old] {
            Def::Bound(_) => nodes.bound(ty),
            def => nodes.intern(def.map_parts(|part| order.numbers.get(part).expect("parts are numbered")), ty),
        };
    }
    kernel.nodes = nodes;
    true
}

fn size(block: &[Stmt]) -> usize {
    block.len() + block.iter().flat_map(Stmt::blocks).map(|inner| size(inner)).sum::<usize>()
}

struct Order<'a> {
    nodes: &'a Nodes,
    numbers: Facts<Option<Node>>,
    used: Vec<Node>,
}

impl Order<'_> {
    fn number(&mut self, old: Node) -> Node {
        self.numbers.get(old).unwrap_or_else(|| {
            self.nodes[old].parts().for_each(|part| _ = self.number(part));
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
