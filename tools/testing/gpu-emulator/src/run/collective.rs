//! Operations that the lanes of a warp do together. Of these only `bar.warp.sync` orders memory.

use super::warp::Warp;
use super::{Machine, matrix};
use crate::fault::{FaultKind, Step, fail};
use crate::program::Collective;
use crate::registers::{LANES, Mask, Operands, Registers, lanes};

/// The lanes that must be there before `arrived` may go on. A member mask may name lanes past the end of the block.
pub fn members(warp: &Warp, collective: &Collective, operands: &Operands, arrived: Mask) -> Mask {
    match collective {
        Collective::LoadMatrices { .. } | Collective::Multiply(_) => Mask::MAX,
        _ => {
            let masks = warp.registers.row(operands.sources[0].low);
            lanes(arrived).fold(0, |all, lane| all | masks[lane]) & warp.present
        }
    }
}

pub(super) fn execute(
    warp: &mut Warp,
    machine: &mut Machine,
    collective: &Collective,
    operands: &Operands,
    mask: Mask,
) -> Step {
    let masks = *warp.registers.row(operands.sources[0].low);
    if !matches!(collective, Collective::LoadMatrices { .. } | Collective::Multiply(_))
        && let Some(lane) = lanes(mask).find(|&lane| masks[lane] & 1 << lane == 0)
    {
        return fail(
            FaultKind::MissingLanes,
            lane,
            format!("the member mask {:#010x} leaves this lane out", masks[lane]),
        );
    }
    match *collective {
        Collective::Synchronise => {
            let mut rest = mask;
            while let Some(lane) = lanes(rest).next() {
                machine.outer.order.synchronise_lanes(masks[lane]);
                rest &= !masks[lane];
            }
        }
        Collective::Shuffle => shuffle(&mut warp.registers, operands, mask)?,
        Collective::LoadMatrices { address, count, checks_every_lane } => {
            matrix::load(warp, machine, address, count, checks_every_lane, operands)?;
        }
        Collective::Multiply(product) => matrix::multiply(&mut warp.registers, product, operands),
    }
    Ok(())
}

fn shuffle(registers: &mut Registers, operands: &Operands, mask: Mask) -> Step {
    let [members, values, amounts, limits] = [0, 1, 2, 3].map(|source| registers.row(operands.sources[source].low));
    let mut results = [0; LANES];
    for lane in lanes(mask) {
        let (own, amount) = (lane as i32, amounts[lane] as i32 & 31);
        let (clamp, segment) = (limits[lane] as i32 & 31, limits[lane] as i32 >> 8 & 31);
        let bound = own & segment | clamp & !segment;
        let source = if own ^ amount <= bound { (own ^ amount) as usize } else { lane };
        if members[lane] & mask & 1 << source == 0 {
            return fail(FaultKind::MissingLanes, lane, format!("shuffles from lane {source}, which takes no part"));
        }
        results[lane] = values[source];
    }
    registers.set_row(operands.results[0].low, mask, &results);
    Ok(())
}
