//! The rules. The first that applies wins, and what it builds is simplified in turn.

// `x - x` and `x * 0` are patterns here, not mistakes.
#![allow(clippy::eq_op, clippy::erasing_op, clippy::modulo_one)]

use std::sync::LazyLock;

use super::pattern::*;
use crate::{Op, Scalar, Type};

/// `rule!(before => after)`, or `rule!(before => after, if condition)`.
macro_rules! rule {
    ($before:expr => $after:expr $(, if $condition:expr)?) => {
        Rule {
            #[cfg(test)]
            text: stringify!($before => $after),
            types: |_| true,
            before: $before,
            after: $after.into(),
            condition: None$(.or(Some($condition)))?,
        }
    };
}

#[rustfmt::skip]
pub(super) fn rules() -> Vec<Rule> {
    let ([x, y, z], v) = ([0, 1, 2].map(Pattern::Wildcard), Pattern::Varying(3));
    let [c0, c1] = [0, 1].map(Pattern::Constant);
    let (t0, t1, lowest, highest) = (c0, c1, f64::NEG_INFINITY, f64::INFINITY);
    let mut table = Vec::new();
    let mut add = |types: fn(Type) -> bool, rules: Vec<Rule>| {
        table.extend(rules.into_iter().map(|rule| Rule { types, ..rule }));
    };

    add(|_| true, vec![
        // Constants go to the right.
        rule!(c0 + v => v + c0),
        rule!(c0 * v => v * c0),
        rule!(c0 & v => v & c0),
        rule!(c0 | v => v | c0),
        rule!(c0 ^ v => v ^ c0),
        rule!(min(c0, v) => min(v, c0)),
        rule!(max(c0, v) => max(v, c0)),
        rule!(eq(c0, v) => eq(v, c0)),
        rule!(ne(c0, v) => ne(v, c0)),
        rule!(fma(c0, v, y) => fma(v, c0, y)),
        rule!(x - c0 => x + fold(-c0)),

        rule!(x + c0 => x, if eq(c0, 0)),
        rule!(x * 1 => x),
        rule!(x / 1 => x),
        rule!(-(-x) => x),
        rule!(abs(abs(x)) => abs(x)),

        // Clamps take the form `min(max(x, low), high)`, and merge.
        rule!(min(x, x) => x),
        rule!(max(x, x) => x),
        rule!(min(x, highest) => x),
        rule!(max(x, lowest) => x),
        rule!(min(min(x, c0), c1) => min(x, fold(min(c0, c1)))),
        rule!(max(max(x, c0), c1) => max(x, fold(max(c0, c1)))),
        rule!(max(min(x, c0), c1) => min(max(x, c1), fold(max(c0, c1)))),
        rule!(min(min(x, y), y) => min(x, y)),
        rule!(max(max(x, y), y) => max(x, y)),

        rule!(select(1, x, y) => x),
        rule!(select(0, x, y) => y),
        rule!(select(x, y, y) => y),
        rule!(select(!x, y, z) => select(x, z, y)),

        rule!(!!x => x),
        rule!(!eq(x, y) => ne(x, y)),
        rule!(!ne(x, y) => eq(x, y)),
        rule!(lt(x, x) => 0),
        rule!(x & x => x),
        rule!(x | x => x),
        rule!(x ^ x => 0),
        rule!(x & 0 => 0),
        rule!(x | 0 => x),
        rule!(x ^ 0 => x),
        rule!(x & -1 => x),
        rule!(x | -1 => -1),
        rule!(x ^ -1 => !x),
        rule!((x & c0) & c1 => x & fold(c0 & c1)),
        rule!((x | c0) | c1 => x | fold(c0 | c1)),

        rule!(cast(t0, x) => x, if same_type(t0, x)),
        rule!(cast(t1, cast(t0, x)) => cast(t1, x), if may_skip(x, t0, t1)),
        rule!(bitcast(t0, x) => x, if same_type(t0, x)),
        rule!(bitcast(t1, bitcast(t0, x)) => bitcast(t1, x)),
    ]);

    add(|ty| ty == Type::Bool, vec![
        rule!(select(x, y, 0) => x & y),
        rule!(select(x, 1, y) => x | y),
        rule!(ne(x, 0) => x),
        rule!(eq(x, 0) => !x),
    ]);

    add(Type::is_float, vec![
        rule!(x * -1 => -x),
        rule!(x / c0 => x * fold(Pattern::from(1) / c0), if has_exact_inverse(c0)),
        rule!(abs(-x) => abs(x)),
        rule!(fma(x, 1, y) => x + y),
        rule!(pow(x, 0) => 1),
        rule!(pow(x, 1) => x),
        rule!(pow(x, 2) => x * x),
        rule!(pow(x, -1) => Pattern::from(1) / x),
        rule!(pow(x, 0.5) => select(eq(x, lowest), highest, abs(sqrt(x)))),
    ]);

    add(Type::is_integer, vec![
        rule!(x * 0 => 0),
        rule!(x - x => 0),
        rule!((x + y) - x => y),
        rule!((x + y) - y => x),
        rule!((x - y) + y => x),
        rule!((x + c0) + c1 => x + fold(c0 + c1)),
        rule!((x * c0) * c1 => x * fold(c0 * c1)),
        rule!(x * c0 + x * c1 => x * fold(c0 + c1)),

        rule!(x % 1 => 0),
        rule!(floor_div(x, c0) => x >> fold(log2(c0)), if is_power_of_two(c0)),
        rule!(floor_mod(x, c0) => x & fold(c0 - 1), if is_power_of_two(c0)),
        rule!(x << 0 => x),
        rule!(x >> 0 => x),
        rule!((x >> c0) >> c1 => x >> fold(c0 + c1), if le(0, min(c0, c1)) & lt(max(c0, c1), 64)),

        rule!(min(x, lowest) => lowest),
        rule!(max(x, highest) => highest),
        rule!(min(max(x, c0), c1) => c1, if le(c1, c0)),
        rule!(eq(x, x) => 1),
        rule!(ne(x, x) => 0),
        rule!(le(x, x) => 1),
    ]);

    add(Type::is_unsigned, vec![
        rule!(x / c0 => floor_div(x, c0), if is_power_of_two(c0)),
        rule!(x % c0 => floor_mod(x, c0), if is_power_of_two(c0)),
        rule!(abs(x) => x),
    ]);

    // Offsets are normalised to `variable + constant`, so that the constant becomes an address's displacement. Narrower
    // integers are data, where reassociating would break up the `acc + term` form of a reduction.
    add(|ty| ty == Type::I64, vec![
        rule!(-x => x * -1),
        rule!(c0 - v => v * -1 + c0),
        rule!((x + c0) + v => (x + v) + c0),
        rule!(v + (x + c0) => (v + x) + c0),
        rule!((x + c0) - v => (x - v) + c0),
        rule!(v - (x + c0) => (v - x) + fold(-c0)),
        rule!((x + c0) * c1 => x * c1 + fold(c0 * c1)),
    ]);
    table
}

