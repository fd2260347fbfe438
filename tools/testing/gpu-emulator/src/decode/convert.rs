//! `cvt` between all the types. A float is rounded to nearest, and an integer result is extended to fill its register.

use super::{Decoded, Decoder, unknown};
use crate::number::{Class, F16, F32, F64, Format, Type, widen_half};
use crate::registers::{Compute, scalar, unary};

/// Takes a modifier for rounding to an integer.
fn integral(d: &mut Decoder) -> Decoded<fn(f64) -> f64> {
    Ok(match d.require(&["rni", "rzi", "rmi", "rpi"])? {
        "rni" => f64::round_ties_even,
        "rzi" => f64::trunc,
        "rmi" => f64::floor,
        _ => f64::ceil,
    })
}

pub fn decode(d: &mut Decoder) -> Decoded<Compute> {
    let (to, from) = (d.element()?, d.element()?);
    d.signature(&[from; 2][..if matches!(to.class, Class::Pair(_)) { 2 } else { 1 }])?;
    match (to.class, from.class) {
        (Class::Signed | Class::Unsigned, Class::Signed | Class::Unsigned) => Ok(match (from.bits, to.bits) {
            (32, 64) if from.signed() => unary::<i32, i64>(i64::from),
            (32, 64) => unary::<u32, u64>(u64::from),
            _ => unary(move |a: u64| to.extend(from.extend(a))),
        }),
        (Class::Signed | Class::Unsigned, Class::Float(format)) => to_integer(d, to, format),
        (Class::Float(format), Class::Signed | Class::Unsigned) => from_integer(d, format, from),
        (Class::Float(to), Class::Float(from)) => between_floats(d, to, from),
        (Class::Pair(to), Class::Float(F32)) => {
            d.needs(80, 70)?;
            d.require(&["rn"])?;
            let one = move |bits| to.encode(F32.decode(bits));
            Ok(scalar(move |[upper, lower]| [one(upper) << 16 | one(lower)]))
        }
        _ => unknown(),
    }
}

fn to_integer(d: &mut Decoder, to: Type, from: Format) -> Decoded<Compute> {
    if from == F32 && to.signed() && to.bits == 32 && d.has("rzi") {
        return Ok(unary(|a: f32| i64::from(a as i32)));
    }
    let round = integral(d)?;
    // A GPU turns NaN into zero only where neither side has 64 bits.
    let nan = if from == F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
    Ok(scalar(move |[a]| {
        let value = round(from.decode(a));
        [if value.is_nan() { nan } else { to.saturate(value as i128) }]
    }))
}

fn from_integer(d: &mut Decoder, to: Format, from: Type) -> Decoded<Compute> {
    d.require(&["rn"])?;
    Ok(match (to, from.bits, from.signed()) {
        (F32, 32, true) => unary(|a: i32| a as f32),
        (F32, ..=32, _) => unary(move |a: u32| from.extend(a.into()) as i64 as f32),
        _ => scalar(move |[a]| [to.round(from.integer(a) < 0, from.integer(a).unsigned_abs() as u64, 0)]),
    })
}

fn between_floats(d: &mut Decoder, to: Format, from: Format) -> Decoded<Compute> {
    if to.sign() < from.sign() {
        d.require(&["rn"])?;
    }
    Ok(match (to, from) {
        (F32, F16) => unary(widen_half),
        (F16, F32) => unary(|a: f32| half::f16::from_f32(a).to_bits()),
        (F32, F32) if d.has("rni") => unary(f32::round_ties_even),
        (F32, F32) if d.has("rmi") => unary(f32::floor),
        _ => {
            let round = if to == from { integral(d)? } else { std::convert::identity };
            scalar(move |[a]| [to.encode(round(from.decode(a)))])
        }
    })
}
