//! Floating-point arithmetic, rounded to nearest. Approximate instructions give the rounded exact result, which is
//! within every bound that PTX states for them.

use super::{Decoded, Decoder, unknown};
use crate::number::{BF16, Class, F16, F32, F64, Format, Rounding, Type, fused_for_narrowing, minimum};
use crate::registers::{Compute, binary, scalar, ternary, unary};

/// What `.ftz`, `.sat` and `.relu` do around an operation.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Edges {
    pub flushes: bool,
    pub saturates: bool,
    pub rectifies: bool,
}

impl Edges {
    pub fn decode(self, format: Format, bits: u64) -> f64 {
        format.decode(if self.flushes { format.flush(bits) } else { bits })
    }

    pub fn encode(self, format: Format, value: f64, rounding: Rounding) -> u64 {
        let value = match value {
            _ if self.saturates && value > 0.0 => value.min(1.0),
            _ if self.saturates || (self.rectifies && value <= 0.0) => 0.0,
            _ => value,
        };
        let bits = format.encode(value, rounding);
        if self.flushes { format.flush(bits) } else { bits }
    }
}

/// Takes the modifiers for precision, and checks that the instruction exists for the format and the module.
fn admit(d: &mut Decoder, format: Format) -> Decoded<()> {
    let narrow = matches!(format, F16 | BF16);
    match (d.name, format) {
        ("add" | "sub" | "mul", _) => _ = d.has("rn"),
        ("fma", _) | ("mad" | "div" | "sqrt", F64) | ("mad", F32) => _ = d.require(&["rn"])?,
        ("div", F32) => _ = d.require(&["rn", "approx", "full"])?,
        ("sqrt", F32) | ("rcp", F32 | F64) => _ = d.require(&["rn", "approx"])?,
        ("rsqrt", F32 | F64) | ("lg2" | "sin" | "cos", F32) | ("ex2" | "tanh", F32 | F16 | BF16) => {
            d.require(&["approx"])?;
        }
        ("min" | "max" | "abs" | "neg", _) | ("copysign", F32 | F64) => {}
        _ => return unknown(),
    }
    match (d.name, format) {
        ("add" | "sub" | "mul" | "ex2" | "tanh", BF16) => d.needs(90, 78),
        (_, BF16) | ("min" | "max", F16) => d.needs(80, 70),
        ("tanh", _) | ("ex2", F16) => d.needs(75, 70),
        ("abs", _) if narrow => d.needs(0, 65),
        _ => Ok(()),
    }
}

pub fn decode(d: &mut Decoder, t: Type, format: Format) -> Decoded<Compute> {
    admit(d, format)?;
    let edges = Edges {
        flushes: d.has("ftz"),
        saturates: matches!(d.name, "add" | "sub" | "mul" | "fma" | "mad") && d.has("sat"),
        rectifies: d.name == "fma" && matches!(format, F16 | BF16) && d.has("relu"),
    };
    let keeps_nan = matches!(d.name, "min" | "max") && format != F64 && d.has("NaN");
    if keeps_nan || edges.rectifies {
        d.needs(80, 70)?;
    }
    let count = match d.name {
        "fma" | "mad" => 3,
        "add" | "sub" | "mul" | "div" | "min" | "max" | "copysign" => 2,
        _ => 1,
    };
    d.signature(&[t; 3][..count])?;
    if format == F32
        && edges == Edges::default()
        && let Some(compute) = single(d.name, keeps_nan)
    {
        return Ok(compute);
    }
    let f = exact(d.name, format, keeps_nan)?;
    let one = move |sources: [u64; 3]| {
        let [a, b, c] = sources.map(|bits| edges.decode(format, bits));
        edges.encode(format, f(a, b, c), Rounding::NearestEven)
    };
    Ok(match t.class {
        Class::Pair(_) => scalar(move |sources| [one(sources) | one(sources.map(|bits| bits >> 16)) << 16]),
        _ => scalar(move |sources| [one(sources)]),
    })
}

/// The vector loops for plain `f32`, where kernels spend their time.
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
        "fma" | "mad" => ternary(f32::mul_add),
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
        "fma" | "mad" if format == F64 => f64::mul_add,
        "fma" | "mad" => fused_for_narrowing,
        "min" if keeps_nan => |a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { minimum(a, b) },
        "max" if keeps_nan => |a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { -minimum(-a, -b) },
        "min" => |a, b, _| minimum(a, b),
        "max" => |a, b, _| -minimum(-a, -b),
        "abs" => |a, _, _| a.abs(),
        "neg" => |a, _, _| -a,
        "copysign" => |sign, magnitude, _| magnitude.copysign(sign),
        "sqrt" => |a, _, _| a.sqrt(),
        "rcp" => |a, _, _| a.recip(),
        "rsqrt" => |a, _, _| a.sqrt().recip(),
        "ex2" => |a, _, _| a.exp2(),
        "lg2" => |a, _, _| a.log2(),
        "sin" => |a, _, _| a.sin(),
        "cos" => |a, _, _| a.cos(),
        "tanh" => |a, _, _| a.tanh(),
        _ => return unknown(),
    })
}
