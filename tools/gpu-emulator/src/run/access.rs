//! A warp's loads, stores and atomics: finds each lane's region, checks bounds and alignment, and moves elements
//! between registers and memory's words.

use super::Machine;
use super::warp::Warp;
use crate::fault::{FaultKind, Step, fail};
use crate::memory::{Mode, Order, Region, Words, space_of, window};
use crate::program::{Access, Address};
use crate::ptx::Space;
use crate::registers::{
    LANES, Mask, Operands, Register, Registers, SINK, Value, ZERO, first, lanes, mask_of, vectorised,
};

/// Each lane's address, in the generic space.
pub struct Addresses(pub [u64; LANES]);

impl Addresses {
    #[inline(always)]
    pub fn new(registers: &Registers, base: Register, Address { space, offset }: Address) -> Self {
        let (low, high) = (registers.row(base.low), registers.row(base.high));
        let start = space.map_or(0, window);
        // Addresses in the small spaces wrap at 32 bits, whatever the width of their register.
        let kept = if start == 0 { u64::MAX } else { u32::MAX.into() };
        let mut addresses = [0; LANES];
        for lane in 0..LANES {
            addresses[lane] = start | u64::join(low[lane], high[lane]).wrapping_add(offset) & kept;
        }
        Self(addresses)
    }
}

/// Which lanes access how many bytes where.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub addresses: &'a Addresses,
    /// The space that the instruction names.
    pub space: Option<Space>,
    pub bytes: usize,
    pub mask: Mask,
}

