//! Fixed-point arithmetic on signed integers: rounding shifts, and real factors as a fraction and an exponent.

use coco::{Expr, Op, Scalar, Type};

use crate::graph::expr::{choose, less, max, min};

/// The number in the type of `like`.
pub fn literal(like: &Expr, value: impl Into<i64>) -> Expr {
    Expr::constant(Scalar::from_int(like.ty(), value.into().into()))
}

pub fn plus(x: Expr, offset: i64) -> Expr {
    match offset {
        0 => x,
        ..0 => x.clone() - literal(&x, -offset),
        _ => x.clone() + literal(&x, offset),
    }
}

pub fn clamp(x: Expr, (low, high): (i64, i64)) -> Expr {
    min(max(&x, literal(&x, low)), literal(&x, high))
}

pub fn shl(x: Expr, bits: i32) -> Expr {
    if bits == 0 { x } else { Expr::apply(Op::Shl, [x.clone(), literal(&x, bits)]) }
}

/// Rounds down.
pub fn shr(x: Expr, bits: i32) -> Expr {
    if bits == 0 { x } else { Expr::apply(Op::Shr, [x.clone(), literal(&x, bits)]) }
}

pub fn low_bits(x: Expr, bits: i32) -> Expr {
    Expr::apply(Op::And, [x.clone(), literal(&x, (1_i64 << bits) - 1)])
}

/// The product of two fractions.
pub fn mul_high(a: Expr, b: Expr) -> Expr {
    Expr::apply(Op::MulHigh, [a, b])
}

/// `x` over `2^(bits + 1)`, with halves going up. Adding the half first could overflow.
pub fn halves_up(x: Expr, bits: Expr) -> Expr {
    shr(plus(Expr::apply(Op::Shr, [x, bits]), 1), 1)
}

/// One less where it is negative, which turns halves that go up into halves that go away from zero.
pub fn nudged(x: Expr) -> Expr {
    x.clone() + shr(x.clone(), x.ty().bits() as i32 - 1)
}

/// `x` over `2^bits`, with halves going away from zero. It must not be the type's least number.
pub fn rounding_shr(x: Expr, bits: i32) -> Expr {
    if bits == 0 { x } else { halves_up(nudged(x.clone()), literal(&x, bits - 1)) }
}

/// As [`rounding_shr`], by a count that may be zero.
pub fn rounding_shr_by(x: Expr, bits: Expr) -> Expr {
    choose(less(literal(&bits, 0), &bits), halves_up(nudged(x.clone()), plus(bits, -1)), x)
}

/// `x` times `2^bits`, which saturates, or rounds as [`rounding_shr`].
pub fn saturating_shl(x: Expr, bits: i32) -> Expr {
    if bits <= 0 {
        return rounding_shr(x, -bits);
    }
    let (least, most) = (x.ty().limits().0 as i64, x.ty().limits().1 as i64);
    let bound = most >> bits.min(63);
    let below = choose(less(&x, literal(&x, -bound)), literal(&x, least), shl(x.clone(), bits));
    choose(less(literal(&x, bound), &x), literal(&x, most), below)
}

/// The zeros before the first set bit of an `I32`.
pub fn leading_zeros(x: Expr) -> Expr {
    let (mut count, mut rest) = (literal(&x, 0), x.cast(Type::U32));
    for bits in [16, 8, 4, 2, 1, 1] {
        let step = choose(less(&rest, literal(&rest, 1_i64 << (32 - bits))), literal(&rest, bits), literal(&rest, 0));
        (count, rest) = (count + step.clone().cast(Type::I32), Expr::apply(Op::Shl, [rest, step]));
    }
    count
}

/// The factor `fraction * 2^(exponent - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    pub fraction: i32,
    pub exponent: i32,
}

impl Multiplier {
    pub fn of(factor: f64) -> Multiplier {
        let (fraction, exponent) = libm::frexp(factor);
        match (fraction * f64::from(1_u32 << 31)).round() as i64 {
            0x8000_0000 if exponent >= -32 => Multiplier { fraction: 1 << 30, exponent: exponent + 1 },
            _ if exponent < -31 => Multiplier { fraction: 0, exponent: 0 },
            fraction => Multiplier { fraction: fraction as i32, exponent },
        }
    }

    /// Whether a 16-bit operand may overflow on its way, so that floats would not give the same.
    pub fn is_coarse(self) -> bool {
        self.exponent > 14
    }

    /// Scales an `I32`, rounding twice.
    pub fn apply(self, x: Expr) -> Expr {
        let scaled = mul_high(shl(x.clone(), self.exponent.max(0)), literal(&x, self.fraction));
        rounding_shr(scaled, (-self.exponent).max(0))
    }

    /// The fraction in 15 bits.
    pub fn short(self) -> i32 {
        ((i64::from(self.fraction) + (1 << 15)) >> 16).min(0x7fff) as i32
    }

    /// Scales an `I64` by the short fraction, rounding once. The result is an `I32`.
    pub fn apply_wide(self, x: Expr) -> Expr {
        halves_up(x.clone() * literal(&x, self.short()), literal(&x, 14 - self.exponent)).cast(Type::I32)
    }
}

/// As [`Multiplier::apply`], for a fraction and an exponent that are worked out at run time.
pub fn multiplied(x: Expr, fraction: Expr, exponent: Expr) -> Expr {
    let grown = Expr::apply(Op::Shl, [x, max(&exponent, literal(&exponent, 0))]);
    rounding_shr_by(mul_high(grown, fraction), -exponent)
}
