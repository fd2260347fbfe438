//! Functions of floats that are no scalar primitives, written in terms of those that are.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, SQRT_2};

use coco::{Expr, Op, Result, Type};

use crate::elementwise::real;
use crate::graph::expr::{apply, by_sign, choose, differs, either, equal, less, number};
use crate::graph::{Graph, Tensor};

/// Past this, adding one to a square changes nothing even in `f64`.
const HUGE: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    /// `log(1 + x)`
    Log1p,
    /// `exp(x) - 1`
    Expm1,
}

impl Special {
    pub fn apply(self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        real(graph, x, |x| self.of(x))
    }

    fn of(self, x: Expr) -> Expr {
        let n = |value: f64| number(&x, value);
        let (own, size, root) = (|| x.clone(), || apply(Op::Abs, x.clone()), |x| apply(Op::Sqrt, x));
        let odd = |result: Expr| by_sign(&x, -result.clone(), result);
        let or_logarithm = |small| choose(less(n(HUGE), size()), apply(Op::Log, size()) + n(LN_2), small);
        // Half of `exp(|x|)`, in a form that overflows no sooner than it must.
        let half_power = || {
            let root = apply(Op::Exp, size() * n(0.5));
            root.clone() * n(0.5) * root
        };
        match self {
            Special::Tan => apply(Op::Sin, own()) / apply(Op::Cos, own()),
            Special::Asin => atan(own() / root((n(1.0) - own()) * (n(1.0) + own()))),
            Special::Acos => n(2.0) * atan(root((n(1.0) - own()) / (n(1.0) + own()))),
            Special::Atan => atan(own()),
            Special::Sinh => {
                let rise = expm1(size());
                let small = n(0.5) * (rise.clone() + rise.clone() / (rise + n(1.0)));
                odd(choose(less(size(), n(1.0)), small, half_power() - n(0.25) / half_power()))
            }
            Special::Cosh => half_power() + n(0.25) / half_power(),
            Special::Asinh => {
                odd(or_logarithm(log1p(size() + own() * own() / (n(1.0) + root(n(1.0) + own() * own())))))
            }
            Special::Acosh => {
                let result = or_logarithm(log1p(own() - n(1.0) + root((own() - n(1.0)) * (own() + n(1.0)))));
                choose(less(own(), n(1.0)), n(f64::NAN), result)
            }
            Special::Atanh => odd(n(0.5) * log1p(n(2.0) * size() / (n(1.0) - size()))),
            Special::Log1p => log1p(own()),
            Special::Expm1 => expm1(own()),
        }
    }
}

/// The sum of `coefficient(n) * x^n`, with the first count of terms for `f32` and the second for `f64`.
fn series(x: &Expr, counts: [i32; 2], coefficient: impl Fn(i32) -> f64) -> Expr {
    let last = counts[usize::from(x.ty() == Type::F64)] - 1;
    (0..last).rev().fold(number(x, coefficient(last)), |sum, n| sum * x.clone() + number(x, coefficient(n)))
}

pub(crate) fn log1p(x: Expr) -> Expr {
    // The quotient undoes the rounding of the sum.
    let sum = x.clone() + number(&x, 1);
    let result = apply(Op::Log, sum.clone()) * (x.clone() / (sum.clone() - number(&x, 1)));
    let itself = either(equal(&sum, number(&x, 1)), equal(sum, number(&x, f64::INFINITY)));
    choose(itself, x, result)
}

pub(crate) fn expm1(x: Expr) -> Expr {
    let small = x.clone() * series(&x, [8, 15], |n| (1..=n + 1).map(f64::from).product::<f64>().recip());
    choose(less(apply(Op::Abs, x.clone()), number(&x, 0.5)), small, apply(Op::Exp, x.clone()) - number(&x, 1))
}

pub(crate) fn atan(x: Expr) -> Expr {
    let (size, n) = (apply(Op::Abs, x.clone()), |value: f64| number(&x, value));
    // The angle is measured from the nearest multiple of a quarter of pi, where the series converges quickly.
    let by_range = |near, middle, far| {
        choose(less(&size, n(SQRT_2 - 1.0)), near, choose(less(&size, n(SQRT_2 + 1.0)), middle, far))
    };
    let rest =
        by_range(size.clone(), size.clone() - n(1.0), n(-1.0)) / by_range(n(1.0), size.clone() + n(1.0), size.clone());
    let sum = series(&(rest.clone() * rest.clone()), [9, 21], |n| (-1.0_f64).powi(n) / f64::from(2 * n + 1));
    let angle = by_range(n(0.0), n(FRAC_PI_4), n(FRAC_PI_2)) + rest * sum;
    by_sign(&x, -angle.clone(), angle)
}

/// The angle of the point `(x, y)`, as C's `atan2`.
pub fn atan2(graph: &mut Graph, y: &Tensor, x: &Tensor) -> Result<Tensor> {
    crate::elementwise::map(graph, Op::Exp, [y, x], |[y, x]| {
        let n = |value: f64| number(&x, value);
        // The reciprocal tells the two zeros apart.
        let negative = |z: &Expr| less(z.clone() + n(1.0) / z.clone(), n(0.0));
        let (rise, run) = (apply(Op::Abs, y.clone()), apply(Op::Abs, x.clone()));
        let slope = choose(equal(&rise, &run), less(n(0.0), &run).cast(x.ty()), rise / run);
        let size = choose(negative(&x), n(2.0 * FRAC_PI_2) - atan(slope.clone()), atan(slope));
        choose(negative(&y), -size.clone(), size)
    })
}

pub fn is_nan(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| differs(x.clone(), x))
}

pub fn is_infinite(graph: &mut Graph, x: &Tensor, negative: bool, positive: bool) -> Result<Tensor> {
    real(graph, x, |x| {
        let is = |value: f64, asked: bool| if asked { equal(&x, number(&x, value)) } else { Expr::constant(false) };
        either(is(f64::NEG_INFINITY, negative), is(f64::INFINITY, positive))
    })
}
