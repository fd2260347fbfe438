//! `cp.async`. A copy moves its bytes at once, but they count as unwritten until its thread waits for its group.

use std::collections::VecDeque;

use super::Machine;
use super::locate::{Addresses, Request};
use super::warp::Warp;
use crate::fault::{FaultKind, Step, fail};
use crate::program::Address;
use crate::registers::{LANES, Mask, Operands, lanes, mask_of};

struct Pending {
    group: u32,
    /// In shared memory.
    offset: usize,
    bytes: usize,
}

/// Each lane's copies in flight, oldest first, and how many groups it has committed.
#[derive(Default)]
pub struct Copies {
    pending: [VecDeque<Pending>; LANES],
    committed: [u32; LANES],
}

impl Copies {
    pub fn clear(&mut self) {
        self.pending.iter_mut().for_each(VecDeque::clear);
        self.committed = [0; LANES];
    }

    pub fn commit(&mut self, mask: Mask) {
        lanes(mask).for_each(|lane| self.committed[lane] += 1);
    }

    pub(super) fn wait(&mut self, machine: &mut Machine, groups_left: u32, mask: Mask) {
        for lane in lanes(mask) {
            let complete = self.committed[lane].saturating_sub(groups_left);
            while let Some(copy) = self.pending[lane].pop_front_if(|copy| copy.group < complete) {
                machine.shared.deliver(machine.outer.order, lane, copy.offset, copy.bytes);
            }
        }
    }
}

impl Warp {
    pub(super) fn start_copies(
        &mut self,
        machine: &mut Machine,
        [to, from]: [Address; 2],
        bytes: usize,
        operands: &Operands,
        mask: Mask,
    ) -> Step {
        let targets = Addresses::new(&self.registers, operands.sources[0], to);
        let sources = Addresses::new(&self.registers, operands.sources[1], from);
        let sizes = self.registers.row(operands.sources[2].low).map(|size| size as usize);
        let reading = mask & mask_of(|lane| sizes[lane] != 0);
        if let Some(lane) = lanes(reading).find(|&lane| sizes[lane] != bytes) {
            return fail(FaultKind::OutOfBounds, lane, format!("reads neither none nor all of the {bytes} bytes"));
        }

        let mut values = [[0; 16]; LANES];
        let request = Request { addresses: sources, bytes, mask: reading };
        machine.locate(&mut self.local, request, |region, order, offsets, mask| {
            lanes(mask)
                .try_for_each(|lane| region.read_one(order, lane, offsets[lane] as usize, &mut values[lane][..bytes]))
        })?;

        let request = Request { addresses: targets, bytes, mask };
        machine.locate(&mut self.local, request, |region, order, offsets, mask| {
            for lane in lanes(mask) {
                region.write_one(order, lane, offsets[lane] as usize, &values[lane][..bytes])?;
                region.hold(offsets[lane] as usize, bytes);
                let (group, offset) = (self.copies.committed[lane], offsets[lane] as usize);
                self.copies.pending[lane].push_back(Pending { group, offset, bytes });
            }
            Ok(())
        })
    }
}