/// The index of an operation's rules. All `Cast`s share one, as do all `Bitcast`s.
fn bucket(op: Op) -> usize {
    match op {
        Op::Cast(_) => Op::PLAIN.len(),
        Op::Bitcast(_) => Op::PLAIN.len() + 1,
        _ => Op::PLAIN.binary_search(&op).expect("the plain operations are listed in order"),
    }
}

pub(super) fn rules_for(op: Op) -> &'static [Rule] {
    static BUCKETS: LazyLock<Vec<Vec<Rule>>> = LazyLock::new(|| {
        let mut buckets: Vec<Vec<Rule>> = (0..Op::PLAIN.len() + 2).map(|_| Vec::new()).collect();
        for rule in rules() {
            let op = match rule.before {
                Pattern::Apply(op, _) => op,
                Pattern::Convert(kind, ..) => kind(Type::Bool),
                _ => panic!("a rule rewrites an operation"),
            };
            buckets[bucket(op)].push(rule);
        }
        buckets
    });
    &BUCKETS[bucket(op)]
}

fn same_type(a: Pattern, b: Pattern) -> Pattern {
    Pattern::Call(|values| (values[0].ty() == values[1].ty()).into(), keep([a, b]))
}

fn is_power_of_two(value: Pattern) -> Pattern {
    Pattern::Call(|values| (values[0].to_int() > 0 && values[0].bits().is_power_of_two()).into(), keep([value]))
}

fn log2(value: Pattern) -> Pattern {
    Pattern::Call(|values| Scalar::from_bits(values[0].ty(), values[0].bits().trailing_zeros().into()), keep([value]))
}

/// Whether a float and its inverse are both powers of two that are not subnormal, even in `f32`.
fn has_exact_inverse(value: Pattern) -> Pattern {
    let exact = |values: &[Scalar]| {
        let value = values[0].to_f64();
        (value.to_bits() << 12 == 0 && (value as f32).is_normal() && (value.recip() as f32).is_normal()).into()
    };
    Pattern::Call(exact, keep([value]))
}

/// Whether a cast from the first type to the last gives the same with and without one to the middle type.
fn may_skip(from: Pattern, middle: Pattern, to: Pattern) -> Pattern {
    let skips = |values: &[Scalar]| {
        let [from, middle, to] = [0, 1, 2].map(|n| values[n].ty());
        let wraps = from.is_integer() && middle.is_integer() && to.is_integer() && to.bits() <= middle.bits();
        // Going through a float saturates, where the direct cast would wrap.
        let saturates = !from.is_float() && middle.is_float() && !to.is_float() && !holds(to, from);
        (wraps || holds(middle, from) && !saturates).into()
    };
    Pattern::Call(skips, keep([from, middle, to]))
}

/// Whether every value of `narrow` is one of `wide`.
fn holds(wide: Type, narrow: Type) -> bool {
    match (wide.is_float(), narrow.is_float()) {
        (true, true) => wide == narrow || wide.bits() > narrow.bits(),
        (true, false) => wide.bits() > narrow.bits(),
        (false, true) => false,
        (false, false) => wide.holds(narrow.limits()),
    }
}
