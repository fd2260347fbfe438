//! The activation functions of neural networks.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use coco::{Expr, Op, Result};

use crate::elementwise::{map, real, real_type};
use crate::graph::expr::{apply, by_sign, choose, less, number};
use crate::graph::{Graph, Tensor};
use crate::special::{expm1, log1p};

/// An infinite bound is left out.
fn clamped(x: Expr, low: f64, high: f64) -> Expr {
    [(Op::Max, low, f64::NEG_INFINITY), (Op::Min, high, f64::INFINITY)]
        .into_iter()
        .fold(x, |x, (op, bound, none)| if bound == none { x } else { Expr::apply(op, [x.clone(), number(&x, bound)]) })
}

fn ramp(x: Expr, slope: f64, offset: f64) -> Expr {
    clamped(x.clone() * number(&x, slope) + number(&x, offset), 0.0, 1.0)
}

pub fn clamp(graph: &mut Graph, x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    map(graph, Op::Max, [x], |[x]| clamped(x, low, high))
}

pub fn relu(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    clamp(graph, x, 0.0, f64::INFINITY)
}

pub fn leaky_relu(graph: &mut Graph, x: &Tensor, slope: f32) -> Result<Tensor> {
    real(graph, x, |x| by_sign(&x, x.clone() * number(&x, slope), x.clone()))
}

pub fn prelu(graph: &mut Graph, x: &Tensor, slope: &Tensor) -> Result<Tensor> {
    map(graph, Op::Mul, [x, slope], |[x, slope]| by_sign(&x, x.clone() * slope, x.clone()))
}

/// With a `scale` other than 1, it is SELU.
pub fn elu(graph: &mut Graph, x: &Tensor, alpha: f32, scale: f32) -> Result<Tensor> {
    real(graph, x, |x| {
        let negative = expm1(x.clone()) * number(&x, alpha);
        by_sign(&x, negative, x.clone()) * number(&x, scale)
    })
}

pub fn sigmoid(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| apply(Op::Logistic, x))
}

pub fn hard_sigmoid(graph: &mut Graph, x: &Tensor, slope: f32, offset: f32) -> Result<Tensor> {
    real(graph, x, |x| ramp(x, slope.into(), offset.into()))
}

pub fn hard_swish(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| x.clone() * ramp(x, 1.0 / 6.0, 0.5))
}

/// `log(1 + exp(x))`, in a form that does not overflow.
pub fn softplus(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| log1p(apply(Op::Exp, -apply(Op::Abs, x.clone()))) + clamped(x, 0.0, f64::INFINITY))
}

pub fn softsign(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| x.clone() / (number(&x, 1) + apply(Op::Abs, x)))
}

/// `x * tanh(softplus(x))`, with the logarithm worked out of it. Past 20 the second factor is 1, even in `f64`.
pub fn mish(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| {
        let power = apply(Op::Exp, clamped(x.clone(), f64::NEG_INFINITY, 20.0));
        let rise = power.clone() * (power + number(&x, 2));
        x.clone() * (rise.clone() / (rise + number(&x, 2)))
    })
}

pub fn gelu(graph: &mut Graph, x: &Tensor, approximate: bool) -> Result<Tensor> {
    real(graph, x, |x| {
        let step = if approximate {
            let cubic = x.clone() + x.clone() * x.clone() * x.clone() * number(&x, 0.044715);
            apply(Op::Tanh, cubic * number(&x, FRAC_2_PI.sqrt()))
        } else {
            apply(Op::Erf, x.clone() * number(&x, FRAC_1_SQRT_2))
        };
        x.clone() * number(&x, 0.5) * (step + number(&x, 1))
    })
}

/// `x * sigmoid(alpha * x)`
pub fn swish(graph: &mut Graph, x: &Tensor, alpha: f32) -> Result<Tensor> {
    real(graph, x, |x| x.clone() / (number(&x, 1) + apply(Op::Exp, x.clone() * number(&x, -alpha))))
}

pub fn celu(graph: &mut Graph, x: &Tensor, alpha: f32) -> Result<Tensor> {
    real(graph, x, |x| by_sign(&x, number(&x, alpha) * expm1(x.clone() / number(&x, alpha)), x.clone()))
}

/// Zero unless above the threshold.
pub fn thresholded_relu(graph: &mut Graph, x: &Tensor, threshold: f32) -> Result<Tensor> {
    real(graph, x, |x| choose(less(number(&x, threshold), &x), x.clone(), number(&x, 0)))
}

/// Zero within the threshold, and otherwise moved toward zero by `bias`.
pub fn shrink(graph: &mut Graph, x: &Tensor, threshold: f32, bias: f32) -> Result<Tensor> {
    map(graph, Op::Add, [x], |[own]| {
        let x = own.clone().cast(real_type(own.ty()));
        let above = choose(less(number(&x, threshold), &x), x.clone() - number(&x, bias), number(&x, 0));
        choose(less(&x, number(&x, -threshold)), x.clone() + number(&x, bias), above).cast(own.ty())
    })
}
