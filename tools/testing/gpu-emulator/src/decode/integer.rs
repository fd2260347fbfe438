//! Integer arithmetic. Division by zero gives all ones, as it does on a GPU, where it does not trap.

use super::{Decoded, Decoder, unknown};
use crate::number::{Class, Type};
use crate::registers::{Compute, binary, scalar, ternary, unary};

/// Evaluates `$body` with `$name` as the Rust type for `$element`.
macro_rules! with_integer {
    ($element:expr, $name:ident => $body:expr) => {
        with_integer!($element, $name => $body,
            (16, false) u16, (16, true) i16, (32, false) u32, (32, true) i32, (64, false) u64, (64, true) i64)
    };
    ($element:expr, $name:ident => $body:expr, $($pattern:tt $type:ty),*) => {
        match ($element.bits, $element.signed()) {
            $($pattern => {
                type $name = $type;
                $body
            })*
            _ => return unknown(),
        }
    };
}

/// The same, for operations whose low bits depend on neither the sign nor the bits above them.
macro_rules! with_word {
    ($element:expr, $name:ident => $body:expr) => {
        $crate::decode::integer::with_integer!($element, $name => $body, (1 | 16 | 32, _) u32, (64, _) u64)
    };
}

pub(super) use {with_integer, with_word};

pub fn decode(d: &mut Decoder, t: Type) -> Decoded<Compute> {
    if !matches!(t.class, Class::Signed | Class::Unsigned) || t.bits == 8 {
        return unknown();
    }
    let carries = d.has("cc");
    if carries || matches!(d.name, "addc" | "subc" | "madc") {
        return with_carry(d, t, carries);
    }
    if matches!(d.name, "mul" | "mad") {
        return multiply(d, t);
    }
    d.signature(&[t; 2][..if matches!(d.name, "abs" | "neg") { 1 } else { 2 }])?;
    let rectifies = matches!(d.name, "min" | "max") && t.signed() && t.bits == 32 && d.has("relu");
    Ok(match d.name {
        "add" => with_word!(t, T => binary(T::wrapping_add)),
        "sub" => with_word!(t, T => binary(T::wrapping_sub)),
        "neg" if t.signed() => with_word!(t, T => unary(T::wrapping_neg)),
        "abs" => with_integer!(t, T => unary(T::wrapping_abs), (16, true) i16, (32, true) i32, (64, true) i64),
        "min" | "max" if rectifies => {
            d.needs(90, 80)?;
            let least = d.name == "min";
            binary(move |a: i32, b: i32| if least { a.min(b) } else { a.max(b) }.max(0))
        }
        "min" => with_integer!(t, T => binary(<T as Ord>::min)),
        "max" => with_integer!(t, T => binary(<T as Ord>::max)),
        // Processors divide floats in vectors but not integers, and `f64` tells every 32-bit quotient apart.
        "div" | "rem" if t.bits == 32 => {
            let (signed, remainder) = (t.signed(), d.name == "rem");
            binary(move |a: u32, b: u32| {
                let number = |x: u32| if signed { f64::from(x as i32) } else { f64::from(x) };
                // Adding 1.5 * 2^52 leaves an integer in the low bits.
                let quotient = ((number(a) / number(b)).trunc() + (3u64 << 51) as f64).to_bits() as u32;
                let result = if remainder { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient };
                if b == 0 { !0 } else { result }
            })
        }
        "div" => with_integer!(t, T => binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) })),
        "rem" => with_integer!(t, T => binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) })),
        _ => return unknown(),
    })
}

fn high_half(t: Type, a: u64, b: u64) -> u64 {
    (t.integer(a).wrapping_mul(t.integer(b)) >> t.bits) as u64
}

/// `mul` is `mad` with nothing to add, since an absent source reads as zero.
fn multiply(d: &mut Decoder, t: Type) -> Decoded<Compute> {
    let part = d.require(&["lo", "hi", "wide"])?;
    d.signature(&[t; 3][..if d.name == "mad" { 3 } else { 2 }])?;
    Ok(match (part, t.bits, t.signed()) {
        ("lo", ..) => with_word!(t, T => ternary(|a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c))),
        ("hi", 32, false) => ternary(|a: u32, b: u32, c: u32| c.wrapping_add(((a as u64 * b as u64) >> 32) as u32)),
        ("hi", 32, true) => ternary(|a: i32, b: i32, c: i32| c.wrapping_add(((a as i64 * b as i64) >> 32) as i32)),
        ("hi", ..) => scalar(move |[a, b, c]| [high_half(t, a, b).wrapping_add(c)]),
        (_, 16, false) => ternary(|a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b))),
        (_, 16, true) => ternary(|a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b))),
        (_, 32, false) => ternary(|a: u32, b: u32, c: u64| c.wrapping_add(u64::from(a) * u64::from(b))),
        (_, 32, true) => ternary(|a: i32, b: i32, c: i64| c.wrapping_add(i64::from(a) * i64::from(b))),
        _ => return unknown(),
    })
}

fn with_carry(d: &mut Decoder, t: Type, sets_carry: bool) -> Decoded<Compute> {
    let (base, reads_carry) = d.name.strip_suffix('c').map_or((d.name, false), |base| (base, true));
    let high = base == "mad" && d.require(&["lo", "hi"])? == "hi";
    let carry = if reads_carry { d.names.carry } else { d.names.constant(0) };
    d.push_source(carry);
    d.signature(&[t; 3][..if base == "mad" { 3 } else { 2 }])?;
    if sets_carry {
        d.push_result(d.names.carry);
    }
    let unsigned = move |value| Type { class: Class::Unsigned, ..t }.integer(value);
    let finish = move |total: i128| [total as u64, u64::from(total >> t.bits != 0)];
    Ok(match base {
        "add" => scalar(move |[carry, a, b]| finish(unsigned(a) + unsigned(b) + unsigned(carry))),
        "sub" => scalar(move |[borrow, a, b]| finish(unsigned(a) - unsigned(b) - unsigned(borrow))),
        "mad" => scalar(move |[carry, a, b, c]| {
            let product = if high { high_half(t, a, b) } else { a.wrapping_mul(b) };
            finish(unsigned(product) + unsigned(c) + unsigned(carry))
        }),
        _ => return unknown(),
    })
}

pub fn dot(d: &mut Decoder) -> Decoded<Compute> {
    let mut kept_bits = || d.element_among(&["u32", "s32"]).map(|t| if t.signed() { -1 } else { 0xff });
    let (a_bits, b_bits) = (kept_bits()?, kept_bits()?);
    d.signature(&[Type::U32; 3])?;
    Ok(ternary(move |a: i32, b: i32, c: i32| {
        let product = |up: u32| ((a << up >> 24) & a_bits) * ((b << up >> 24) & b_bits);
        c.wrapping_add(product(0) + product(8) + product(16) + product(24))
    }))
}
