//! Arithmetic and comparison of two quantised tensors, with broadcasting.

use coco::{Expr, Op, Result};

use super::fixed_point::{Multiplier, left};
use super::{Coded, Grid, times};
use crate::elementwise::{combine, common_type};
use crate::graph::{Graph, Tensor};
use crate::quantised::Numerics;

/// Applies `value` to the operands, each in steps above its zero.
fn pair(graph: &mut Graph, [a, b]: [Coded; 2], value: impl FnOnce([Expr; 2]) -> Expr) -> Result<Tensor> {
    common_type([a.tensor, b.tensor])?;
    combine(graph, &[a.tensor, b.tensor], |own| value([a.grid.steps(own[0].clone()), b.grid.steps(own[1].clone())]))
}

/// Brings both to steps of twice the greater scale, with `bits` more bits. Also gives the size of such a step.
fn aligned(operands: [Coded; 2], steps: [Expr; 2], bits: i32) -> ([Expr; 2], f64) {
    let common = 2.0 * f64::from(operands[0].grid.scale.max(operands[1].grid.scale));
    let one = |n: usize| match f64::from(operands[n].grid.scale) / common {
        0.5 if bits > 0 => left(steps[n].clone(), bits - 1),
        factor => Multiplier::of(factor).apply(left(steps[n].clone(), bits)),
    };
    ([one(0), one(1)], common / f64::from(1 << bits))
}

/// `op` is `Add` or `Sub`.
pub fn add(graph: &mut Graph, op: Op, operands: [Coded; 2], grid: Grid) -> Result<Tensor> {
    let (numerics, ratio) = (graph.numerics, |n: usize| f64::from(operands[n].grid.scale) / f64::from(grid.scale));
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

pub fn multiply(graph: &mut Graph, operands: [Coded; 2], grid: Grid) -> Result<Tensor> {
    let (numerics, factor) = (graph.numerics, operands[0].grid.scale * operands[1].grid.scale / grid.scale);
    pair(graph, operands, |[a, b]| grid.scaled(numerics, a * b, factor.into()))
}
