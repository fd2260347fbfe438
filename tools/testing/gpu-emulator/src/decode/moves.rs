//! Instructions that move bits unchanged: copies, packing, selection, and conversion to and from generic addresses.

use super::integer::with_word;
use super::{Decoded, Decoder, unknown};
use crate::memory::window;
use crate::number::{Class, Type};
use crate::ptx::Space;
use crate::registers::{Compute, binary, scalar, ternary, unary};

pub fn copy(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element()?;
    let (results, sources) = (d.width(0), d.width(1));
    let bits = t.bits / results.max(sources) as u32;
    if !matches!((results, sources), (1, 1 | 2 | 4) | (2 | 4, 1)) || (results != sources && bits < 8) {
        return unknown();
    }
    let part = if results == sources { t } else { Type { class: Class::Bits, bits } };
    d.results(results)?;
    d.sources(sources, if sources == 1 { t } else { part })?;
    Ok(match (results, sources, bits) {
        (1, 1, _) => with_word!(t, T => unary(|a: T| a)),
        (1, 2, 16) => binary(|low: u16, high: u16| u32::from(high) << 16 | u32::from(low)),
        (1, 2, 32) => binary(|low: u32, high: u32| u64::from(high) << 32 | u64::from(low)),
        (1, ..) => scalar(move |parts: [u64; 4]| [parts.iter().rfold(0, |all, &one| all << bits | part.extend(one))]),
        (2, _, 16 | 32) => Box::new(move |registers, operands, mask| {
            let low = *registers.row(operands.sources[0].low);
            let high = if bits == 16 { low.map(|word| word >> 16) } else { *registers.row(operands.sources[0].high) };
            registers.set_row(operands.results[0].low, mask, &low);
            registers.set_row(operands.results[1].low, mask, &high);
        }),
        _ => scalar(move |[all]| [0, 1, 2, 3].map(|place| all >> (place * bits))),
    })
}

pub fn select(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element()?;
    d.signature(&[t, t, Type::PREDICATE])?;
    Ok(with_word!(t, T => ternary(|a: T, b: T, first: bool| if first { a } else { b })))
}

pub fn address(d: &mut Decoder) -> Decoded<Compute> {
    let space = d.space().ok_or("needs a state space")?;
    if space == Space::Parameter {
        d.needs(70, 77)?;
    }
    let start = window(space);
    let shift = if d.has("to") { start.wrapping_neg() } else { start };
    let t = d.element_among(&["u64"])?;
    d.signature(&[t])?;
    Ok(unary(move |a: u64| a.wrapping_add(shift)))
}
