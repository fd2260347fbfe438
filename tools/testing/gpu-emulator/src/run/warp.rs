//! Runs one warp until all its lanes have exited or wait at a barrier.
//!
//! Lanes that diverge form groups. The group that is furthest behind runs first, so groups meet again where their
//! paths join. A group that needs other lanes for an operation waits there while the others run.

use super::copies::Copies;
use super::{Machine, collective};
use crate::fault::{FaultKind, Step, fail};
use crate::memory::Region;
use crate::program::{Action, Operation, Preset, Program};
use crate::ptx::Space;
use crate::registers::{LANES, Mask, Registers, Row, first, lanes, vectorised};

/// What a register holds before it is written: a NaN, and no valid address.
const POISON: u32 = 0xffdd_dddd;

/// Lanes at the same operation.
#[derive(Clone, Copy)]
pub struct Group {
    pub at: usize,
    pub lanes: Mask,
    waiting: bool,
}

pub struct Warp {
    pub registers: Registers,
    pub local: Region,
    pub copies: Copies,
    /// The lanes that the block has in this warp.
    pub present: Mask,
    /// The lanes that have not exited, apart from the running group.
    pub groups: Vec<Group>,
    /// The operation at fault, after a fault.
    pub at: usize,
    instructions: u64,
}

impl Warp {
    pub fn new(program: &Program) -> Self {
        let mut registers = Registers(vec![Row([POISON; LANES]); program.rows]);
        for &(row, preset) in &program.presets {
            if let Preset::Constant(value) = preset {
                registers.set_row(row, Mask::MAX, &[value; LANES]);
            }
        }
        let local = Region::new("local memory", Space::Local, 0, program.local_bytes);
        Self { registers, local, copies: Copies::default(), present: 0, groups: Vec::new(), at: 0, instructions: 0 }
    }

    pub fn restart(&mut self, present: Mask) {
        self.present = present;
        self.instructions = 0;
        self.copies.clear();
        self.schedule(0, present);
    }

    pub fn pass_barrier(&mut self) {
        for group in &mut self.groups {
            *group = Group { at: group.at + 1, waiting: false, ..*group };
        }
    }

    /// Sets lanes aside to go on from `at`. Lanes that wait there try again with them.
    fn schedule(&mut self, at: usize, lanes: Mask) {
        if lanes != 0 {
            let lanes = lanes | self.take_group(at);
            self.groups.push(Group { at, lanes, waiting: false });
        }
    }

    fn take_group(&mut self, at: usize) -> Mask {
        let found = self.groups.iter().position(|group| group.at == at);
        found.map_or(0, |index| self.groups.swap_remove(index).lanes)
    }

    fn hindmost(&self) -> Option<usize> {
        self.groups.iter().filter(|group| !group.waiting).map(|group| group.at).min()
    }

    pub(super) fn run(&mut self, program: &Program, machine: &mut Machine) -> Step {
        let before = self.instructions;
        while let Some(at) = self.hindmost() {
            self.at = at;
            let lanes = self.take_group(at);
            vectorised(
                #[inline(always)]
                || self.run_group(program, machine, lanes),
            )?;
        }
        *machine.outer.instructions += self.instructions - before;
        for group in &self.groups {
            let operation = &program.operations[group.at];
            if let Action::Collective(collective) = &operation.action {
                self.at = group.at;
                let missing = collective::members(self, collective, &operation.operands, group.lanes) & !group.lanes;
                let message = format!("a warp operation needs the lanes {missing:#010x}, which do not execute it");
                return fail(FaultKind::MissingLanes, first(group.lanes), message);
            }
        }
        Ok(())
    }

    /// Runs `group` from `self.at` until it splits, ends, waits or overtakes another group.
    #[inline(always)]
    fn run_group(&mut self, program: &Program, machine: &mut Machine, mut group: Mask) -> Step {
        let next_group = self.hindmost().unwrap_or(usize::MAX);
        while self.at < next_group {
            let at = self.at;
            let operation = &program.operations[at];
            self.instructions += 1;
            let mask = match operation.guard {
                None => group,
                Some((row, false)) => group & self.registers.truth(row),
                Some((row, true)) => group & !self.registers.truth(row),
            };
            match &operation.action {
                _ if mask == 0 => {}
                Action::Compute(compute) => compute(&mut self.registers, &operation.operands, mask),
                Action::Branch(_) | Action::BranchTable(_) if self.instructions > machine.outer.patience => {
                    let message = format!("the warp is still running after {} instructions", self.instructions);
                    return fail(FaultKind::Timeout, first(mask), message);
                }
                Action::Branch(target) if mask == group => {
                    self.at = *target;
                    continue;
                }
                Action::Load(access) => self.load(machine, access, &operation.operands, mask)?,
                Action::Store(access) => self.store(machine, access, &operation.operands, mask)?,
                _ => {
                    let going_on = self.rare(machine, operation, mask)?;
                    let changed = going_on != mask;
                    group = group & !mask | going_on;
                    if changed {
                        self.schedule(at + 1, group);
                        return Ok(());
                    }
                }
            }
            self.at = at + 1;
        }
        self.schedule(self.at, group);
        Ok(())
    }

    /// Executes one of the less frequent operations, and returns the lanes that go on to the next.
    #[inline(never)]
    fn rare(&mut self, machine: &mut Machine, operation: &Operation, mask: Mask) -> Step<Mask> {
        let (at, operands) = (self.at, &operation.operands);
        match &operation.action {
            Action::Compute(compute) => compute(&mut self.registers, operands, mask),
            Action::Load(access) => self.load(machine, access, operands, mask)?,
            Action::Store(access) => self.store(machine, access, operands, mask)?,
            &Action::CopyAsync { to, from, bytes } => self.start_copies(machine, [to, from], bytes, operands, mask)?,
            Action::CommitCopies => self.copies.commit(mask),
            Action::WaitCopies(pending) => self.copies.wait(machine, *pending, mask),
            Action::Nothing => {}
            Action::Trap => return fail(FaultKind::Trap, first(mask), "trap"),
            Action::Exit => return Ok(0),
            Action::Branch(target) => {
                self.schedule(*target, mask);
                return Ok(0);
            }
            Action::BranchTable(targets) => {
                for lane in lanes(mask) {
                    let index = self.registers.row(operands.sources[0].low)[lane];
                    let Some(&target) = targets.get(index as usize) else {
                        return fail(FaultKind::OutOfBounds, lane, format!("the branch table has no entry {index}"));
                    };
                    self.schedule(target, 1 << lane);
                }
                return Ok(0);
            }
            Action::Barrier => {
                let lanes = mask | self.take_group(at);
                self.groups.push(Group { at, lanes, waiting: true });
                return Ok(0);
            }
            Action::Collective(collective) => {
                let lanes = mask | self.take_group(at);
                if collective::members(self, collective, operands, lanes) & !lanes != 0 {
                    self.groups.push(Group { at, lanes, waiting: true });
                    return Ok(0);
                }
                collective::execute(self, machine, collective, operands, lanes)?;
                return Ok(lanes);
            }
        }
        Ok(mask)
    }
}