impl Machine<'_> {
    /// Calls `visit` for each region that the request touches, with the offsets and the lanes that lie in it.
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        local: &mut Region,
        Request { addresses: Addresses(addresses), space, bytes, mut mask }: Request,
        mut visit: impl FnMut(&mut Region, &Order, &[usize; LANES], Mask) -> Step,
    ) -> Step {
        while mask != 0 {
            let lane = first(mask);
            let space = space.unwrap_or_else(|| space_of(addresses[lane]));
            let address = addresses[lane].wrapping_sub(window(space));
            let region = match space {
                Space::Global => self.outer.global.nearest(address),
                Space::Shared => self.shared.nearest(address),
                Space::Constant => self.outer.constants.nearest(address),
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
            let (start, starts) = (window(space) + region.start, (region.length + 1).saturating_sub(bytes));
            let mut offsets = [0; LANES];
            for lane in 0..LANES {
                offsets[lane] = addresses[lane].wrapping_sub(start) as usize;
            }
            let inside = mask & mask_of(|lane| offsets[lane] < starts && offsets[lane] & (bytes - 1) == 0);
            if inside & 1 << lane == 0 {
                return misplaced(region, lane, offsets[lane], bytes);
            }
            if region.lane_stride != 0 {
                lanes(inside).for_each(|lane| offsets[lane] += lane * region.lane_stride);
            }
            visit(region, self.outer.order, &offsets, inside)?;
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

    /// Notes what an access means for the order between blocks.
    fn communicate(&mut self, access: &Access, reads: bool, writes: bool) {
        if access.mode != Mode::Strong || access.address.space == Some(Space::Shared) {
            return;
        }
        if access.releases {
            self.outer.order.fence();
        }
        if writes {
            self.outer.order.publish();
        }
        if reads {
            self.outer.order.acquire();
        }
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

impl Access {
    fn request<'a>(&self, addresses: &'a Addresses, mask: Mask) -> Request<'a> {
        Request { addresses, space: self.address.space, bytes: self.element.bytes() * self.count, mask }
    }
}

impl Warp {
    pub(super) fn load(&mut self, machine: &mut Machine, access: &Access, operands: &Operands, mask: Mask) -> Step {
        machine.communicate(access, true, false);
        vectorised(
            #[inline(always)]
            || {
                let addresses = Addresses::new(&self.registers, operands.sources[0], access.address);
                let mut words = [[0; LANES]; 4];
                // Every lane reads the same parameter, and nothing records who does.
                let uniform = access.address.space == Some(Space::Parameter) && operands.sources[0].low == ZERO;
                let readers = if uniform { 1 << first(mask) } else { mask };
                machine.read(&mut self.local, access.request(&addresses, readers), access.mode, &mut words)?;
                if uniform {
                    words.iter_mut().for_each(|row| *row = [row[first(mask)]; LANES]);
                }
                unpack(&mut self.registers, access, operands, mask, &words);
                Ok(())
            },
        )
    }

    pub(super) fn store(&mut self, machine: &mut Machine, access: &Access, operands: &Operands, mask: Mask) -> Step {
        machine.communicate(access, false, true);
        vectorised(
            #[inline(always)]
            || {
                let addresses = Addresses::new(&self.registers, operands.sources[0], access.address);
                let words = pack(&self.registers, access, operands);
                let request = access.request(&addresses, mask);
                let write = match request.bytes {
                    1 => Region::write::<1>,
                    2 => Region::write::<2>,
                    4 => Region::write::<4>,
                    8 => Region::write::<8>,
                    _ => Region::write::<16>,
                };
                machine.locate(&mut self.local, request, |region, order, offsets, mask| {
                    write(region, order, access.mode, offsets, mask, &words)
                })
            },
        )
    }

    pub(super) fn atomic(
        &mut self,
        machine: &mut Machine,
        access: &Access,
        update: &dyn Fn(u64, u64, u64) -> u64,
        operands: &Operands,
        mask: Mask,
    ) -> Step {
        machine.communicate(access, operands.results[0].low != SINK, true);
        let addresses = Addresses::new(&self.registers, operands.sources[0], access.address);
        let request = access.request(&addresses, mask);
        machine.locate(&mut self.local, request, |region, order, offsets, mask| {
            lanes(mask).try_for_each(|lane| {
                let mut old = [0; 8];
                region.read_one(order, Mode::Strong, lane, offsets[lane], &mut old[..request.bytes])?;
                let old = u64::from_le_bytes(old);
                let [b, c] = [1, 2].map(|source| self.registers.get(operands.sources[source], lane));
                self.registers.set(operands.results[0], lane, old);
                let new = update(old, b, c).to_le_bytes();
                region.write_one(order, Mode::Strong, lane, offsets[lane], &new[..request.bytes])
            })
        })
    }
}

/// Spreads loaded words over the results, extending each element to fill its register.
#[inline(always)]
fn unpack(registers: &mut Registers, access: &Access, operands: &Operands, mask: Mask, words: &Words) {
    let (bits, signed) = (access.element.bits as usize, access.element.signed());
    for (index, result) in operands.results[..access.count].iter().enumerate() {
        let row = index * bits / 32;
        let mut low = words[row];
        if bits < 32 {
            let (up, down) = (32 - bits - index * bits % 32, 32 - bits);
            for word in &mut low {
                *word = if signed { ((*word << up) as i32 >> down) as u32 } else { *word << up >> down };
            }
        }
        registers.set_row(result.low, mask, &low);
        if bits == 64 {
            registers.set_row(result.high, mask, &words[row + 1]);
        } else if result.high != SINK {
            registers.set_row(result.high, mask, &low.map(|word| if signed { (word as i32 >> 31) as u32 } else { 0 }));
        }
    }
}

#[inline(always)]
fn pack(registers: &Registers, access: &Access, operands: &Operands) -> Words {
    let bits = access.element.bits as usize;
    let mut words = [[0; LANES]; 4];
    for (index, source) in operands.sources[1..=access.count].iter().enumerate() {
        let (row, shift, kept) = (index * bits / 32, index * bits % 32, u32::MAX >> (32 - bits.min(32)));
        for (word, value) in words[row].iter_mut().zip(registers.row(source.low)) {
            *word |= (value & kept) << shift;
        }
        if bits == 64 {
            words[row + 1] = *registers.row(source.high);
        }
    }
    words
}
