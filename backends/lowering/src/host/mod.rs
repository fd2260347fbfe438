//! From a module to a World: a kernel for each kind of instruction, and the program that calls them.

mod kernel_key;
mod memory;
mod origins;
mod runway;
mod script;
mod shape_kernels;
mod sizes;
mod transfers;

use std::collections::BTreeMap;

use coco::spec::{Device, Spec};
use coco::{BagId, Function, Group, Index, Instr, Module, Placement, Ranges, Result, Role, Work};
use mim::program::{Carry, Entry, Growth, InPlace, KernelId, OpenDim, Port, Step};
use mim::{Kernel, World};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use kernel_key::KernelKey;
use memory::Memory;
use origins::Origins;
use sizes::Sizes;

/// What one kernel computes.
pub struct Job {
    /// An Eval on its own is a Group without tiles.
    pub nest: Group,
    pub outer: Ranges,
    pub ordered: bool,
    /// Whether enough constants that every run reads lie after its own, so that it may prefetch past their end.
    pub has_runway: bool,
    label: String,
    /// Whether a GPU's function leaves it to the host.
    on_host: bool,
    /// See [`Step::is_optional`].
    is_optional: bool,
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
    world.program.seed = shared.get(&coco::Bag::SEED_KEY).copied();
    Ok(world)
}

