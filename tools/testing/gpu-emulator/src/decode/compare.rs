//! Comparisons and floating-point classes. A comparison is the set of outcomes for which it holds.

use super::float::Edges;
use super::integer::with_integer;
use super::{Decoded, Decoder, unknown};
use crate::number::{BF16, Class, F32, Type};
use crate::registers::{Compute, binary, scalar};

const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

#[inline(always)]
fn outcome<T: PartialOrd>(a: T, b: T) -> u32 {
    let ordered = (u32::from(a < b) * LESS) | (u32::from(a == b) * EQUAL) | (u32::from(a > b) * GREATER);
    if ordered == 0 { UNORDERED } else { ordered }
}

fn outcomes(word: &str, t: Type) -> Option<u32> {
    let (float, unsigned) = (t.format().is_some(), t.class == Class::Unsigned);
    Some(match word {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        _ if t.class == Class::Bits => return None,
        "lt" => LESS,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "ge" => GREATER | EQUAL,
        "lo" if unsigned => LESS,
        "ls" if unsigned => LESS | EQUAL,
        "hi" if unsigned => GREATER,
        "hs" if unsigned => GREATER | EQUAL,
        "num" if float => LESS | EQUAL | GREATER,
        "nan" if float => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" if float => outcomes(&word[..2], t)? | UNORDERED,
        _ => return None,
    })
}

pub fn set_predicate(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element()?;
    let wanted = d.modifier(|word| outcomes(word, t)).ok_or("needs a comparison that suits its type")?;
    if t.format() == Some(BF16) {
        d.needs(90, 78)?;
    }
    let edges = Edges { flushes: t.format().is_some() && d.has("ftz"), ..Edges::default() };
    let combination = d.one_of(&["and", "or", "xor"]);
    let results = d.width(0).min(2);
    d.results(results)?;
    d.sources(1, t)?;
    d.sources(1, t)?;
    let negated = combination.is_some() && d.predicate()?;
    if results == 1 && combination.is_none() && !edges.flushes {
        match t.format() {
            None => return Ok(with_integer!(t, T => binary(move |a: T, b: T| outcome(a, b) & wanted != 0))),
            Some(F32) => return Ok(binary(move |a: f32, b: f32| outcome(a, b) & wanted != 0)),
            _ => {}
        }
    }
    let combine: fn(bool, bool) -> bool = match combination {
        Some("and") => |a, b| a & b,
        Some("or") => |a, b| a | b,
        Some(_) => |a, b| a ^ b,
        None => |a, _| a,
    };
    let holds = move |a, b| match t.format() {
        Some(format) => outcome(edges.decode(format, a), edges.decode(format, b)) & wanted != 0,
        None => outcome(t.integer(a), t.integer(b)) & wanted != 0,
    };
    Ok(scalar(move |[a, b, c]| {
        let first = holds(a, b);
        let second = if matches!(t.class, Class::Pair(_)) { holds(a >> 16, b >> 16) } else { !first };
        [first, second].map(|truth| u64::from(combine(truth, (c & 1 != 0) != negated)))
    }))
}

pub fn classify(d: &mut Decoder) -> Decoded<Compute> {
    let t = d.element_among(&["f32", "f64"])?;
    let Some(format) = t.format() else { return unknown() };
    // PTX counts zero as normal.
    let test: fn(f64, bool) -> bool =
        match d.require(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, subnormal| value.is_finite() && !subnormal,
            _ => |_, subnormal| subnormal,
        };
    d.signature(&[t])?;
    Ok(scalar(move |[a]| [u64::from(test(format.decode(a), format.flush(a) != a))]))
}
