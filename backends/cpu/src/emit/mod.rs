//! Writing the kernel of one scheduled Eval, or of a Group of them.

mod builder;
mod loops;
mod ordered;
mod prefetch;
mod runs;
mod tile;
mod values;

use std::collections::BTreeMap;

use coco::index::map;
use coco::spec::Spec;
use coco::{Bag, BagId, Eval, Function, Index, Ranges, Role};
use mim::{Buffer, BufferId, Def, Kernel, ValueType};

pub use builder::Builder;
use loops::Loops;

/// Each bag's buffer, and whether a vector may reach past its end.
type Buffers = BTreeMap<BagId, (BufferId, bool)>;

pub struct Emitted {
    pub kernel: Kernel,
    /// A bag for each of the kernel's buffers.
    pub bags: Vec<BagId>,
    pub tasks: Index,
    pub cycles: f64,
}

/// Each tile of a Group is a task; without tiles, each block of the only Eval is. `home` gives the same bag for all
/// that lie in one place.
pub fn kernel(
    function: &Function,
    evals: &[Eval],
    ordered: bool,
    outer: &Ranges,
    spec: &Spec,
    prefetch: bool,
    home: impl Fn(BagId) -> BagId,
) -> Emitted {
    let mut builder = Builder::new(outer.clone());
    let (mut bags, mut buffers) = (Vec::new(), Buffers::new());
    for eval in evals {
        for access in eval.loads().into_iter().map(|load| &load.access).chain([&eval.store]) {
            let bag = function[access.object].bag;
            let slack = !matches!(function[bag].role, Role::Input | Role::Output);
            let buffer = bags.iter().position(|&other| other == home(bag)).unwrap_or_else(|| {
                let bytes = builder.index(&function[bag].bytes());
                builder.kernel.buffers.push(Buffer { bytes, slack: if slack { Bag::ALIGNMENT as u32 } else { 0 } });
                bags.push(home(bag));
                bags.len() - 1
            });
            buffers.insert(bag, (BufferId(buffer as u32), slack));
        }
    }
    if ordered {
        let cycles = ordered::write(&mut builder, function, &evals[0], outer, spec, &buffers);
        builder.kernel.name = "ordered".into();
        return Emitted { kernel: builder.kernel, bags, tasks: Index::ONE, cycles };
    }
    let loops: Vec<Loops> =
        evals.iter().map(|eval| Loops::new(function, eval, outer, spec, &buffers, prefetch)).collect();
    let grouped = evals.len() != 1 || !outer.tiles.is_empty();
    let extents = if grouped { outer.tiles.clone() } else { loops[0].blocks() };
    let tasks = Index::product(&extents);
    let bounds = [Def::FirstTask, Def::EndTask].map(|def| builder.kernel.nodes.intern(def, ValueType::INDEX));
    builder.over(bounds, &tasks, 1, |builder, task| {
        let mut place = Vec::new();
        for (coordinate, extent) in map::unflatten(&task, &extents).iter().zip(&extents) {
            let value = builder.index(coordinate);
            builder.tiles.extend(grouped.then_some(value));
            place.push(if extent.is(1) { Index::ZERO } else { builder.bind(value, extent.clone()) });
        }
        if grouped {
            loops.iter().for_each(|each| each.all_blocks(builder, &[]))
        } else {
            loops[0].block(builder, &place)
        }
    });
    builder.kernel.name = loops.iter().map(|each| &each.name[..]).collect::<Vec<_>>().join("_then_");
    let cycles =
        loops.iter().map(|each| each.cycles).sum::<f64>() * outer.typical(&Index::product(&outer.tiles)) as f64;
    Emitted { kernel: builder.kernel, bags, tasks, cycles }
}
