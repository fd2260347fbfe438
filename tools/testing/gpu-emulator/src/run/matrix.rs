//! `ldmatrix` and `mma`. Both see a register as a tile of 8 rows, where four neighbouring lanes hold one row.

use super::Machine;
use super::locate::{Addresses, Request};
use super::warp::Warp;
use crate::fault::Step;
use crate::memory::Mode;
use crate::number::widen_half;
use crate::program::{Address, Factor, Product};
use crate::registers::{LANES, Mask, Operands, Registers, vectorised};

pub(super) fn load(
    warp: &mut Warp,
    machine: &mut Machine,
    address: Address,
    count: usize,
    checks_every_lane: bool,
    operands: &Operands,
) -> Step {
    let addresses = Addresses::new(&warp.registers, operands.sources[0], address);
    let mask = Mask::MAX >> (LANES - 8 * count);
    let request = Request { addresses, bytes: 16, mask };
    if checks_every_lane {
        // Turing wants valid addresses even from the lanes that name no row.
        machine.locate(&mut warp.local, Request { mask: !mask, ..request }, |_, _, _, _| Ok(()))?;
    }
    let mut words = [[0; LANES]; 4];
    machine.read(&mut warp.local, request, Mode::Plain, &mut words)?;
    for (matrix, result) in operands.results[..count].iter().enumerate() {
        let tile = std::array::from_fn(|lane| words[lane % 4][8 * matrix + lane / 4]);
        warp.registers.set_row(result.low, Mask::MAX, &tile);
    }
    Ok(())
}

/// Calls `put` with the row, column and value of each element of a tile. An `f32` holds every factor exactly.
#[inline(always)]
fn elements(factor: Factor, tile: &[u32; LANES], mut put: impl FnMut(usize, usize, f32)) {
    let mut spread = |count: usize, element: &dyn Fn(u32) -> f32| {
        for (lane, word) in tile.iter().enumerate() {
            for place in 0..count {
                put(lane / 4, lane % 4 * count + place, element(word >> (place * 32 / count)));
            }
        }
    };
    match factor {
        Factor::Tf32 => spread(1, &|bits| f32::from_bits(bits & !0x1fff)),
        Factor::Half => spread(2, &|bits| widen_half(bits as u16)),
        Factor::Byte { signed: true } => spread(4, &|bits| f32::from(bits as i8)),
        Factor::Byte { signed: false } => spread(4, &|bits| f32::from(bits as u8)),
    }
}

/// Sums in `f64`, which is exact for integers, and rounds once. PTX leaves a GPU's order and rounding open.
pub fn multiply(registers: &mut Registers, product: Product, operands: &Operands) {
    vectorised(
        #[inline(always)]
        || {
            let [a_count, b_count, c_count] = product.registers();
            let tile = |source: usize| registers.row(operands.sources[source].low);
            let width = 4 * product.factors[0].per_register();
            let (mut a, mut b) = ([[0.0; 32]; 16], [[0.0; 8]; 32]);
            for index in 0..a_count {
                let (top, left) = (index % 2 * 8, index / 2 * width);
                elements(product.factors[0], tile(index), |row, k, value| a[top + row][left + k] = value);
            }
            for index in 0..b_count {
                elements(product.factors[1], tile(a_count + index), |n, k, value| b[index * width + k][n] = value);
            }
            let mut sums = [[0.0; 8]; 16];
            for (sums, a) in sums.iter_mut().zip(&a).take(product.rows) {
                for (&a, b) in a.iter().zip(&b).take(product.depth) {
                    for n in 0..8 {
                        sums[n] += f64::from(a) * f64::from(b[n]);
                    }
                }
            }
            let mut results = [[0; LANES]; 4];
            for (index, result) in results.iter_mut().enumerate().take(c_count) {
                for (lane, &c) in tile(a_count + b_count + index).iter().enumerate() {
                    let sum = sums[index / 2 * 8 + lane / 4][lane % 4 * 2 + index % 2];
                    result[lane] = match product.factors[0] {
                        Factor::Byte { .. } => c.wrapping_add_signed(sum as i32),
                        _ => ((sum + f64::from(f32::from_bits(c))) as f32).to_bits(),
                    };
                }
            }
            for (result, values) in operands.results.iter().zip(&results).take(c_count) {
                registers.set_row(result.low, Mask::MAX, values);
            }
        },
    )
}
