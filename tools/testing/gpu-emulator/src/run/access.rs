//! A warp's loads and stores, which move elements between registers and memory's words.

use super::Machine;
use super::locate::{Addresses, Request};
use super::warp::Warp;
use crate::fault::Step;
use crate::memory::{Region, Words};
use crate::program::Access;
use crate::ptx::Space;
use crate::registers::{LANES, Mask, Operands, Registers, SINK, ZERO, first, vectorised};

impl Access {
    fn request<'a>(&self, addresses: Addresses<'a>, mask: Mask) -> Request<'a> {
        Request { addresses, bytes: self.element.bytes() * self.count, mask }
    }
}

impl Warp {
    pub(super) fn load(&mut self, machine: &mut Machine, access: &Access, operands: &Operands, mask: Mask) -> Step {
        vectorised(
            #[inline(always)]
            || {
                let addresses = Addresses::new(&self.registers, operands.sources[0], access.address);
                let mut words = [[0; LANES]; 4];
                // Every lane reads the same parameter, and nothing records who does.
                let uniform = access.address.space == Some(Space::Parameter) && operands.sources[0].low == ZERO;
                let readers = if uniform { 1 << first(mask) } else { mask };
                machine.read(&mut self.local, access.request(addresses, readers), access.mode, &mut words)?;
                if uniform {
                    let rows = (access.element.bytes() * access.count).div_ceil(4);
                    words[..rows].iter_mut().for_each(|row| *row = [row[first(mask)]; LANES]);
                }
                unpack(&mut self.registers, access, operands, mask, &words);
                Ok(())
            },
        )
    }

    pub(super) fn store(&mut self, machine: &mut Machine, access: &Access, operands: &Operands, mask: Mask) -> Step {
        vectorised(
            #[inline(always)]
            || {
                let addresses = Addresses::new(&self.registers, operands.sources[0], access.address);
                let words = pack(&self.registers, access, operands);
                let request = access.request(addresses, mask);
                let write = match request.bytes {
                    1 => Region::write::<1>,
                    2 => Region::write::<2>,
                    4 => Region::write::<4>,
                    8 => Region::write::<8>,
                    _ => Region::write::<16>,
                };
                machine.locate(&mut self.local, request, |region, order, offsets, mask| {
                    write(region, order, offsets, mask, &words)
                })
            },
        )
    }
}

/// Spreads loaded words over the results, extending each element to fill its register.
#[inline(always)]
fn unpack(registers: &mut Registers, access: &Access, operands: &Operands, mask: Mask, words: &Words) {
    let (bits, signed) = (access.element.bits as usize, access.element.signed());
    for (index, result) in operands.results[..access.count].iter().enumerate() {
        let row = index * bits / 32;
        if bits == 32 && result.high == SINK {
            registers.set_row(result.low, mask, &words[row]);
            continue;
        }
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
