//! Writing the kernel of one scheduled Eval, or of a Group of them.

mod blocks;
mod epilogue;
mod loops;
mod matrix;
mod ordered;
mod prefetch;
mod products;
mod runs;
mod tile;

use coco::index::{Var, map};
use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Index, Member, Op, Type};
use lowering::{Buffers, Builder, Emitted, Job};
use mim::{Def, Node, ValueType};

use crate::plan::{self, Machine};
use loops::{Loops, Place};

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
            Eval { schedule: eval.schedule.map(Schedule::in_single_steps), ..eval }
        }
    }
}

/// Each tile of a Group is a task. Where there is only one Eval, each of its blocks is.
pub fn kernel(function: &Function, job: &Job, spec: &Spec, prefetch: bool) -> Emitted {
    let (Job { nest, outer, .. }, mut builder) = (job, Builder::new(job.outer.clone(), spec.device()));
    builder.is_narrow = spec.is_microcontroller();
    let evals: Vec<Eval> = nest.evals.iter().map(|eval| scheduled(function, job, eval, spec)).collect();
    let buffers = Buffers::declare(&mut builder, function, &evals);
    if job.ordered {
        let cycles = ordered::write(&mut builder, function, &evals[0], outer, spec, &buffers);
        builder.kernel.name = "ordered".into();
        return Emitted { kernel: builder.kernel, bags: buffers.bags, tasks: Index::ONE, cycles };
    }
    let is_even = |extent: &Index| !extent.any_var(&mut |var| matches!(var, Var::Tile(_)));
    let is_alone = matches!(&evals[..], [eval] if eval.extents.iter().all(is_even))
        && !nest.is_sequential()
        && !spec.is_microcontroller();
    let weights = function.constant_bytes(&evals) as f64;
    let place = |n: usize| Place {
        are_tasks: is_alone,
        in_loop: nest.around(n).len() > nest.tiles.len(),
        prefetches: prefetch && !spec.is_microcontroller(),
        has_runway: job.has_runway,
        is_cold: is_alone || nest.tiles.is_empty() || !Machine::new(spec).keeps(weights),
    };
    let loops: Vec<Loops> =
        evals.iter().enumerate().map(|(n, eval)| Loops::new(function, eval, outer, spec, &buffers, place(n))).collect();
    let extents = if is_alone { [nest.tiles.clone(), loops[0].blocks()].concat() } else { nest.tiles.clone() };
    let tasks = Index::product(&extents);
    // One core takes every task in one call.
    let bounds = match spec.is_microcontroller() {
        true => [&Index::ZERO, &tasks].map(|bound| builder.index(bound)),
        false => [Def::FirstTask, Def::EndTask].map(|def| builder.kernel.nodes.intern(def, ValueType::INDEX)),
    };
    // Within a task no extent is 0, so a version's test is 1.
    let extents: Vec<Index> =
        extents.iter().map(|it| if outer.bounds(it).1 == 1 { Index::ONE } else { it.clone() }).collect();
    builder.over(bounds, &Index::product(&extents), 1, |builder, task| {
        let coordinates: Vec<Node> = map::unflatten(&task, &extents).iter().map(|it| builder.index(it)).collect();
        builder.tiles = coordinates[..nest.tiles.len()].to_vec();
        if nest.slides {
            let is_fresh = starts_afresh(builder, &task, coordinates[nest.tiles.len() - 1]);
            builder.tiles.push(is_fresh);
        }
        builder.tiles.resize(outer.tiles.len(), bounds[0]);
        if !is_alone {
            return members(builder, &nest.members(), &loops);
        }
        let bind = |(&value, extent): (&Node, &Index)| {
            if extent.is(1) { Index::ZERO } else { builder.bind(value, extent.clone()) }
        };
        let block: Vec<Index> = coordinates.iter().zip(&extents).skip(nest.tiles.len()).map(bind).collect();
        loops[0].on_condition(builder, |builder| loops[0].block(builder, &block));
    });
    builder.kernel.name = loops.iter().map(|each| &each.name[..]).collect::<Vec<_>>().join("_then_");
    let repeats =
        |n: usize| nest.around(n).iter().map(|&at| outer.typical(&outer.tiles[at]).max(1) as f64).product::<f64>();
    let cycles = loops.iter().enumerate().map(|(n, each)| each.cycles * repeats(n)).sum();
    Emitted { kernel: builder.kernel, bags: buffers.bags, tasks, cycles }
}

/// 1 unless the thread's last task was the tile before this one along the last axis.
fn starts_afresh(builder: &mut Builder, task: &Index, coordinate: Node) -> Node {
    let start = builder.kernel.nodes.intern(Def::RunStart, ValueType::INDEX);
    let (task, zero) = (builder.index(task), builder.index(&Index::ZERO));
    let tests = [[task, start], [coordinate, zero]].map(|sides| builder.apply(Op::Eq, &sides));
    let is_fresh = builder.apply(Op::Or, &tests);
    builder.apply(Op::Cast(Type::I64), &[is_fresh])
}

fn members(builder: &mut Builder, list: &[Member], loops: &[Loops]) {
    for member in list {
        match member {
            Member::Eval(n) => loops[*n].on_condition(builder, |builder| loops[*n].all_blocks(builder, &[])),
            Member::Loop { counter, body } => {
                builder.repeat(&builder.ranges.tiles[*counter].clone(), 1, |builder, step| {
                    builder.tiles[*counter] = builder.index(&step);
                    members(builder, body, loops);
                });
            }
        }
    }
}
