//! From a module to a World: a kernel for each instruction, and the program that calls them.

mod memory;
mod script;
mod sizes;
mod transfers;

use std::collections::BTreeMap;

use coco::spec::Spec;
use coco::{BagId, Eval, Function, Index, Instr, Module, Ranges, Result, Work};
use mim::program::{Entry, KernelId, OpenDim, Port, Step};
use mim::{Kernel, World};
use rayon::prelude::*;

use memory::Memory;
use sizes::Sizes;

/// What one kernel computes.
pub struct Job {
    pub evals: Vec<Eval>,
    pub outer: Ranges,
    pub ordered: bool,
    label: String,
    /// The spec of its scope, which applies inside the module's.
    inner: Spec,
}

pub struct Emitted {
    pub kernel: Kernel,
    /// A bag for each of the kernel's buffers.
    pub bags: Vec<BagId>,
    pub tasks: Index,
    pub cycles: f64,
}

/// `on_host` gives the positions of the instructions that a GPU's function leaves to the host, and `kernel` writes a
/// job for the spec that holds there.
pub fn world(
    module: &Module,
    mut on_host: impl FnMut(&Function) -> Vec<usize>,
    kernel: impl Fn(&Function, &Job, &Spec) -> Result<Emitted> + Sync,
) -> Result<World> {
    let mut world = World { spec: module.spec.clone(), ..World::default() };
    let mut shared = BTreeMap::new();
    for function in &module.functions {
        let spec = module.spec.combine_with(&function.spec)?;
        let entry = entry(function.clone(), &spec, &on_host(function), &kernel, &mut shared, &mut world)?;
        world.program.entries.push(entry);
    }
    Ok(world)
}

/// The jobs, and the numbers of each instruction's.
fn jobs(
    function: &mut Function,
    body: &[Instr],
    scope: impl Fn(usize) -> Spec,
) -> (Vec<Job>, Vec<std::ops::Range<u32>>) {
    let (mut jobs, mut ranges) = (Vec::new(), Vec::new());
    for (position, instr) in body.iter().enumerate() {
        let (evals, first, ordered) =
            (function.as_evals(instr), jobs.len() as u32, matches!(instr.work, Work::Ordered(_)));
        let job = |evals: Vec<Eval>| Job {
            evals,
            outer: instr.ranges(function),
            ordered,
            label: instr.nodes.join(", "),
            inner: scope(position),
        };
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
    on_host: &[usize],
    kernel: &(impl Fn(&Function, &Job, &Spec) -> Result<Emitted> + Sync),
    shared: &mut BTreeMap<usize, u64>,
    world: &mut World,
) -> Result<Entry> {
    let transfers = transfers::place(&function, on_host, spec.device());
    let (mut body, own) = (std::mem::take(&mut function.body), function.spec.clone());
    // Their schedules are the GPU's.
    on_host.iter().for_each(|&position| body[position].evals_mut().iter_mut().for_each(|eval| eval.schedule = None));
    let host = own.combine_with(&spec.host())?;
    let scope = |position| if on_host.binary_search(&position).is_ok() { host.clone() } else { own.clone() };
    let (jobs, ranges) = jobs(&mut function, &body, scope);
    let function = &function;
    let mut sizes = Sizes::new(function);
    let mut memory = Memory::new(function, shared, &mut sizes);
    let write =
        |job: &Job| kernel(function, job, &spec.combine_with(&job.inner)?).map_err(|error| error.within(&job.label));
    // Gathering every result first makes the error that is reported the same in every compile.
    let emitted: Vec<Emitted> = jobs.par_iter().map(write).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
    let mut steps = Vec::new();
    for (Emitted { mut kernel, bags, tasks, cycles }, job) in emitted.into_iter().zip(jobs) {
        let (id, tasks) = (KernelId(world.kernels.len() as u32), sizes.of(&tasks));
        let buffers = memory.places(&bags, &mut sizes, &mut world.program);
        let effort = coco::Effort::of(function, &job.evals, &job.outer);
        steps.push(Step { kernel: id, buffers, tasks, cycles: cycles as u64, label: job.label, effort });
        kernel.spec = job.inner;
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
    let script = script::script(function, &body, &ranges, &transfers, &mut memory, &mut sizes, &mut world.program);
    let (arena_bytes, scratch_bytes) = (sizes.size(memory.arena_bytes), sizes.size(memory.scratch_bytes));
    let (slots, measure) = sizes.finish();
    let measure = measure.map(|kernel| {
        world.kernels.push(Kernel { spec: spec.host(), ..kernel });
        KernelId(world.kernels.len() as u32 - 1)
    });
    let dims = function
        .dims
        .iter()
        .filter(|dim| !dim.defined)
        .map(|dim| OpenDim { name: dim.name.clone(), min: dim.min, max: dim.max })
        .collect();
    Ok(Entry {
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
    })
}
