//! The exponential and its kin in fixed point, on `I16` or `I32`. `Qn` has `n` bits before the binary point.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, SQRT_2};

use coco::{Expr, Op, Type};

use super::fixed_point::{leading_zeros, literal, low_bits, mul_high, plus, rounding_shr, saturating_shl, shl, shr};
use crate::graph::expr::{by_sign, choose, equal, less, max, min};

/// The bits after the point in `Qn`.
fn point(like: &Expr, n: i32) -> i32 {
    like.ty().bits() as i32 - 1 - n
}

/// The number in `Qn`. A 16-bit constant is the 32-bit one, rounded again.
fn real(like: &Expr, n: i32, value: f64) -> Expr {
    let long = (value * libm::exp2((31 - n).into())).round();
    let own = (long / libm::exp2((32 - like.ty().bits()).into())).round();
    literal(like, (own as i64).min(like.ty().limits().1 as i64))
}

/// The exponential on `-1/4..0`, in `Q0`: four terms of its series about `-1/8`.
fn exp_near_zero(x: Expr) -> Expr {
    let (centre, x) = (real(&x, 0, libm::exp(-0.125)), x.clone() + real(&x, 0, 0.125));
    let square = mul_high(x.clone(), x.clone());
    let (cube, fourth) = (mul_high(square.clone(), x.clone()), mul_high(square.clone(), square.clone()));
    let rest = rounding_shr(mul_high(rounding_shr(fourth, 2) + cube, real(&x, 0, 1.0 / 3.0)) + square, 1);
    let change = mul_high(centre.clone(), x.clone() + rest);
    // The sum stops at the greatest fraction.
    centre.clone() + min(change, real(&x, 0, 1.0) - centre)
}

/// The exponential in `Q0` of a `Qn` that is not positive. Each bit from a quarter up brings a constant factor.
pub fn exp(x: Expr, n: i32) -> Expr {
    let quarter = point(&x, n) - 2;
    let small = plus(low_bits(x.clone(), quarter), -(1 << quarter));
    let (mut result, rest) = (exp_near_zero(saturating_shl(small.clone(), n)), small - x.clone());
    for power in -2..n.min(5) {
        let bit = Expr::apply(Op::And, [rest.clone(), literal(&x, 1_i64 << (quarter + 2 + power))]);
        let factor = real(&x, 0, libm::exp(-libm::exp2(power.into())));
        result = choose(equal(bit, literal(&x, 0)), result.clone(), mul_high(result, factor));
    }
    if n > 5 {
        result = choose(less(&x, real(&x, n, -32.0)), literal(&x, 0), result);
    }
    choose(equal(&x, literal(&x, 0)), real(&x, 0, 1.0), result)
}

/// `2 / (1 + x)` in `Q2` of a `Q0` that is not negative, by three of Newton's steps.
fn twice_reciprocal(x: Expr) -> Expr {
    // The mean of `x` and the greatest fraction, rounded.
    let half = shr(x.clone(), 1) + real(&x, 0, 0.5);
    let start = real(&x, 2, 48.0 / 17.0) + mul_high(half.clone(), real(&x, 2, -32.0 / 17.0));
    (0..3).fold(start, |guess, _| {
        let error = real(&x, 2, 1.0) - mul_high(half.clone(), guess.clone());
        guess.clone() + saturating_shl(mul_high(guess, error), 2)
    })
}

/// The reciprocal of a positive `I32`: a fraction in `Q0`, and the place of the operand's first set bit, by which
/// that is to be shifted right.
pub fn reciprocal(x: Expr) -> (Expr, Expr) {
    let zeros = leading_zeros(x.clone());
    let excess = Expr::apply(Op::Shl, [x.clone(), zeros.clone()]) - shl(literal(&x, 1), 31);
    (saturating_shl(twice_reciprocal(excess), 1), literal(&x, 31) - zeros)
}

