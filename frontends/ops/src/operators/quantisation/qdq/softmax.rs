//! A softmax of 8-bit integers that gives the same bits on every target.

use coco::{Expr, Op, Result, Scalar, Type};

use super::sum::floats;
use super::uniform;
use crate::elementwise::{binary, cast};
use crate::graph::quantisation::Term;
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};
use crate::{broadcast, slicing};

/// The greatest power. It leaves the powers more digits than an `f32` has, and their sum room for any row.
const UNIT: f64 = (1 << 30) as f64;

/// The powers come from a table and are summed as integers, if `x` is made from 8 bits with one scale.
pub fn softmax(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<Option<Tensor>> {
    let Some(stored) = uniform(graph, x).filter(|stored| stored.integers.ty.bits() == 8) else { return Ok(None) };
    let scale = stored.params.uniform(graph).map_or(1.0, |(scale, _)| scale);
    let power = |steps: i32| Scalar::from_f64(Type::I64, ((-scale * f64::from(steps)).exp() * UNIT).round());
    let table = graph.list(Type::I64, &[256], (0..256).map(power))?;
    let integers = cast(graph, &stored.integers, Type::I32)?;
    let greatest = reduce(graph, &integers, Reduction::Fold(Op::Max), axes, true)?;
    let distances = binary(graph, Op::Sub, &greatest, &integers)?;
    let powers = slicing::gather(graph, &table, 0, &distances, 0, false)?;
    let totals = reduce(graph, &powers, Reduction::Fold(Op::Add), axes, true)?;
    let at = broadcast::coordinates(graph, &totals.shape, &x.shape)?;
    let factor = Expr::number(Type::F64, 1.0) / graph.load(&totals, at).cast(Type::F64);
    floats(graph, &x.shape, vec![Term { factor, ..Term::plain(graph, &powers) }], x.ty).map(Some)
}
