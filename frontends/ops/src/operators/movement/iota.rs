//! Tensors whose elements follow from their coordinates: ranges, diagonals and triangles.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::{check_type, common_type};
use crate::graph::expr::{apply, choose, equal, max, number};
use crate::graph::{Graph, Tensor};

/// From `start` up to but without `limit`, in steps of `delta`.
pub fn range(graph: &mut Graph, start: &Tensor, limit: &Tensor, delta: &Tensor) -> Result<Tensor> {
    let ty = check_type(common_type([start, limit, delta])?, Op::Add)?;
    let wide = if ty.is_float() { ty.computed() } else { Type::I64 };
    let [start, limit, delta] = [start, limit, delta].map(|x| graph.load_only(x, "an operand").map(|x| x.cast(wide)));
    let (start, limit, delta) = (start?, limit?, delta?);
    let step = graph.value(&delta, &[], &[]).and_then(|step| step.number());
    ensure!(step.is_none_or(|step| step.to_f64() != 0.0), "the step is 0");
    let span = limit - start.clone();
    let count = match step.map(Scalar::to_int) {
        _ if ty.is_float() => apply(Op::Ceil, span / delta.clone()).cast(Type::I64),
        // In these forms, a count that follows from open dimensions stays a formula.
        Some(1) => span,
        Some(2..) => (span + delta.clone() - number(&delta, 1)) / delta.clone(),
        Some(_) => (-span - delta.clone() - number(&delta, 1)) / -delta.clone(),
        None => -Expr::apply(Op::FloorDiv, [-span, delta.clone()]),
    };
    let count = graph.compute(&[Index::ONE], max(count, Expr::constant(0)))?;
    let shape = graph.define(&count, 0, coco::Dim::LIMIT)?;
    graph.compute(&shape, (start + Expr::index(Index::axis(0)).cast(wide) * delta).cast(ty))
}

/// A matrix of zeros, with ones on the diagonal that lies `offset` columns right of the main one.
pub fn eye(graph: &mut Graph, ty: Type, shape: &[Index], offset: i64) -> Result<Tensor> {
    ensure!(shape.len() == 2, "shape {shape:?} is not that of a matrix");
    graph.compute(shape, equal(Expr::index(Index::axis(1) - Index::axis(0)), Expr::constant(offset)).cast(ty))
}

/// Zeroes what lies below (or else above) the diagonal that is `offset` columns right of the main one.
pub fn triangle(graph: &mut Graph, x: &Tensor, offset: Option<&Tensor>, upper: bool) -> Result<Tensor> {
    ensure!(x.rank() >= 2, "shape {:?} holds no matrices", x.shape);
    let offset =
        offset.map_or(Ok(Expr::constant(0)), |offset| graph.load_only(offset, "the diagonal"))?.cast(Type::I64);
    let diagonal = Expr::index(Index::axis(x.rank() - 1) - Index::axis(x.rank() - 2));
    let kept = Expr::apply(Op::Le, if upper { [offset, diagonal] } else { [diagonal, offset] });
    graph.compute(&x.shape, choose(kept, graph.load_each(x), Expr::constant(Scalar::zero(x.ty))))
}

/// The matrices are the last two axes of `x`, and their diagonals the last axis of `values`.
pub fn set_diagonal(graph: &mut Graph, x: &Tensor, values: &Tensor) -> Result<Tensor> {
    common_type([x, values])?;
    let (rows, axes) = (x.axis(-2)?, map::identity(x.rank()));
    let shape = [&x.shape[..rows], &[x.shape[rows].lesser(&x.shape[rows + 1])]].concat();
    graph.require_shape(values, "the diagonal", &shape, "the diagonal does not fit the matrices")?;
    let value = graph.load(values, [&axes[..rows], &[axes[rows].lesser(&shape[rows] - 1)]].concat());
    let on = equal(Expr::index(Index::axis(rows)), Expr::index(Index::axis(rows + 1)));
    graph.compute(&x.shape, choose(on, value, graph.load(x, axes)))
}
