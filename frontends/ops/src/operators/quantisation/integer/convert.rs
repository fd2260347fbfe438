//! Moves values between floats, grids, and the wide integers that sums are taken in.

use coco::{Expr, Index, Op, Quantisation, Result, Scalar, Type};

use super::fixed_point::{Multiplier, halves_up, mul_high, nudged, plus, rounding_shr_by};
use super::{Grid, Quantised, unfused_product};
use crate::elementwise::check_type;
use crate::graph::{Graph, Numerics, Tensor};

/// How exact numerics scale a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// By a fraction and a shift: 31 bits and two roundings for an `I32`, and 15 bits and one for an `I64`.
    FixedPoint,
    /// In `f64`, with halves going away from zero.
    Float,
}

/// One value, or one for each position along the axis of an Eval.
pub(super) fn along(graph: &mut Graph, axis: usize, values: impl IntoIterator<Item = Scalar>) -> Result<Expr> {
    let values: Vec<Scalar> = values.into_iter().collect();
    ensure!(!values.is_empty(), "there is no scale");
    if values.iter().all(|value| *value == values[0]) {
        return Ok(Expr::constant(values[0]));
    }
    let list = graph.list(values[0].ty(), &[values.len() as i64], values)?;
    Ok(graph.load(&list, vec![Index::axis(axis)]))
}

/// The last axis, if it has one position for each of several factors.
pub(super) fn channel_axis(graph: &mut Graph, x: &Tensor, factors: usize) -> Result<usize> {
    let axis = x.axis(-1)?;
    if factors != 1 {
        graph.require_equal(&x.shape[axis], &(factors as i64).into(), "there is not one scale for each channel")?;
    }
    Ok(axis)
}

/// The elements less the zero point, as `I32` or `I64`.
pub fn centre(graph: &mut Graph, x: &Tensor, zero: i64, ty: Type) -> Result<Tensor> {
    ensure!(x.ty.is_integer(), "quantised elements cannot be {}", x.ty);
    graph.compute(&x.shape, plus(graph.load_each(x).cast(ty), -zero))
}

/// Scales sums of products onto a grid. There is one factor, or one for each position along the last axis.
pub fn requantise(graph: &mut Graph, sums: &Tensor, factors: &[f64], scaling: Scaling, grid: Grid) -> Result<Tensor> {
    let (axis, sum) = (channel_axis(graph, sums, factors.len())?, graph.load_each(sums));
    let floats = |graph: &mut Graph, ty: Type| {
        let factors = factors.iter().map(|factor| Scalar::from_f64(ty, factor.min(f32::MAX.into())));
        Ok::<_, coco::Error>(sum.clone().cast(ty) * along(graph, axis, factors)?)
    };
    let value = match (graph.numerics, scaling) {
        // A fraction of 15 bits is itself more than a step from the factor.
        (_, Scaling::FixedPoint) if sums.ty == Type::I64 => fixed_point(graph, sum, axis, factors, grid)?,
        (Numerics::Standard, _) => grid.nearest(floats(graph, Type::F32)?),
        (Numerics::Exact, Scaling::Float) => grid.rounded(floats(graph, Type::F64)?),
        (Numerics::Exact, Scaling::FixedPoint) => fixed_point(graph, sum, axis, factors, grid)?,
    };
    graph.compute(&sums.shape, value)
}

