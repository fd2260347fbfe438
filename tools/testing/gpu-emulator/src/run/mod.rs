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
use crate::memory::{Order, Region, Regions, SHARED_START};
use crate::program::{Action, Preset, Program};
use crate::ptx::Space;
use crate::registers::{LANES, Mask, first};

/// What a launch borrows from its device.
pub struct Surroundings<'a> {
    pub device: usize,
    pub global: &'a mut Regions,
    pub order: &'a mut Order,
    /// How many instructions warps have run.
    pub instructions: &'a mut u64,
    pub patience: u64,
}

/// Everything that the warps of a block share.
struct Machine<'a> {
    outer: Surroundings<'a>,
    shared: Region,
    parameters: Region,
}

struct Run<'a> {
    program: &'a Program,
    launch: &'a Launch,
    machine: Machine<'a>,
    warps: Vec<Warp>,
    block: u32,
}

/// Runs a launch that is within the limits.
pub fn run<'a>(
    program: &'a Program,
    launch: &'a Launch,
    parameters: &[u8],
    outer: Surroundings<'a>,
) -> Result<(), Fault> {
    let shared = Region::new("shared memory", Space::Shared, SHARED_START, launch.shared_bytes as usize);
    let mut space = Region::new("the parameters", Space::Parameter, 0, parameters.len());
    space.overwrite(0..parameters.len()).copy_from_slice(parameters);
    let machine = Machine { outer, shared, parameters: space };

    // Without barriers each warp runs to its end, so one set of registers serves them all.
    let waits = program.operations.iter().any(|operation| matches!(operation.action, Action::Barrier));
    let warps = (0..if waits { launch.warps() } else { 1 }).map(|_| Warp::new(program)).collect();
    let mut run = Run { program, launch, machine, warps, block: 0 };
    run.machine.outer.order.start_launch();
    for block in 0..launch.blocks {
        run.block = block;
        run.run_block()?;
    }
    Ok(())
}

impl Run<'_> {
    fn start_warp(&mut self, index: usize, slot: usize) {
        let warp = &mut self.warps[slot];
        let present = (self.launch.threads as usize - index * LANES).min(LANES);
        warp.restart(Mask::MAX >> (LANES - present));
        for &(row, preset) in &self.program.presets {
            warp.registers.0[row as usize].0 = match preset {
                Preset::Constant(_) => continue,
                Preset::Thread => std::array::from_fn(|lane| (index * LANES + lane) as u32),
                Preset::Block => [self.block; LANES],
            };
        }
    }

    fn run_block(&mut self) -> Result<(), Fault> {
        self.machine.outer.order.start_block();
        self.machine.shared.forget();
        let mut starting = true;
        loop {
            for index in 0..self.launch.warps() {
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
            if group.at != barrier {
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
            thread: (warp * LANES + fault.lane) as u32,
        };
        Fault { kind: fault.kind, message: fault.message, place: Some(Box::new(place)) }
    }
}