/// The logistic function of a `Q3`, in `Q0`.
pub fn logistic(x: Expr) -> Expr {
    let upper = saturating_shl(twice_reciprocal(exp(min(&x, -x.clone()), 3)), 1);
    let sided = by_sign(&x, real(&x, 0, 1.0) - upper.clone(), upper);
    choose(equal(&x, literal(&x, 0)), real(&x, 0, 0.5), sided)
}

/// The hyperbolic tangent of a `Qn`, in `Q0`.
pub fn tanh(x: Expr, n: i32) -> Expr {
    let upper = saturating_shl(twice_reciprocal(exp(min(&x, -x.clone()), n + 1)) - real(&x, 2, 1.0), 2);
    choose(equal(&x, literal(&x, 0)), x.clone(), by_sign(&x, -upper.clone(), upper))
}

/// The reciprocal of the root of an `I32`, as a multiplier's fraction and exponent. That of 0 is taken for 1.
pub fn inverse_root(x: Expr) -> (Expr, Expr) {
    // Whole pairs of bits move it to between a quarter and 1 in `Q2`.
    let pairs = plus(shr(plus(leading_zeros(x.clone()), -1), 1), -1);
    let moved = by_sign(&pairs, shr(x.clone(), 2), Expr::apply(Op::Shl, [x.clone(), shl(pairs.clone(), 1)]));
    let half = rounding_shr(shr(moved, 1), 1);
    let root = (0..5).fold(real(&x, 3, 1.0), |guess, _| {
        let cube = saturating_shl(mul_high(mul_high(guess.clone(), guess.clone()), guess.clone()), 6);
        saturating_shl(mul_high(real(&x, 3, 1.5), guess) - mul_high(half.clone(), cube), 3)
    });
    let (exponent, zero) = (plus(pairs, -11), literal(&x, 0));
    let fraction = Expr::apply(Op::Shl, [mul_high(root, real(&x, 0, FRAC_1_SQRT_2)), max(&exponent, &zero)]);
    let small = less(&x, literal(&x, 2));
    (choose(small.clone(), real(&x, 0, 1.0), fraction), choose(small, zero.clone(), min(exponent, zero)))
}

/// The logarithm in `Q5` of an `I32` in `Qn` that is at least 1. It is an odd number of quarters of `ln 2`, plus a
/// rational function about the fourth root of a half.
pub fn log(x: Expr, n: i32) -> Expr {
    let (fraction, fourth) = (|value: f64| real(&x, 0, value), SQRT_2.sqrt());
    let spare = |of: &Expr| plus(leading_zeros(of.clone()), -1);
    let (own, reduced) = (spare(&x), spare(&mul_high(x.clone(), fraction(FRAC_1_SQRT_2))));
    let moved = Expr::apply(Op::Shl, [x.clone(), own.clone()]);
    let raised = saturating_shl(mul_high(moved.clone(), fraction(FRAC_1_SQRT_2)), 1);
    let r = min(raised, choose(equal(&own, &reduced), moved, fraction(1.0)));
    let octaves = |spare: Expr, rest: f64| shl(literal(&x, n) - spare, point(&x, 6)) - real(&x, 6, rest);
    let octaves = max(octaves(own, 0.75), octaves(reduced, 0.25));

    let centre = fraction(FRAC_1_SQRT_2.sqrt());
    let mean = shr(plus(r.clone().cast(Type::I64) + centre.clone().cast(Type::I64), 1), 1).cast(Type::I32);
    let q = shl(r.clone() - centre, 1);
    let square = mul_high(q.clone(), q.clone());
    let above = mul_high(q.clone(), r) + mul_high(mul_high(q.clone(), square.clone()), fraction(11.0 / 240.0 * fourth));
    let factor = fraction(2.0 / fourth - fourth) + q.clone() + mul_high(fraction(fourth / 20.0), square);
    let below = mul_high(mean, factor) + mul_high(fraction(fourth / 4.0), q);
    let rest = mul_high(rounding_shr(above, 6), saturating_shl(twice_reciprocal(below), 1));
    saturating_shl(mul_high(octaves, fraction(LN_2)) + rest, 1)
}
