//! Finds the region that each lane's address lies in, and checks bounds and alignment.

use super::Machine;
use crate::fault::{FaultKind, Step, fail};
use crate::memory::{Mode, Offsets, Order, Region, Words, space_of, window};
use crate::program::Address;
use crate::ptx::Space;
use crate::registers::{LANE_BITS, LANES, Mask, Register, Registers, Row, Value, first, lanes, mask_of};

/// Each lane's address: a register plus an offset.
#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    low: &'a [u32; LANES],
    high: &'a [u32; LANES],
    /// The space that the instruction names, and its offset.
    address: Address,
}

impl<'a> Addresses<'a> {
    #[inline(always)]
    pub fn new(registers: &'a Registers, base: Register, address: Address) -> Self {
        Self { low: registers.row(base.low), high: registers.row(base.high), address }
    }

    /// The bits of the upper half that count: addresses in the small spaces wrap at 32 bits.
    #[inline(always)]
    fn upper_bits(&self) -> u32 {
        if matches!(self.address.space, None | Some(Space::Global)) { u32::MAX } else { 0 }
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> u64 {
        let sum = u64::join(self.low[lane], self.high[lane]).wrapping_add(self.address.offset);
        sum & u64::join(u32::MAX, self.upper_bits())
    }

    /// Subtracts `start` from the addresses, and returns the lanes where that is aligned and below `limit`. Halves of
    /// 32 bits make the vectors twice as wide.
    #[inline(always)]
    fn relative(&self, start: u64, limit: u32, bytes: u32, offsets: &mut Offsets) -> Mask {
        let ((low, high), upper_bits) = (self.address.offset.wrapping_sub(start).split(), self.upper_bits());
        let (mut errors, mut any) = (Row([0; LANES]), 0);
        for (lane, error) in errors.0.iter_mut().enumerate() {
            let offset = self.low[lane].wrapping_add(low);
            let upper = self.high[lane].wrapping_add(high).wrapping_add(u32::from(offset < low));
            offsets[lane] = offset;
            *error = upper & upper_bits | offset & (bytes - 1) | u32::from(offset >= limit);
            any |= *error;
        }
        if any == 0 { Mask::MAX } else { mask_of(|lane| errors.0[lane] == 0) }
    }
}

/// Which lanes access how many bytes where.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub addresses: Addresses<'a>,
    pub bytes: usize,
    pub mask: Mask,
}

impl Machine<'_> {
    /// Calls `visit` for each region that the request touches, with the offsets and the lanes that lie in it.
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        local: &mut Region,
        Request { addresses, bytes, mut mask }: Request,
        mut visit: impl FnMut(&mut Region, &Order, &Offsets, Mask) -> Step,
    ) -> Step {
        while mask != 0 {
            let lane = first(mask);
            let given = addresses.get(lane);
            let (space, base) = match addresses.address.space {
                Some(space) => (space, 0),
                None => (space_of(given), window(space_of(given))),
            };
            let address = given - base;
            let region = match space {
                Space::Global => self.outer.global.nearest(address),
                Space::Shared => Some(&mut self.shared),
                Space::Local => Some(&mut *local),
                Space::Parameter => Some(&mut self.parameters),
            };
            let Some(region) = region.filter(|region| region.device.is_none_or(|owner| owner == self.outer.device))
            else {
                return fail(
                    FaultKind::OutOfBounds,
                    lane,
                    format!("accesses {address:#x}, out of the device's bounds"),
                );
            };
            let (start, limit) = (base + region.start, (region.length + 1).saturating_sub(bytes) as u32);
            let Row(offsets) = &mut Row([0; LANES]);
            let inside = mask & addresses.relative(start, limit, bytes as u32, offsets);
            if inside & 1 << lane == 0 {
                return misplaced(region, lane, given.wrapping_sub(start) as usize, bytes);
            }
            if inside != Mask::MAX {
                let valid = offsets[lane];
                for (offset, bit) in offsets.iter_mut().zip(LANE_BITS) {
                    *offset = if inside & bit == 0 { valid } else { *offset };
                }
            }
            if region.lane_stride != 0 {
                lanes(inside).for_each(|lane| offsets[lane] += (lane * region.lane_stride) as u32);
            }
            visit(region, self.outer.order, offsets, inside)?;
            mask &= !inside;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn read(&mut self, local: &mut Region, request: Request, mode: Mode, words: &mut Words) -> Step {
        let read = match request.bytes {
            1 => Region::read::<1>,
            2 => Region::read::<2>,
            4 => Region::read::<4>,
            8 => Region::read::<8>,
            _ => Region::read::<16>,
        };
        self.locate(local, request, |region, order, offsets, mask| read(region, order, mode, offsets, mask, words))
    }
}

#[cold]
fn misplaced(region: &Region, lane: usize, offset: usize, bytes: usize) -> Step {
    let access = format!("accesses {bytes} bytes at offset {} of {}", offset as isize, region.name);
    match offset.checked_add(bytes).is_some_and(|end| end <= region.length) {
        true => fail(FaultKind::Misaligned, lane, format!("{access}, which is misaligned")),
        false => fail(FaultKind::OutOfBounds, lane, format!("{access}, out of its bounds of {} bytes", region.length)),
    }
}