/// The jobs, and the numbers of each instruction's.
fn jobs(function: &mut Function, body: &[Instr], on_host: &[usize]) -> (Vec<Job>, Vec<std::ops::Range<u32>>) {
    let (mut jobs, mut ranges) = (Vec::new(), Vec::new());
    for (position, instr) in body.iter().enumerate() {
        let (outer, first, ordered) =
            (instr.ranges(function), jobs.len() as u32, matches!(instr.work, Work::Ordered(_)));
        let is_optional = matches!(&instr.work, Work::Shuffle(copy) if {
            let home = &function[function.home(copy.into)];
            home.role == Role::Output && home.placement == Some(Placement::Over(copy.from))
        });
        let job = |nest: Group| Job {
            nest,
            outer: outer.clone(),
            ordered,
            has_runway: true,
            label: instr.nodes.join(", "),
            on_host: on_host.binary_search(&position).is_ok(),
            is_optional,
        };
        match &instr.work {
            _ if function.is_in_place(instr) => {}
            Work::Group(group) => jobs.push(job(group.clone())),
            _ => jobs
                .extend(function.as_evals(instr).into_iter().map(|eval| Group::new(Vec::new(), vec![eval])).map(job)),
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
    crate::buffers::shorten_chains(&mut function);
    let transfers = transfers::place(&function, on_host, spec.device());
    let (mut body, own) = (std::mem::take(&mut function.body), function.spec.clone());
    // Their schedules are the GPU's.
    on_host.iter().for_each(|&position| body[position].evals_mut().iter_mut().for_each(|eval| eval.schedule = None));
    let host = own.combine_with(&spec.host())?;
    let scope = |job: &Job| if job.on_host { &host } else { &own };
    let (mut jobs, ranges) = jobs(&mut function, &body, on_host);
    if spec.device() == Device::Cpu {
        runway::mark(&function, &body, &mut jobs, &ranges, spec);
    }
    // A GPU's kernels count on aligned buffers.
    let extract =
        |job| if spec.device() == Device::Cpu { origins::extract(&mut function, job) } else { Origins::new() };
    let origins: Vec<Origins> = jobs.iter_mut().map(extract).collect();
    let function = &function;
    let mut sizes = Sizes::new(function, spec.device());
    let mut memory = Memory::new(function, spec, shared, &mut sizes);
    let (mut numbers, mut firsts) = (FxHashMap::default(), Vec::new());
    let classify = |job| {
        let (key, bags) = KernelKey::of(function, job);
        let number = *numbers.entry(key).or_insert_with(|| {
            firsts.push((job, bags.clone()));
            firsts.len() - 1
        });
        (number, bags)
    };
    let kinds: Vec<(usize, Vec<BagId>)> = jobs.iter().map(classify).collect();
    let write = |(job, _): &(&Job, _)| {
        let mut emitted = kernel(function, job, &spec.combine_with(scope(job))?).map_err(|it| it.within(&job.label))?;
        emitted.kernel.spec = scope(job).clone();
        Ok(emitted)
    };
    // Gathering every result first makes the error that is reported the same in every compile.
    let mut emitted: Vec<Emitted> =
        firsts.par_iter().map(write).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
    let (mut steps, mut given) = (Vec::new(), vec![Vec::new(); emitted.len()]);
    for ((job, origins), (number, own)) in jobs.iter().zip(&origins).zip(kinds) {
        let (Emitted { bags, tasks, cycles, .. }, (_, theirs)) = (&emitted[number], &firsts[number]);
        let counterpart = |bag| own[theirs.iter().position(|their| their == bag).expect("the job uses the bag")];
        let (kernel, tasks) = (KernelId((world.kernels.len() + number) as u32), sizes.of(tasks));
        let bags: Vec<BagId> = bags.iter().map(counterpart).collect();
        let buffers = memory.places(&bags, origins, &mut sizes, &mut world.program);
        given[number].push(bags.iter().map(|bag| origins.get(bag)).collect());
        let cost = coco::CostAnalysis::of(function, &job.nest);
        let (is_optional, label) = (job.is_optional, job.label.clone());
        steps.push(Step { kernel, buffers, tasks, is_optional, cycles: *cycles as u64, label, cost });
    }
    emitted.iter_mut().zip(&given).for_each(|(emitted, steps)| origins::shorten_buffers(function, emitted, steps));
    world.kernels.extend(emitted.into_iter().map(|emitted| emitted.kernel));
    let mut ports = |ports: &[coco::Port]| -> Vec<Port> {
        let port = |port: &coco::Port| Port {
            name: port.name.clone(),
            ty: function[port.bag].ty,
            shape: function[port.bag].shape.iter().map(|extent| sizes.of(extent)).collect(),
            quantisation: port
                .quantisation
                .as_ref()
                .and_then(|each| Some((*each.scales.first()?, *each.zero_points.first()? as i32))),
            most_bytes: function.bound_on_bytes(port.bag),
        };
        ports.iter().map(port).collect()
    };
    let (mut inputs, mut outputs) = (ports(&function.inputs), ports(&function.outputs));
    let [carried_inputs, carried_outputs] =
        [&mut inputs, &mut outputs].map(|ports| ports.split_off(ports.len() - function.carries.len()));
    let carry = |(carry, (input, output)): (&coco::Carry, (Port, Port))| Carry {
        input,
        output,
        growth: carry.growth.as_ref().map(|growth| Growth {
            axis: growth.axis,
            length: growth.length as u32,
            next: sizes.of(&growth.next),
        }),
    };
    let carries = function.carries.iter().zip(carried_inputs.into_iter().zip(carried_outputs)).map(carry).collect();
    let under = |(output, port): (u32, &coco::Port)| {
        let is_under = |input: &coco::Port| function[port.bag].placement == Some(Placement::Over(input.bag));
        Some(InPlace { input: function.inputs.iter().position(is_under)? as u32, output })
    };
    let in_place = (0..).zip(&function.outputs).filter_map(under).collect();
    let checks = function.constraints.iter().map(|constraint| sizes.check(function, constraint)).collect();
    let mut script = script::script(function, &body, &ranges, &transfers, &mut memory, &mut sizes, &mut world.program);
    let (arena_bytes, scratch_bytes) = (sizes.size(memory.arena_bytes.value), sizes.size(memory.scratch_bytes.value));
    let table = sizes.finish();
    let add = |kernel| {
        world.kernels.push(Kernel { spec: spec.host(), ..kernel });
        KernelId(world.kernels.len() as u32 - 1)
    };
    let shape_kernels = shape_kernels::kernels(function, &table, &mut script).into_iter().map(add).collect();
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
        carries,
        in_place,
        dims,
        slots: table.slots,
        shape_kernels,
        checks,
        arena_bytes,
        scratch_bytes,
        steps,
        script,
    })
}