/// Leaves out each step that no channel needs.
pub(super) fn fixed_point(graph: &mut Graph, sum: Expr, axis: usize, factors: &[f64], grid: Grid) -> Result<Expr> {
    let (ty, multipliers) = (sum.ty(), factors.iter().map(|&factor| Multiplier::of(factor)).collect::<Vec<_>>());
    let mut each = |part: fn(Multiplier) -> i32| {
        along(graph, axis, multipliers.iter().map(|&own| Scalar::from_int(ty, part(own).into())))
    };
    if ty == Type::I64 {
        return Ok(
            grid.store(halves_up(sum * each(Multiplier::short)?, each(|own| 14 - own.exponent)?).cast(Type::I32))
        );
    }
    let grows = multipliers.iter().any(|own| own.exponent > 0);
    let sum = if grows { Expr::apply(Op::Shl, [sum, each(|own| own.exponent.max(0))?]) } else { sum };
    let scaled = mul_high(sum, each(|own| own.fraction)?);
    if multipliers.iter().any(|own| own.exponent >= 0 && own.fraction != 0) {
        return Ok(grid.store(rounding_shr_by(scaled, each(|own| (-own.exponent).max(0))?)));
    }
    // Where negative results are clamped away, it does not matter how their halves go.
    let scaled = if grid.limits.0 >= grid.zero { scaled } else { nudged(scaled) };
    Ok(grid.store(halves_up(scaled, each(|own| (-own.exponent - 1).max(0))?)))
}

/// From one grid to another.
pub fn rescale(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    let (steps, shift) = (x.steps(graph), grid.zero - x.grid.zero);
    let fits = x.grid.limits.0 + shift >= grid.limits.0 && x.grid.limits.1 + shift <= grid.limits.1;
    let value = match x.grid.ratio(grid) {
        1.0 if fits && shift == 0 && grid.ty == x.grid.ty => return Ok(x.tensor.clone()),
        1.0 if fits => plus(graph.load_each(x.tensor).cast(Type::I32), shift).cast(grid.ty),
        factor => grid.scaled(graph.numerics, steps, factor),
    };
    graph.compute(&x.tensor.shape, value)
}

/// As [`rescale`], by one product and one sum in `f32`.
pub fn regrid(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    let factor = x.grid.scale * (1.0 / grid.scale);
    if graph.numerics == Numerics::Standard {
        return rescale(graph, x, grid);
    }
    let scaled = unfused_product(graph.load_each(x.tensor).cast(Type::F32), Expr::constant(factor));
    graph.compute(&x.tensor.shape, grid.rounded(scaled - Expr::constant(x.grid.zero as f32 * factor)))
}

pub fn quantise(graph: &mut Graph, x: &Tensor, grid: Grid) -> Result<Tensor> {
    check_type(x.ty, Op::Exp)?;
    let real = graph.load_each(x).cast(Type::F32);
    let value = match (graph.numerics, 1.0 / grid.scale) {
        (Numerics::Standard, inverse) if inverse.is_finite() => grid.nearest(real * Expr::constant(inverse)),
        _ => grid.rounded(real / Expr::constant(grid.scale)),
    };
    graph.compute(&x.shape, value)
}

/// Gives `F32`.
pub fn dequantise(graph: &mut Graph, x: Quantised) -> Result<Tensor> {
    graph.compute(&x.tensor.shape, x.steps(graph).cast(Type::F32) * Expr::constant(x.grid.scale))
}

/// With a scale and a zero point for each position along an axis. It is exact whatever the numerics.
pub fn quantise_along(graph: &mut Graph, x: &Tensor, own: &Quantisation, ty: Type) -> Result<Tensor> {
    check_type(x.ty, Op::Exp)?;
    let (axis, count) = (x.axis(own.axis as i64)?, own.scales.len() as i64);
    graph.require_equal(&x.shape[axis], &count.into(), "there is not one scale for each channel")?;
    let scale = along(graph, axis, own.scales.iter().map(|&scale| scale.into()))?;
    let zero = along(graph, axis, own.zero_points.iter().map(|&zero| Scalar::from_int(Type::I32, zero.into())))?;
    let wide = Grid { limits: (-1 << 20, 1 << 20), ..Grid::new(Type::I32, 1.0, 0) };
    let steps = wide.rounded(graph.load_each(x).cast(Type::F32) / scale);
    graph.compute(&x.shape, Grid::new(ty, 1.0, 0).store(steps + zero))
}
