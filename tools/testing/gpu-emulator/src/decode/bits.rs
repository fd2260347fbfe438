//! Logic, shifts, bit counts and bit fields.

use super::integer::{with_integer, with_word};
use super::{Decoded, Decoder, unknown};
use crate::number::Type;
use crate::registers::{Compute, binary, scalar, ternary, unary};

pub fn logic(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element_among(&["pred", "b16", "b32", "b64"])?;
    d.signature(&[t; 2][..if d.name == "not" { 1 } else { 2 }])?;
    Ok(match d.name {
        "and" => with_word!(t, T => binary(|a: T, b: T| a & b)),
        "or" => with_word!(t, T => binary(|a: T, b: T| a | b)),
        "xor" => with_word!(t, T => binary(|a: T, b: T| a ^ b)),
        _ => with_word!(t, T => unary(|a: T| !a)),
    })
}

/// A shift by the width or more shifts everything out.
pub fn shift(d: &mut Decoder) -> Decoded<Compute> {
    if d.name == "shf" {
        let (left, wraps) = (d.require(&["l", "r"])? == "l", d.require(&["wrap", "clamp"])? == "wrap");
        let t = d.element_among(&["b32"])?;
        d.signature(&[t; 3])?;
        return Ok(ternary(move |low: u32, high: u32, by: u32| {
            let by = if wraps { by & 31 } else { by.min(32) };
            ((u64::from(high) << 32 | u64::from(low)) >> if left { 32 - by } else { by }) as u32
        }));
    }
    let t = if d.name == "shl" { d.element_among(&["b16", "b32", "b64"])? } else { d.element()? };
    d.signature(&[t, Type::U32])?;
    Ok(match d.name {
        "shl" => with_word!(t, T => binary(T::unbounded_shl)),
        _ if t.format().is_some() => return unknown(),
        _ => with_integer!(t, T => binary(T::unbounded_shr)),
    })
}

pub fn scan(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element_among(&["b32", "b64"])?;
    d.signature(&[t])?;
    let spare = 64 - t.bits;
    Ok(match d.name {
        "clz" => scalar(move |[a]| [u64::from(t.extend(a).leading_zeros() - spare)]),
        "popc" => scalar(move |[a]| [u64::from(t.extend(a).count_ones())]),
        _ => scalar(move |[a]| [a.reverse_bits() >> spare]),
    })
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

pub fn field(d: &mut Decoder) -> Decoded<Compute> {
    Ok(match d.name {
        "bfe" => {
            let t = d.element_among(&["u32", "s32", "u64", "s64"])?;
            d.signature(&[t, Type::U32, Type::U32])?;
            ternary(move |a: u64, start: u32, length: u32| {
                let (a, start, length) = (t.extend(a), start & 0xff, length & 0xff);
                let shifted = if t.signed() { (a as i64).unbounded_shr(start) as u64 } else { a.unbounded_shr(start) };
                let negative = t.signed() && length != 0 && shifted >> (length.clamp(1, 64) - 1) & 1 != 0;
                if negative { shifted | !low_bits(length) } else { shifted & low_bits(length) }
            })
        }
        "szext" => {
            d.needs(70, 76)?;
            let (wraps, t) = (d.require(&["wrap", "clamp"])? == "wrap", d.element_among(&["u32", "s32"])?);
            d.signature(&[t, Type::U32])?;
            scalar(move |[a, bits]| match if wraps { bits as u32 & 31 } else { (bits as u32).min(32) } {
                0 => [0],
                bits => [Type { bits, ..t }.extend(a)],
            })
        }
        "bfi" => {
            let t = d.element_among(&["b32", "b64"])?;
            d.signature(&[t, t, Type::U32, Type::U32])?;
            scalar(|[field, base, start, length]| {
                let start = start as u32 & 0xff;
                let mask = low_bits(length as u32 & 0xff).unbounded_shl(start);
                [base & !mask | field.unbounded_shl(start) & mask]
            })
        }
        _ => {
            let t = d.element_among(&["b32"])?;
            d.signature(&[t; 3])?;
            ternary(|a: u32, b: u32, selectors: u32| {
                let pick = |place: u32| {
                    let selector = selectors >> (4 * place);
                    let byte = (if selector & 4 == 0 { a } else { b }) >> (8 * (selector & 3)) & 0xff;
                    (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * place)
                };
                pick(0) | pick(1) | pick(2) | pick(3)
            })
        }
    })
}
