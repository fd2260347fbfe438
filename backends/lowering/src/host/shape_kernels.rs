//! The kernels that fill a table of sizes. The first has what follows from the open dimensions alone. The others share
//! the rest, so that neither LLVM's work on one nor a run's work at a `Define` grows with the graph.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coco::Function;
use mim::program::Action;
use mim::{Buffer, BufferId, Def, Kernel, Node, Stmt};

use super::sizes::Table;

/// The formulas of each later kernel. Fewer make a `Define` quicker, and the kernels to compile more.
const SHARE: usize = 32;

/// There are none if the table is empty. It tells each `Define` of the script which of them read what it sets.
pub fn kernels(function: &Function, table: &Table, script: &mut [Action]) -> Vec<Kernel> {
    if table.slots == 0 {
        return Vec::new();
    }
    // The last defined dimension that each node uses. A node's parts come before it.
    let mut latest: Vec<Option<u32>> = Vec::new();
    for node in table.nodes.iter() {
        latest.push(match &table.nodes[node] {
            &Def::Size(dim) => function.dims[dim as usize].defined.then_some(dim),
            def => def.operands().filter_map(|part| latest[part.0 as usize]).max(),
        });
    }
    let (mut formulas, stage) = (table.formulas.clone(), |&(_, value): &(u32, Node)| latest[value.0 as usize]);
    formulas.sort_by_key(stage);
    let (early, late) = formulas.split_at(formulas.partition_point(|formula| stage(formula).is_none()));
    let kernels: Vec<_> = [early].into_iter().chain(late.chunks(SHARE)).map(|share| kernel(table, share)).collect();

    let mut readers: BTreeMap<u32, Range<usize>> = BTreeMap::new();
    for (number, Kernel { nodes, .. }) in kernels.iter().enumerate() {
        for node in nodes.iter() {
            if let Def::Size(dim) = nodes[node] {
                readers.entry(dim).or_insert(number..number).end = number + 1;
            }
        }
    }
    for action in script {
        if let Action::Define { slots, shape_kernels, .. } = action {
            let each = slots.iter().filter_map(|(slot, _)| readers.get(slot).cloned());
            *shape_kernels = each.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        }
    }
    kernels
}

fn kernel(table: &Table, formulas: &[(u32, Node)]) -> Kernel {
    let (mut used, mut open) = (BTreeSet::new(), formulas.iter().map(|&(_, value)| value).collect::<Vec<_>>());
    while let Some(node) = open.pop() {
        if used.insert(node) {
            open.extend(table.nodes[node].operands());
        }
    }
    let (mut kernel, mut copies) = (Kernel { name: "shapes".into(), ..Kernel::default() }, BTreeMap::new());
    for node in used {
        let def = table.nodes[node].map_operands(|operand| copies[&operand]);
        copies.insert(node, kernel.nodes.intern(def, table.nodes.ty(node)));
    }
    for (slot, value) in formulas {
        let offset = kernel.nodes.int((*slot).into());
        kernel.body.push(Stmt::Store { buffer: BufferId(0), offset, value: copies[value] });
    }
    kernel.buffers.push(Buffer {
        bytes: kernel.nodes.int(i64::from(table.slots) * 8),
        slack: 0,
        is_constant: false,
        is_looked_up: false,
    });
    kernel
}
