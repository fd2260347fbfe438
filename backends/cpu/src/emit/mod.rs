//! Writing the kernel of one scheduled Eval, or of a Group of them.

mod loops;
mod ordered;
mod prefetch;
mod products;
mod runs;
mod tile;

use coco::index::map;
use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Index};
use lowering::{Buffers, Builder, Emitted, Job};
use mim::{Def, ValueType};

use crate::plan;
use loops::Loops;

/// The Eval with a schedule, or for an ordered one with an output axis.
fn scheduled(function: &Function, job: &Job, eval: &Eval, spec: &Spec) -> Eval {
    match eval.schedule {
        Some(_) => eval.clone(),
        None if job.ordered && eval.extents.is_empty() => {
            let axes = &map::identity(eval.reduction.len() + 1)[1..];
            eval.with_axes(
                vec![1.into()],
                eval.reduction.iter().map(|extent| extent.at(axes)).collect(),
                axes,
                &job.outer,
            )
        }
        None if job.ordered => eval.clone(),
        None => {
            let eval = plan::schedule(function, eval, &job.outer, spec).0;
            // Nothing has packed its constants into words.
            Eval { schedule: eval.schedule.map(|schedule| Schedule { steps: 1, ..schedule }), ..eval }
        }
    }
}

/// Each tile of a Group is a task; without tiles, each block of the only Eval is.
pub fn kernel(function: &Function, job: &Job, spec: &Spec, prefetch: bool) -> Emitted {
    let evals: Vec<Eval> = job.evals.iter().map(|eval| scheduled(function, job, eval, spec)).collect();
    let (outer, ordered) = (&job.outer, job.ordered);
    let mut builder = Builder::new(outer.clone(), spec.device());
    let buffers = Buffers::declare(&mut builder, function, &evals);
    if ordered {
        let cycles = ordered::write(&mut builder, function, &evals[0], outer, spec, &buffers);
        builder.kernel.name = "ordered".into();
        return Emitted { kernel: builder.kernel, bags: buffers.bags, tasks: Index::ONE, cycles };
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
            loops.iter().for_each(|each| each.on_condition(builder, |builder| each.all_blocks(builder, &[])))
        } else {
            loops[0].on_condition(builder, |builder| loops[0].block(builder, &place))
        }
    });
    builder.kernel.name = loops.iter().map(|each| &each.name[..]).collect::<Vec<_>>().join("_then_");
    let cycles =
        loops.iter().map(|each| each.cycles).sum::<f64>() * outer.typical(&Index::product(&outer.tiles)) as f64;
    Emitted { kernel: builder.kernel, bags: buffers.bags, tasks, cycles }
}
