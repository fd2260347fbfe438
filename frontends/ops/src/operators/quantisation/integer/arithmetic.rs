//! Arithmetic and comparison of two quantised tensors, with broadcasting.

use coco::{Expr, Op, Result, Type};

use super::fixed_point::{Multiplier, leading_zeros, literal, mul_high, plus, rounding_shr, rounding_shr_by, shl};
use super::transcendental::reciprocal;
use super::{Grid, Quantised, times};
use crate::elementwise::combine;
use crate::graph::expr::{apply, by_sign, max};
use crate::graph::{Graph, Numerics, Tensor};

/// Applies `value` to the operands, each in steps above its zero.
fn pair(graph: &mut Graph, [a, b]: [Quantised; 2], value: impl FnOnce([Expr; 2]) -> Expr) -> Result<Tensor> {
    combine(graph, &[a.tensor, b.tensor], |own| value([a.grid.steps(own[0].clone()), b.grid.steps(own[1].clone())]))
}

/// Brings both to steps of twice the greater scale, with `bits` more bits. Also gives the size of such a step.
fn aligned(operands: [Quantised; 2], steps: [Expr; 2], bits: i32) -> ([Expr; 2], f64) {
    let common = 2.0 * f64::from(operands[0].grid.scale.max(operands[1].grid.scale));
    let one = |n: usize| match f64::from(operands[n].grid.scale) / common {
        0.5 if bits > 0 => shl(steps[n].clone(), bits - 1),
        factor => Multiplier::of(factor).apply(shl(steps[n].clone(), bits)),
    };
    ([one(0), one(1)], common / f64::from(1 << bits))
}

/// `op` is `Add` or `Sub`.
pub fn add(graph: &mut Graph, op: Op, operands: [Quantised; 2], grid: Grid) -> Result<Tensor> {
    let (numerics, ratio) = (graph.numerics, |n: usize| operands[n].grid.ratio(grid));
    pair(graph, operands, |steps| {
        // Larger terms lose whole steps to `f32`, which shows where they cancel.
        let fine = ratio(0).max(ratio(1)) * f64::from(1_u32 << grid.ty.bits().min(31)) < f64::from(1 << 20);
        if numerics == Numerics::Standard && fine {
            let sign = if op == Op::Sub { -1.0 } else { 1.0 };
            let [a, b] = steps;
            return grid.nearest(times(a, ratio(0)) + times(b, sign * ratio(1)));
        }
        let (terms, step) = aligned(operands, steps, if grid.ty.bits() == 8 { 20 } else { 15 });
        grid.store(Multiplier::of(step / f64::from(grid.scale)).apply(Expr::apply(op, terms)))
    })
}

pub fn multiply(graph: &mut Graph, operands: [Quantised; 2], grid: Grid) -> Result<Tensor> {
    let (numerics, factor) = (graph.numerics, operands[0].grid.product_ratio(operands[1].grid.scale, grid));
    pair(graph, operands, |[a, b]| grid.scaled(numerics, a * b, factor))
}

/// For 16-bit operands whose scales are the result's over `2^bits`: each is rounded on its own.
pub fn add_shifted(graph: &mut Graph, op: Op, operands: [Quantised; 2], bits: [i32; 2], grid: Grid) -> Result<Tensor> {
    pair(graph, operands, |[a, b]| grid.store(Expr::apply(op, [rounding_shr(a, bits[0]), rounding_shr(b, bits[1])])))
}

/// The dividend moves up to the top bit, and is multiplied by the divisor's reciprocal. Zero divides as one step.
pub fn divide(graph: &mut Graph, operands: [Quantised; 2], grid: Grid) -> Result<Tensor> {
    let [a, b] = operands.map(|own| f64::from(own.grid.scale));
    let (numerics, factor) = (graph.numerics, a / (b * f64::from(grid.scale)));
    pair(graph, operands, |[a, b]| {
        let (a, b) = (by_sign(&b, -a.clone(), a), max(apply(Op::Abs, b.clone()), literal(&b, 1)));
        if numerics == Numerics::Standard {
            return grid.nearest(times(a, factor) / b.cast(Type::F32));
        }
        let (multiplier, (inverse, place)) = (Multiplier::of(factor), reciprocal(b));
        let spare = plus(leading_zeros(by_sign(&a, apply(Op::Not, a.clone()), a.clone())), -1);
        let quotient = mul_high(
            mul_high(Expr::apply(Op::Shl, [a.clone(), spare.clone()]), inverse),
            literal(&a, multiplier.fraction),
        );
        grid.store(rounding_shr_by(quotient, plus(place + spare, (-multiplier.exponent).into())))
    })
}

pub fn squared_difference(graph: &mut Graph, operands: [Quantised; 2], grid: Grid) -> Result<Tensor> {
    let numerics = graph.numerics;
    pair(graph, operands, |steps| {
        let ([a, b], step) = aligned(operands, steps, if grid.ty.bits() == 8 { 7 } else { 0 });
        let difference = a - b;
        grid.scaled(numerics, difference.clone() * difference, step * step / f64::from(grid.scale))
    })
}

/// Compares the real values, each rounded to 8 bits after the point.
pub fn compare(graph: &mut Graph, op: Op, operands: [Quantised; 2]) -> Result<Tensor> {
    let real = |steps: Expr, own: Quantised| Multiplier::of(own.grid.scale.into()).apply(shl(steps, 8));
    pair(graph, operands, |[a, b]| Expr::apply(op, [real(a, operands[0]), real(b, operands[1])]))
}

/// The second operand is the slope below zero.
pub fn prelu(graph: &mut Graph, operands: [Quantised; 2], grid: Grid) -> Result<Tensor> {
    let (numerics, [own, slope]) = (graph.numerics, operands.map(|each| each.grid));
    pair(graph, operands, |[x, steps]| {
        let below = grid.scaled(numerics, x.clone() * steps, own.product_ratio(slope.scale, grid));
        by_sign(&x, below, grid.scaled(numerics, x.clone(), own.ratio(grid)))
    })
}
