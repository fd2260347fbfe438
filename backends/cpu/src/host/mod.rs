//! From a module to a World: a kernel for each instruction, and the program that calls them.

mod memory;
mod sizes;

use coco::spec::Spec;
use coco::{Eval, Function, Instr, Module, Ranges, Relation, Result, Work};
use mim::World;
use mim::program::{Check, Entry, KernelId, OpenDim, Port, Step};
use rayon::prelude::*;

use crate::emit::{self, Emitted};
use crate::plan;
use memory::Memory;
use sizes::Sizes;

/// Schedules what has no schedule yet, and places what has no place.
pub fn emit(module: &Module) -> Result<World> {
    let mut world = World { spec: module.spec.clone(), ..World::default() };
    for function in &module.functions {
        let entry = entry(function.clone(), &module.spec.combine_with(&function.spec)?, &mut world);
        world.program.entries.push(entry);
    }
    Ok(world)
}

/// What one kernel computes.
struct Job {
    evals: Vec<Eval>,
    outer: Ranges,
    label: String,
}

fn jobs(function: &mut Function) -> Vec<Job> {
    let mut jobs = Vec::new();
    for instr in std::mem::take(&mut function.body) {
        let (evals, Instr { work, nodes }) = (function.as_evals(&instr), &instr);
        let job = |evals: Vec<Eval>| Job { evals, outer: instr.ranges(function), label: nodes.join(", ") };
        match work {
            Work::Group(_) => jobs.push(job(evals)),
            _ => jobs.extend(evals.into_iter().map(|eval| job(vec![eval]))),
        }
    }
    jobs
}

fn entry(mut function: Function, spec: &Spec, world: &mut World) -> Entry {
    let jobs = jobs(&mut function);
    let function = &function;
    let mut sizes = Sizes::new(function);
    let mut memory = Memory::new(function, &mut sizes);
    let kernel = |job: &Job| {
        let schedule = |eval: &Eval| match eval.schedule {
            Some(_) => eval.clone(),
            None => plan::schedule(function, eval, &job.outer, spec),
        };
        let evals: Vec<Eval> = job.evals.iter().map(schedule).collect();
        emit::kernel(function, &evals, &job.outer, spec, |bag| memory::home(function, bag))
    };
    let emitted: Vec<Emitted> = jobs.par_iter().map(kernel).collect();
    let mut steps = Vec::new();
    for (Emitted { mut kernel, bags, tasks, cycles }, job) in emitted.into_iter().zip(jobs) {
        let (id, tasks) = (KernelId(world.kernels.len() as u32), sizes.of(&tasks));
        let buffers = memory.places(&bags, &mut sizes, &mut world.program);
        steps.push(Step { kernel: id, buffers, tasks, cycles: cycles as u64, label: job.label });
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
    let checks = function.constraints.iter().map(|constraint| {
        let slot = sizes.check(&constraint.index, constraint.relation == Relation::Zero);
        Check { slot, message: constraint.message.clone() }
    });
    let checks = checks.collect();
    let (arena_bytes, scratch_bytes) = (sizes.size(memory.arena_bytes), sizes.size(memory.scratch_bytes));
    let (slots, measure) = sizes.finish();
    let measure = measure.map(|kernel| {
        world.kernels.push(kernel);
        KernelId(world.kernels.len() as u32 - 1)
    });
    let dims = function.dims.iter().map(|dim| OpenDim { name: dim.name.clone(), min: dim.min, max: dim.max }).collect();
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
    }
}
