//! `cvt` between all the types, with every rounding. An integer result is extended to fill its register.

use super::float::Edges;
use super::{Decoded, Decoder, unknown};
use crate::number::{BF16, Class, F16, F32, F64, Format, Rounding, TF32, Type, widen_half};
use crate::registers::{Compute, scalar, unary};

/// Takes a rounding modifier that ends in `suffix`, which is `i` for rounding to an integer.
fn rounding(d: &mut Decoder, suffix: &str) -> Option<Rounding> {
    d.modifier(|word| match word.strip_suffix(suffix)? {
        "rn" => Some(Rounding::NearestEven),
        "rz" => Some(Rounding::Zero),
        "rm" => Some(Rounding::Down),
        "rp" => Some(Rounding::Up),
        _ => None,
    })
}

fn integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::NearestAway => value.round(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

pub fn decode(d: &mut Decoder) -> Decoded<Compute> {
    if d.has("tf32") {
        return to_tf32(d);
    }
    let (to, from) = (d.element()?, d.element()?);
    let edges = Edges { flushes: d.has("ftz"), saturates: d.has("sat"), rectifies: d.has("relu") };
    match (to.format(), from.format()) {
        (Some(BF16), Some(F32)) => d.needs(80, 70)?,
        (Some(F32), Some(BF16)) => d.needs(80, 71)?,
        (Some(BF16), _) | (_, Some(BF16)) => d.needs(90, 78)?,
        _ if edges.rectifies || matches!(to.class, Class::Pair(_)) => d.needs(80, 70)?,
        _ => {}
    }
    d.signature(&[from; 2][..if matches!(to.class, Class::Pair(_)) { 2 } else { 1 }])?;
    match (to.class, from.class) {
        (Class::Signed | Class::Unsigned, Class::Signed | Class::Unsigned) => Ok(match edges.saturates {
            true => scalar(move |[a]| [to.saturate(from.integer(a))]),
            false if from.bits == 32 && to.bits == 64 && from.signed() => unary::<i32, i64>(i64::from),
            false if from.bits == 32 && to.bits == 64 => unary::<u32, u64>(u64::from),
            false => unary(move |a: u64| to.extend(from.extend(a))),
        }),
        (Class::Signed | Class::Unsigned, Class::Float(format)) => to_integer(d, to, format, edges),
        (Class::Float(format), Class::Signed | Class::Unsigned) => from_integer(d, format, from, edges),
        (Class::Float(to), Class::Float(from)) => between_floats(d, to, from, edges),
        (Class::Pair(to), Class::Float(F32)) => {
            let rounding = rounding(d, "").ok_or("needs a rounding")?;
            let one = move |bits| edges.encode(to, F32.decode(bits), rounding);
            Ok(scalar(move |[upper, lower]| [one(upper) << 16 | one(lower)]))
        }
        _ => unknown(),
    }
}

fn to_tf32(d: &mut Decoder) -> Decoded<Compute> {
    let rounding = match d.require(&["rna", "rn", "rz"])? {
        "rna" => d.needs(80, 70).map(|()| Rounding::NearestAway)?,
        "rn" => d.needs(90, 78).map(|()| Rounding::NearestEven)?,
        _ => d.needs(90, 78).map(|()| Rounding::Zero)?,
    };
    let from = d.element_among(&["f32"])?;
    d.signature(&[from])?;
    Ok(match rounding {
        Rounding::NearestAway => {
            unary(|a: f32| if a.is_nan() { 0x7fff_e000 } else { a.to_bits().wrapping_add(0x1000) & !0x1fff })
        }
        _ => scalar(move |[a]| [TF32.encode(F32.decode(a), rounding) << 13]),
    })
}

fn to_integer(d: &mut Decoder, to: Type, from: Format, edges: Edges) -> Decoded<Compute> {
    let rounding = rounding(d, "i").ok_or("needs an integer rounding")?;
    let edges = Edges { flushes: edges.flushes && from == F32, ..edges };
    // A GPU turns NaN into zero only where neither side has 64 bits.
    let nan = if from == F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
    Ok(match rounding {
        Rounding::Zero if from == F32 && to.signed() && to.bits == 32 && !edges.flushes => {
            unary(|a: f32| i64::from(a as i32))
        }
        _ => scalar(move |[a]| {
            let value = integral(edges.decode(from, a), rounding);
            [if value.is_nan() { nan } else { to.saturate(value as i128) }]
        }),
    })
}

fn from_integer(d: &mut Decoder, to: Format, from: Type, edges: Edges) -> Decoded<Compute> {
    let rounding = rounding(d, "").ok_or("needs a rounding")?;
    let common = to == F32 && rounding == Rounding::NearestEven && !edges.saturates;
    Ok(match (from.bits, from.signed()) {
        (32, true) if common => unary(|a: i32| a as f32),
        (..=32, _) if common => unary(move |a: u32| from.extend(a.into()) as i64 as f32),
        _ => scalar(move |[a]| {
            let value = if edges.saturates { from.integer(a).clamp(0, 1) } else { from.integer(a) };
            [to.round(value < 0, value.unsigned_abs() as u64, 0, rounding)]
        }),
    })
}

fn between_floats(d: &mut Decoder, to: Format, from: Format, edges: Edges) -> Decoded<Compute> {
    let whole = if to == from { rounding(d, "i") } else { None };
    let rounding = match to.sign() < from.sign() {
        true => rounding(d, "").ok_or("needs a rounding")?,
        false if to != from && to.sign() == from.sign() => rounding(d, "").unwrap_or(Rounding::NearestEven),
        false => Rounding::NearestEven,
    };
    let plain = edges == Edges::default() && rounding == Rounding::NearestEven;
    Ok(match (to, from, whole) {
        (F32, F16, _) if plain => unary(widen_half),
        (F16, F32, _) if plain => unary(|a: f32| half::f16::from_f32(a).to_bits()),
        (F32, F32, Some(Rounding::NearestEven)) if plain => unary(f32::round_ties_even),
        (F32, F32, Some(Rounding::Down)) if plain => unary(f32::floor),
        _ => {
            // `.ftz` concerns only the side that is `f32`.
            let [input, output] = [from, to].map(|side| Edges { flushes: edges.flushes && side == F32, ..edges });
            scalar(move |[a]| {
                let value = input.decode(from, a);
                [output.encode(to, whole.map_or(value, |whole| integral(value, whole)), rounding)]
            })
        }
    })
}
