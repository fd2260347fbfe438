//! `expand-math`: afterwards no operation is transcendental.
//!
//! The formulas have no branches and no tables, and hold whether an `Fma` rounds once or twice. They are within 4 units
//! in the last place, and right at zeros, infinities, NaN, overflow and underflow. In `f64` there are two limits: `sin`
//! and `cos` lose accuracy past 2²⁷, and `pow` loses up to three units for each unit of its result's logarithm.

mod polynomials;
mod value;

use std::cell::RefCell;
use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use coco::{Op, Result, Scalar, Type};
use phase::Context;

use super::rebuild::{Rewriter, rebuild};
use crate::{Def, Kernel, Node, Nodes};
use polynomials::{ERF, EXP, EXPM1, LN_2_DOUBLE, LN_2_SINGLE, LOG, PI, Polynomial, SIN, TURNS};
use value::{Operand, Value};

pub(super) fn run(kernel: &mut Kernel, _: &mut Context) -> Result<bool> {
    let nodes = &kernel.nodes;
    let has_work = nodes.iter().any(|node| matches!(nodes[node], Def::Apply(op, _) if op.is_transcendental()));
    Ok(has_work && rebuild(kernel, Expand))
}

struct Expand;

impl Rewriter for Expand {
    fn value(&mut self, nodes: &mut Nodes, node: Node) -> Node {
        let (op, x, y) = match &nodes[node] {
            Def::Apply(op, operands) if op.is_transcendental() => (*op, operands[0], operands[operands.len() - 1]),
            // Rebuilding over new operands may have moved the operation onto a scalar.
            &Def::Splat(scalar) => {
                let expanded = self.value(nodes, scalar);
                return if expanded == scalar { node } else { nodes.splat(expanded, nodes.ty(node).lanes) };
            }
            _ => return node,
        };
        let shared = RefCell::new(std::mem::take(nodes));
        let [x, y] = [x, y].map(|node| Value { nodes: &shared, node });
        let result = match op {
            Op::Exp => exp(x),
            Op::Log => log(x),
            Op::Tanh => tanh(x),
            Op::Logistic => logistic(x),
            Op::Erf => erf(x),
            Op::Sin | Op::Cos => sine(x, op == Op::Cos),
            _ => pow(x, y),
        }
        .node;
        *nodes = shared.into_inner();
        result
    }
}

/// The first choice for an `f32`, and the second for an `f64`.
fn by_type<T>(x: Value, [single, double]: [T; 2]) -> T {
    if x.ty() == Type::F32 { single } else { double }
}

fn fraction_bits(x: Value) -> i64 {
    by_type(x, [23, 52])
}

fn exponent_bias(x: Value) -> f64 {
    by_type(x, [127.0, 1023.0])
}

fn polynomial(x: Value, coefficients: Polynomial) -> Value {
    let terms = by_type(x, coefficients).iter().rev().map(|coefficient| coefficient.typed_like(x));
    terms.reduce(|sum, term| sum.fma(x, term)).expect("a polynomial has terms")
}

/// The whole number nearest to `x * factor`, and an integer whose low bits are that number plus `bias`.
fn nearest(x: Value, factor: f64, bias: f64) -> (Value, Value) {
    let shifter = (3_i64 << (fraction_bits(x) - 1)) as f64 + bias;
    let shifted = x.fma(factor, shifter);
    (shifted - shifter, shifted.bits())
}

/// `value`, negated where the sign bit of `sign` is set.
fn flip<'a>(value: Value<'a>, sign: Value<'a>) -> Value<'a> {
    (value.bits() ^ (sign.bits() & (-0.0).typed_like(sign).bits())).float()
}

fn exp(x: Value) -> Value {
    let (low, high) = by_type(x, [(-104.0, 89.0), (-746.0, 710.0)]);
    let (x, [first, second]) = (x.max(low).min(high), by_type(x, [LN_2_SINGLE, LN_2_DOUBLE]));
    let (n, exponents) = nearest(x, LOG2_E, 2.0 * exponent_bias(x));
    let r = n.fma(-second, n.fma(-first, x));
    // Two factors reach the subnormal numbers and infinity, as one power of two can't.
    let (half, shift) = (exponents >> 1, fraction_bits(x));
    polynomial(r, EXP).fma(r, 1.0) * (half << shift).float() * ((exponents - half) << shift).float()
}

/// `exp(2x) - 1` for moderate `x`. Its error is small against the result near zero, and against `exp(|x|)` elsewhere.
fn expm1_of_twice(x: Value) -> Value {
    let (n, exponent) = nearest(x, 2.0 * LOG2_E, exponent_bias(x));
    let (u, scale) = (n.fma(-LN_2 / 2.0, x), (exponent << fraction_bits(x)).float());
    // Subtracting a zero, unlike adding one, keeps the sign of a zero.
    (polynomial(u, EXPM1).fma(u, 2.0) * u).fma(scale, (1.0.typed_like(x) - scale).unary(Op::Neg))
}

