//! Runs a launch: block after block, and in each block every warp in turn from one barrier to the next.

mod access;
mod collective;
mod copies;
mod locate;
mod matrix;
mod warp;

use warp::Warp;

use crate::fault::{Fault, FaultKind, LaneFault, Place, Step, fail};
use crate::launch::Launch;
use crate::memory::{Order, Region, Regions, slot_address};
use crate::program::{Action, Preset, Program};
use crate::ptx::Space;
use crate::registers::{LANES, Mask, first};

/// What a launch borrows from its device and its module.
pub struct Surroundings<'a> {
    pub device: usize,
    pub global: &'a mut Regions,
    pub constants: &'a mut Regions,
    pub order: &'a mut Order,
    /// How many instructions warps have run.
    pub instructions: &'a mut u64,
    pub patience: u64,
}

/// Everything that the warps of a block share.
struct Machine<'a> {
    outer: Surroundings<'a>,
    shared: Regions,
    parameters: Region,
}

fn coordinates(index: u64, extents: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extents.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

struct Run<'a> {
    program: &'a Program,
    launch: &'a Launch,
    machine: Machine<'a>,
    /// The coordinates of each warp's lanes, as a row for each axis.
    threads: Vec<[[u32; LANES]; 3]>,
    warps: Vec<Warp>,
    block: [u32; 3],
}

/// Runs a launch that is within the limits.
pub fn run<'a>(
    program: &'a Program,
    launch: &'a Launch,
    parameters: &[u8],
    outer: Surroundings<'a>,
) -> Result<(), Fault> {
    let dynamic = ("dynamic shared memory".to_string(), launch.shared_bytes as usize);
    let arrays = program.shared.iter().map(|(name, bytes)| (format!("the shared array `{name}`"), *bytes));
    let shared = std::iter::once(dynamic).chain(arrays).enumerate();
    let shared = shared.map(|(slot, (name, bytes))| Region::new(name, Space::Shared, slot_address(slot), bytes));
    let mut space = Region::new("the parameters", Space::Parameter, 0, parameters.len());
    space.overwrite(0..parameters.len()).copy_from_slice(parameters);
    let machine = Machine { outer, shared: Regions(shared.collect()), parameters: space };

    let rows = |warp: usize| {
        [0, 1, 2].map(|axis| std::array::from_fn(|lane| coordinates((warp * LANES + lane) as u64, launch.block)[axis]))
    };
    let threads: Vec<_> = (0..launch.threads().div_ceil(LANES)).map(rows).collect();
    // Without barriers each warp runs to its end, so one set of registers serves them all.
    let waits = program.operations.iter().any(|operation| matches!(operation.action, Action::Barrier { .. }));
    let warps = (0..if waits { threads.len() } else { 1 }).map(|_| Warp::new(program)).collect();
    let mut run = Run { program, launch, machine, threads, warps, block: [0; 3] };
    run.machine.outer.order.start_launch();
    for index in 0..launch.grid.iter().map(|&extent| u64::from(extent)).product() {
        run.block = coordinates(index, launch.grid);
        run.run_block()?;
    }
    Ok(())
}

impl Run<'_> {
    fn start_warp(&mut self, index: usize, slot: usize) {
        let warp = &mut self.warps[slot];
        let present = (self.launch.threads() - index * LANES).min(LANES);
        warp.restart(Mask::MAX >> (LANES - present));
        for &(row, preset) in &self.program.presets {
            warp.registers.0[row as usize].0 = match preset {
                Preset::Constant(_) => continue,
                Preset::Thread(axis) => self.threads[index][axis],
                Preset::BlockSize(axis) => [self.launch.block[axis]; LANES],
                Preset::Block(axis) => [self.block[axis]; LANES],
                Preset::GridSize(axis) => [self.launch.grid[axis]; LANES],
                Preset::Lane => std::array::from_fn(|lane| lane as u32),
                Preset::Warp => [index as u32; LANES],
                Preset::DynamicSharedBytes => [self.launch.shared_bytes; LANES],
            };
        }
    }

    fn run_block(&mut self) -> Result<(), Fault> {
        self.machine.outer.order.start_block();
        self.machine.shared.0.iter_mut().for_each(Region::forget);
        let mut starting = true;
        loop {
            for index in 0..self.threads.len() {
                let slot = index % self.warps.len();
                if starting {
                    self.start_warp(index, slot);
                }
                self.machine.outer.order.resume_warp(index);
                let outcome = self.warps[slot].run(self.program, &mut self.machine);
                outcome.map_err(|fault| self.place(index, self.warps[slot].at, *fault))?;
            }
            starting = false;
            let Some(barrier) = self.warps.iter().find_map(|warp| warp.groups.first()).map(|group| group.at) else {
                return Ok(());
            };
            for index in 0..self.warps.len() {
                self.check_arrival(&self.warps[index], barrier).map_err(|fault| self.place(index, barrier, *fault))?;
                self.warps[index].pass_barrier();
            }
            self.machine.outer.order.pass_barrier();
        }
    }

    /// Checks that every thread of `warp` waits at the barrier with index `barrier`.
    fn check_arrival(&self, warp: &Warp, barrier: usize) -> Step {
        let operations = &self.program.operations;
        let mut absent = warp.present;
        for group in &warp.groups {
            let same = match (&operations[barrier].action, &operations[group.at].action) {
                (Action::Barrier { id, aligned: false }, Action::Barrier { id: other, aligned: false }) => id == other,
                _ => group.at == barrier,
            };
            if !same {
                let message = format!("a divergent barrier: this thread waits at line {}", operations[group.at].line);
                return fail(FaultKind::DivergentBarrier, first(group.lanes), message);
            }
            absent &= !group.lanes;
        }
        match absent {
            0 => Ok(()),
            _ => fail(FaultKind::DivergentBarrier, first(absent), "a divergent barrier: this thread exits without it"),
        }
    }

    fn place(&self, warp: usize, at: usize, fault: LaneFault) -> Fault {
        let place = Place {
            kernel: self.program.name.clone(),
            line: self.program.operations[at].line,
            block: self.block,
            thread: self.threads[warp].map(|row| row[fault.lane]),
        };
        Fault { kind: fault.kind, message: fault.message, place: Some(Box::new(place)) }
    }
}
