//! From a module to a World: a kernel for each instruction, and the program that calls them.

mod memory;
mod script;
mod sizes;

use std::collections::BTreeMap;

use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Instr, Module, Ranges, Result, Work};
use mim::World;
use mim::program::{Entry, KernelId, OpenDim, Port, Step};
use rayon::prelude::*;

use crate::emit::{self, Emitted};
use crate::plan;
use memory::Memory;
use sizes::Sizes;

/// Schedules what has no schedule yet, and places what has no place.
pub fn emit(module: &Module, prefetch: bool) -> Result<World> {
    let mut world = World { spec: module.spec.clone(), ..World::default() };
    let mut shared = BTreeMap::new();
    for function in &module.functions {
        let entry =
            entry(function.clone(), &module.spec.combine_with(&function.spec)?, prefetch, &mut shared, &mut world);
        world.program.entries.push(entry);
    }
    Ok(world)
}

/// What one kernel computes.
struct Job {
    evals: Vec<Eval>,
    outer: Ranges,
    ordered: bool,
    label: String,
}

/// The jobs, and the numbers of each instruction's.
fn jobs(function: &mut Function, body: &[Instr]) -> (Vec<Job>, Vec<std::ops::Range<u32>>) {
    let (mut jobs, mut ranges) = (Vec::new(), Vec::new());
    for instr in body {
        let (evals, first, ordered) =
            (function.as_evals(instr), jobs.len() as u32, matches!(instr.work, Work::Ordered(_)));
        let job =
            |evals: Vec<Eval>| Job { evals, outer: instr.ranges(function), ordered, label: instr.nodes.join(", ") };
        match instr.work {
            Work::Group(_) => jobs.push(job(evals)),
            _ => jobs.extend(evals.into_iter().map(|eval| job(vec![eval]))),
        }
        ranges.push(first..jobs.len() as u32);
    }
    (jobs, ranges)
}

fn entry(
    mut function: Function,
    spec: &Spec,
    prefetch: bool,
    shared: &mut BTreeMap<usize, u64>,
    world: &mut World,
) -> Entry {
    let body = std::mem::take(&mut function.body);
    let (jobs, ranges) = jobs(&mut function, &body);
    let function = &function;
    let mut sizes = Sizes::new(function);
    let mut memory = Memory::new(function, shared, &mut sizes);
    let kernel = |job: &Job| {
        let schedule = |eval: &Eval| match eval.schedule {
            Some(_) => eval.clone(),
            None if job.ordered && eval.extents.is_empty() => {
                let axes = &coco::index::map::identity(eval.reduction.len() + 1)[1..];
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
        };
        let evals: Vec<Eval> = job.evals.iter().map(schedule).collect();
        emit::kernel(function, &evals, job.ordered, &job.outer, spec, prefetch, |bag| memory::home(function, bag))
    };
    let emitted: Vec<Emitted> = jobs.par_iter().map(kernel).collect();
    let mut steps = Vec::new();
    for (Emitted { mut kernel, bags, tasks, cycles }, job) in emitted.into_iter().zip(jobs) {
        let (id, tasks) = (KernelId(world.kernels.len() as u32), sizes.of(&tasks));
        let buffers = memory.places(&bags, &mut sizes, &mut world.program);
        let effort = coco::Effort::of(function, &job.evals, &job.outer);
        steps.push(Step { kernel: id, buffers, tasks, cycles: cycles as u64, label: job.label, effort });
        kernel.spec = function.spec.clone();
        world.kernels.push(kernel);
    }
    let mut ports = |ports: &[coco::Port]| -> Vec<Port> {
        let port = |port: &coco::Port| Port {
            name: port.name.clone(),
            ty: function[port.bag].ty,
            shape: function[port.bag].shape.iter().map(|extent| sizes.of(extent)).collect(),
            quantisation: port
                .quantisation
                .as_ref()
                .and_then(|each| Some((*each.scales.first()?, *each.zero_points.first()? as i32))),
        };
        ports.iter().map(port).collect()
    };
    let (inputs, outputs) = (ports(&function.inputs), ports(&function.outputs));
    let checks = function.constraints.iter().map(|constraint| sizes.check(function, constraint)).collect();
    let script = script::script(function, &body, &ranges, &mut memory, &mut sizes, &mut world.program);
    let (arena_bytes, scratch_bytes) = (sizes.size(memory.arena_bytes), sizes.size(memory.scratch_bytes));
    let (slots, measure) = sizes.finish();
    let measure = measure.map(|kernel| {
        world.kernels.push(kernel);
        KernelId(world.kernels.len() as u32 - 1)
    });
    let dims = function
        .dims
        .iter()
        .filter(|dim| !dim.defined)
        .map(|dim| OpenDim { name: dim.name.clone(), min: dim.min, max: dim.max })
        .collect();
    Entry {
        name: function.name.clone(),
        inputs,
        outputs,
        dims,
        slots,
        measure,
        checks,
        arena_bytes,
        scratch_bytes,
        steps,
        script,
    }
}
