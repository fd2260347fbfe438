//! Floating-point arithmetic, rounded to nearest. `ex2.approx` gives the rounded exact result, which is within the
//! bound that PTX states for it.

use super::{Decoded, Decoder, unknown};
use crate::number::{Class, F16, F32, F64, Format, Type, fused_for_narrowing, minimum};
use crate::registers::{Compute, binary, scalar, ternary, unary};

/// Takes the modifiers for precision, and checks that the instruction exists for the format and the module.
fn admit(d: &mut Decoder, format: Format) -> Decoded<()> {
    match (d.name, format) {
        ("add" | "sub" | "mul", _) => _ = d.has("rn"),
        ("fma", _) | ("div" | "sqrt" | "rcp", F32 | F64) => _ = d.require(&["rn"])?,
        ("ex2", F32) => _ = d.require(&["approx"])?,
        ("min" | "max", F16) => d.needs(80, 70)?,
        ("min" | "max" | "abs" | "neg", _) | ("copysign", F32 | F64) => {}
        _ => return unknown(),
    }
    Ok(())
}

pub fn decode(d: &mut Decoder, t: Type, format: Format) -> Decoded<Compute> {
    admit(d, format)?;
    let keeps_nan = matches!(d.name, "min" | "max") && format != F64 && d.has("NaN");
    if keeps_nan {
        d.needs(80, 70)?;
    }
    let count = match d.name {
        "fma" => 3,
        "add" | "sub" | "mul" | "div" | "min" | "max" | "copysign" => 2,
        _ => 1,
    };
    d.signature(&[t; 3][..count])?;
    if format == F32
        && let Some(compute) = single(d.name, keeps_nan)
    {
        return Ok(compute);
    }
    let f = exact(d.name, format, keeps_nan)?;
    let one = move |sources: [u64; 3]| {
        let [a, b, c] = sources.map(|bits| format.decode(bits));
        format.encode(f(a, b, c))
    };
    Ok(match t.class {
        Class::Pair(_) => scalar(move |sources| [one(sources) | one(sources.map(|bits| bits >> 16)) << 16]),
        _ => scalar(move |sources| [one(sources)]),
    })
}

/// The vector loops for `f32`, where kernels spend their time.
fn single(name: &str, keeps_nan: bool) -> Option<Compute> {
    let least = move |a: f32, b: f32| match (a.is_nan() || b.is_nan(), a == b) {
        (true, _) if keeps_nan => f32::NAN,
        (_, true) => f32::from_bits(a.to_bits() | b.to_bits()),
        _ => a.min(b),
    };
    Some(match name {
        "add" => binary(|a: f32, b: f32| a + b),
        "sub" => binary(|a: f32, b: f32| a - b),
        "mul" => binary(|a: f32, b: f32| a * b),
        "div" => binary(|a: f32, b: f32| a / b),
        "fma" => ternary(f32::mul_add),
        "min" => binary(least),
        "max" => binary(move |a: f32, b: f32| -least(-a, -b)),
        "abs" => unary(f32::abs),
        "neg" => unary(|a: f32| -a),
        "sqrt" => unary(f32::sqrt),
        "rcp" => unary(f32::recip),
        "copysign" => binary(|sign: f32, magnitude: f32| magnitude.copysign(sign)),
        _ => return None,
    })
}

/// The operation in `f64`, which has enough bits that rounding again to a narrower format does no harm.
fn exact(name: &str, format: Format, keeps_nan: bool) -> Decoded<fn(f64, f64, f64) -> f64> {
    Ok(match name {
        "add" => |a, b, _| a + b,
        "sub" => |a, b, _| a - b,
        "mul" => |a, b, _| a * b,
        "div" => |a, b, _| a / b,
        "fma" if format == F64 => f64::mul_add,
        "fma" => fused_for_narrowing,
        "min" if keeps_nan => |a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { minimum(a, b) },
        "max" if keeps_nan => |a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { -minimum(-a, -b) },
        "min" => |a, b, _| minimum(a, b),
        "max" => |a, b, _| -minimum(-a, -b),
        "abs" => |a, _, _| a.abs(),
        "neg" => |a, _, _| -a,
        "copysign" => |sign, magnitude, _| magnitude.copysign(sign),
        "sqrt" => |a, _, _| a.sqrt(),
        "rcp" => |a, _, _| a.recip(),
        "ex2" => |a, _, _| a.exp2(),
        _ => return unknown(),
    })
}
