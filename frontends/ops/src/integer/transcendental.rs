//! The exponential and its kin in fixed point, on `I16` or `I32`. `Qn` has `n` bits before the binary point.

use coco::{Expr, Op};

use super::fixed_point::{divided, high, leading_zeros, left, low_bits, plus, right, shifted, whole};
use crate::elementwise::{choose, equal};

/// The bits after the point in `Qn`.
fn point(like: &Expr, n: i32) -> i32 {
    like.ty().bits() as i32 - 1 - n
}

/// The number in `Qn`. A 16-bit constant is the 32-bit one, rounded again.
fn real(like: &Expr, n: i32, value: f64) -> Expr {
    let long = (value * libm::exp2((31 - n).into())).round();
    let own = (long / libm::exp2((32 - like.ty().bits()).into())).round();
    whole(like, (own as i64).min(like.ty().limits().1 as i64))
}

/// The exponential on `-1/4..0`, in `Q0`: four terms of its series about `-1/8`.
fn exp_near_zero(x: Expr) -> Expr {
    let (centre, x) = (real(&x, 0, libm::exp(-0.125)), x.clone() + real(&x, 0, 0.125));
    let square = high(x.clone(), x.clone());
    let (cube, fourth) = (high(square.clone(), x.clone()), high(square.clone(), square.clone()));
    let rest = divided(high(divided(fourth, 2) + cube, real(&x, 0, 1.0 / 3.0)) + square, 1);
    let change = high(centre.clone(), x.clone() + rest);
    // The sum stops at the greatest fraction.
    centre.clone() + Expr::apply(Op::Min, [change, real(&x, 0, 1.0) - centre])
}

/// The exponential in `Q0` of a `Qn` that is not positive. Each bit from a quarter up brings a constant factor.
pub fn exp(x: Expr, n: i32) -> Expr {
    let quarter = point(&x, n) - 2;
    let small = plus(low_bits(x.clone(), quarter), -(1 << quarter));
    let (mut result, rest) = (exp_near_zero(shifted(small.clone(), n)), small - x.clone());
    for power in -2..n.min(5) {
        let bit = Expr::apply(Op::And, [rest.clone(), whole(&x, 1_i64 << (quarter + 2 + power))]);
        let factor = real(&x, 0, libm::exp(-libm::exp2(power.into())));
        result = choose(equal(bit, whole(&x, 0)), result.clone(), high(result, factor));
    }
    if n > 5 {
        result = choose(Expr::apply(Op::Lt, [x.clone(), real(&x, n, -32.0)]), whole(&x, 0), result);
    }
    choose(equal(x.clone(), whole(&x, 0)), real(&x, 0, 1.0), result)
}

/// `2 / (1 + x)` in `Q2` of a `Q0` that is not negative, by three of Newton's steps.
fn twice_reciprocal(x: Expr) -> Expr {
    // The mean of `x` and the greatest fraction, rounded.
    let half = right(x.clone(), 1) + real(&x, 0, 0.5);
    let start = real(&x, 2, 48.0 / 17.0) + high(half.clone(), real(&x, 2, -32.0 / 17.0));
    (0..3).fold(start, |guess, _| {
        let error = real(&x, 2, 1.0) - high(half.clone(), guess.clone());
        guess.clone() + shifted(high(guess, error), 2)
    })
}

/// The reciprocal of a positive `I32`: a fraction in `Q0`, and the place of the operand's first set bit, by which
/// that is to be shifted right.
pub fn reciprocal(x: Expr) -> (Expr, Expr) {
    let zeros = leading_zeros(x.clone());
    let excess = Expr::apply(Op::Shl, [x.clone(), zeros.clone()]) - left(whole(&x, 1), 31);
    (shifted(twice_reciprocal(excess), 1), whole(&x, 31) - zeros)
}
