//! Comparisons. A comparison is the set of outcomes for which it holds.

use super::integer::with_integer;
use super::{Decoded, Decoder, unknown};
use crate::number::{Class, F32, Type};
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
    let is_pair = matches!(t.class, Class::Pair(_));
    d.results(if is_pair { 2 } else { 1 })?;
    d.sources(1, t)?;
    d.sources(1, t)?;
    Ok(match t.format() {
        None => with_integer!(t, T => binary(move |a: T, b: T| outcome(a, b) & wanted != 0)),
        Some(F32) => binary(move |a: f32, b: f32| outcome(a, b) & wanted != 0),
        Some(format) => {
            let holds = move |a, b| u64::from(outcome(format.decode(a), format.decode(b)) & wanted != 0);
            scalar(move |[a, b]| [holds(a, b), if is_pair { holds(a >> 16, b >> 16) } else { 0 }])
        }
    })
}
