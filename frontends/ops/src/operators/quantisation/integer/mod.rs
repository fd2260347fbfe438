//! Operators on quantised tensors whose scales and zero points are known at compile time.
//!
//! With [`Numerics::Exact`](crate::Numerics) they round as LiteRT's reference kernels do. Otherwise they scale through
//! `f32` where that is cheaper and ends within one step of the same result.

pub mod arithmetic;
pub mod convert;
mod fixed_point;
pub mod functions;
pub mod hybrid;
pub mod interpolation;
pub mod recurrent;
pub mod reduction;
pub mod softmax;
mod tables;
mod transcendental;

use coco::{Expr, Op, Type};

use self::fixed_point::{Multiplier, clamp, plus};
use crate::graph::expr::{by_sign, max, min, number};
use crate::graph::{Graph, Numerics, Tensor};

/// The values that stored integers stand for: `scale * (stored - zero)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub ty: Type,
    pub scale: f32,
    pub zero: i64,
    /// What a result is clamped to.
    pub limits: (i64, i64),
}

/// A tensor with its grid.
#[derive(Clone, Copy, Debug)]
pub struct Quantised<'a> {
    pub tensor: &'a Tensor,
    pub grid: Grid,
}

impl Grid {
    /// For an integer type of at most 32 bits.
    pub fn new(ty: Type, scale: f32, zero: i64) -> Grid {
        Grid { ty, scale, zero, limits: (ty.limits().0 as i64, ty.limits().1 as i64) }
    }

    /// Keeps results between two real values, which may be infinite.
    pub fn between(self, low: f32, high: f32) -> Grid {
        let stored = |real: f32| self.zero.saturating_add((real / self.scale).round() as i64);
        let [low, high] = [low, high].map(|real| stored(real).clamp(self.limits.0, self.limits.1));
        Grid { limits: (low, high), ..self }
    }

    /// The size of a step, in steps of the other grid.
    pub fn ratio(self, other: Grid) -> f64 {
        f64::from(self.scale) / f64::from(other.scale)
    }

    /// As [`Grid::ratio`], for a product with something of this scale.
    pub fn product_ratio(self, scale: f32, other: Grid) -> f64 {
        f64::from(self.scale) * f64::from(scale) / f64::from(other.scale)
    }

    /// How many steps a stored element is above zero, as an `I32`.
    fn steps(self, stored: Expr) -> Expr {
        plus(stored.cast(Type::I32), -self.zero)
    }

    /// Stores a whole number of steps.
    fn store(self, steps: Expr) -> Expr {
        clamp(plus(steps, self.zero), self.limits).cast(self.ty)
    }

    /// Stores an `F32` number of steps, with halves going to the even one.
    fn nearest(self, steps: Expr) -> Expr {
        match self.ty.bits() {
            8 | 16 => steps.nearest(self.zero, self.limits, self.ty),
            _ => self.store(Expr::apply(Op::Round, [steps]).cast(Type::I32).cast(Type::I64)),
        }
    }

    /// Stores a float number of steps, with halves going away from zero.
    fn rounded(self, steps: Expr) -> Expr {
        let [low, high] = [self.limits.0, self.limits.1].map(|limit| number(&steps, (limit - self.zero) as f64));
        plus(away_from_zero(min(max(steps, low), high)), self.zero).cast(self.ty)
    }

    /// Stores `factor` times a whole number.
    fn scaled(self, numerics: Numerics, whole: Expr, factor: f64) -> Expr {
        match numerics {
            _ if factor == 1.0 => self.store(whole),
            Numerics::Standard if self.ty.bits() <= 16 && !Multiplier::of(factor).is_coarse() => {
                self.nearest(times(whole, factor))
            }
            _ => self.store(Multiplier::of(factor).apply(whole)),
        }
    }
}

impl Quantised<'_> {
    /// The element at the axes of an Eval, in steps above zero.
    fn steps(self, graph: &Graph) -> Expr {
        self.grid.steps(graph.load_each(self.tensor))
    }
}

/// The product in `F32`.
fn times(x: Expr, factor: f64) -> Expr {
    x.cast(Type::F32) * Expr::number(Type::F32, factor.clamp(f32::MIN.into(), f32::MAX.into()))
}

/// The nearest `I32` to a float. Adding a whole half would carry the float just below one half up to 1.
fn away_from_zero(x: Expr) -> Expr {
    let half = if x.ty() == Type::F32 { 0.5_f32.next_down().into() } else { 0.5_f64.next_down() };
    (x.clone() + by_sign(&x, number(&x, -half), number(&x, half))).cast(Type::I32)
}

/// A float product that is rounded before anything is added to it, so that no target fuses the two.
pub(crate) fn unfused_product(a: Expr, b: Expr) -> Expr {
    max(a.clone() * b, number(&a, f32::MIN))
}
