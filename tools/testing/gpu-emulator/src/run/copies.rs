//! `cp.async`. A copy moves its bytes at once, but they count as unwritten until its thread waits for its group.

use std::collections::VecDeque;

use super::Machine;
use super::locate::{Addresses, Request};
use super::warp::Warp;
use crate::fault::{FaultKind, Step, fail};
use crate::memory::Mode;
use crate::program::Address;
use crate::registers::{LANES, Mask, Operands, first, lanes, mask_of};

struct Pending {
    group: u32,
    /// In the shared space.
    address: u64,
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
                if let Some(region) = machine.shared.nearest(copy.address) {
                    region.deliver(machine.outer.order, lane, (copy.address - region.start) as usize, copy.bytes);
                }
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
        let excessive = mask & mask_of(|lane| sizes[lane] > bytes);
        if excessive != 0 {
            return fail(
                FaultKind::OutOfBounds,
                first(excessive),
                format!("reads more than the {bytes} bytes it copies"),
            );
        }
        let misaligned = mask & mask_of(|lane| sizes[lane] != 0 && sources.get(lane) & (bytes as u64 - 1) != 0);
        if misaligned != 0 {
            return fail(FaultKind::Misaligned, first(misaligned), format!("copies {bytes} misaligned bytes"));
        }

        let mut values = [[0; 16]; LANES];
        let whole = mask & mask_of(|lane| sizes[lane] == bytes);
        let mut fetch = |addresses: Addresses, skipped: usize, bytes: usize, mask: Mask| {
            let request = Request { addresses, bytes, mask };
            machine.locate(&mut self.local, request, |region, order, offsets, mask| {
                lanes(mask).try_for_each(|lane| {
                    region.read_one(
                        order,
                        Mode::Plain,
                        lane,
                        offsets[lane] as usize,
                        &mut values[lane][skipped..][..bytes],
                    )
                })
            })
        };
        fetch(sources, 0, bytes, whole)?;
        // A short source is read byte by byte, since what follows it may be out of bounds.
        for byte in 0..lanes(mask & !whole).map(|lane| sizes[lane]).max().unwrap_or(0) {
            let addresses = sources.plus(byte as u64);
            fetch(addresses, byte, 1, mask & !whole & mask_of(|lane| byte < sizes[lane]))?;
        }

        let request = Request { addresses: targets, bytes, mask };
        machine.locate(&mut self.local, request, |region, order, offsets, mask| {
            for lane in lanes(mask) {
                region.write_one(order, Mode::Plain, lane, offsets[lane] as usize, &values[lane][..bytes])?;
                region.hold(offsets[lane] as usize, bytes);
                let (group, address) = (self.copies.committed[lane], region.start + u64::from(offsets[lane]));
                self.copies.pending[lane].push_back(Pending { group, address, bytes });
            }
            Ok(())
        })
    }
}