fn tanh(x: Value) -> Value {
    let limit = by_type(x, [10.0, 20.0]);
    let e = expm1_of_twice(x.max(-limit).min(limit));
    e / (e + 2.0)
}

/// The exponential is scaled down, so that one power of two reaches as far as the result has digits.
fn logistic(x: Value) -> Value {
    let (limit, scale) = by_type(x, [(105.0, 32.0), (746.0, 64.0)]);
    let (x, [first, second]) = (x.max(-limit).min(40.0), by_type(x, [LN_2_SINGLE, LN_2_DOUBLE]));
    let (n, exponent) = nearest(x, -LOG2_E, exponent_bias(x) - scale);
    let r = n.fma(-second, n.fma(-first, x.unary(Op::Neg)));
    let one = (-scale).exp2().typed_like(x);
    one / polynomial(r, EXP).fma(r, 1.0).fma((exponent << fraction_bits(x)).float(), one)
}

fn erf(x: Value) -> Value {
    let a = x.unary(Op::Abs).min(by_type(x, [4.0, 6.0]));
    // The exponential gives `-erf(a)`, whose sign bit is always set.
    let negated = expm1_of_twice(polynomial(a, ERF) * a);
    (negated.bits() & (x.bits() | (-0.0).typed_like(x).bits().unary(Op::Not))).float()
}

fn log(x: Value) -> Value {
    let (shift, [first, second]) = (fraction_bits(x), by_type(x, [LN_2_SINGLE, LN_2_DOUBLE]));
    let subnormal = x.lt(by_type(x, [f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE]));
    let bits = x.unless(subnormal, x * (1_i64 << shift) as f64).bits();
    let exponent = (bits - Scalar::from_f64(x.ty(), FRAC_1_SQRT_2).bits() as i64) >> shift;
    let f = (bits - (exponent << shift)).float() - 1.0;
    let n = exponent.unless(subnormal, exponent - shift).unary(Op::Cast(x.ty()));
    let ordinary = n.fma(first, polynomial(f, LOG).fma(f * f, n.fma(second, f)));
    let special = x.unless(x.lt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY);
    special.unless(0.0.typed_like(x).lt(x) & x.lt(f64::INFINITY), ordinary)
}

fn sine(x: Value, cosine: bool) -> Value {
    let a = x.unary(Op::Abs);
    let r = if x.ty() == Type::F32 { reduce_single(a, cosine) } else { reduce_double(a, cosine) };
    let value = polynomial(r * r, SIN).fma(r * r, 1.0) * r;
    if cosine { value } else { flip(value, x) }
}

/// The angle within a quarter turn of zero whose sine is the sine, or the cosine, of `a`.
fn reduce_single(a: Value, cosine: bool) -> Value {
    let a = a.unary(Op::Cast(Type::F64));
    let turns = TURNS.into_iter().fold(0.0.typed_like(a), |turns, part| {
        let sum = a.fma(part, turns);
        sum - sum.unary(Op::Round)
    });
    let size = turns.unary(Op::Abs);
    let folded = if cosine { 0.25.typed_like(a) - size } else { flip(size.min(0.5.typed_like(a) - size), turns) };
    (folded * TAU).unary(Op::Cast(Type::F32))
}

/// As [`reduce_single`].
fn reduce_double(a: Value, cosine: bool) -> Value {
    let (n, parity) = nearest(if cosine { a + TAU / 4.0 } else { a }, FRAC_1_PI, 0.0);
    let halves = if cosine { n - 0.5 } else { n };
    let r = PI.into_iter().fold(a, |rest, part| halves.fma(-part, rest));
    // The clamp keeps the sine of a huge angle near the range of a sine.
    (r.max(-1.6).min(1.6).bits() ^ (parity << 63)).float()
}

fn pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    match y.as_const() {
        Some(3.0) => return x * x * x,
        Some(4.0) => return (x * x) * (x * x),
        Some(-2.0) => return 1.0.typed_like(x) / x / x,
        Some(-0.5) => return 1.0.typed_like(x) / x.binary(Op::Pow, 0.5),
        _ => {}
    }
    let (a, wide) = (x.unary(Op::Abs), Op::Cast(Type::F64));
    let size = exp(log(a.unary(wide)) * y.unary(wide)).unary(Op::Cast(x.ty()));
    let fractional = |value: Value<'a>| value.unary(Op::Trunc).ne(value);
    let odd = fractional(y * 0.5) & fractional(y).unary(Op::Not);
    let undefined = x.lt(0.0) & a.lt(f64::INFINITY) & fractional(y);
    let one = x.eq(1.0) | y.eq(0.0) | (a.eq(1.0) & y.unary(Op::Abs).eq(f64::INFINITY));
    size.unless(odd, flip(size, x)).unless(undefined, f64::NAN).unless(one, 1.0)
}
