//! Sums and means of quantised elements, over whole axes or under a window.

use coco::{Expr, Index, Op, Result, Type};

use super::convert::centre;
use super::fixed_point::{Multiplier, clamp, divided_by, high, leading_zeros, right, whole};
use super::{Coded, Grid, element, times};
use crate::elementwise::{by_sign, cast, max, min};
use crate::graph::{Graph, Tensor};
use crate::pooling::{self, Pool};
use crate::quantised::Numerics;
use crate::reduction::{Reduction, average, reduce};
use crate::window::{Channels, Window};

/// Averages the stored integers, so the result's grid only clamps.
pub fn pool(graph: &mut Graph, x: &Tensor, windows: &[Window], grid: Grid) -> Result<Tensor> {
    let (numerics, wide) = (graph.numerics, cast(graph, x, Type::I32)?);
    pooling::pool_then(graph, &wide, Channels::Last, windows, Pool::Average, |sum, count| match numerics {
        Numerics::Standard => Grid { zero: 0, ..grid }.nearest(average(sum.cast(Type::F32), count)),
        Numerics::Exact => {
            let count = Expr::index(count).cast(Type::I32);
            let half = right(count.clone(), 1);
            clamp((sum.clone() + by_sign(&sum, -half.clone(), half)) / count, grid.limits).cast(grid.ty)
        }
    })
}

/// The sum over the axes, or the mean.
pub fn total(graph: &mut Graph, x: Coded, (axes, keep): (&[usize], bool), mean: bool, grid: Grid) -> Result<Tensor> {
    let steps = centre(graph, x.tensor, x.grid.zero, Type::I32)?;
    let sums = reduce(graph, &steps, Reduction::Fold(Op::Add), axes, keep)?;
    let reduced = (0..steps.rank()).filter(|axis| axes.contains(axis)).map(|axis| &steps.shape[axis]);
    let (sum, count) = (element(graph, &sums), Index::product(reduced).greater(1));
    let factor = f64::from(x.grid.scale) / f64::from(grid.scale);
    let value = match (graph.numerics, count.fixed()) {
        _ if !mean => grid.scaled(graph.numerics, sum, factor),
        (Numerics::Standard, Some(count)) => grid.nearest(times(sum, factor / count as f64)),
        (Numerics::Standard, None) => grid.nearest(average(times(sum, factor), count)),
        (Numerics::Exact, _) => grid.store(over(sum, Multiplier::of(factor), Expr::index(count))),
    };
    graph.compute(&sums.shape, value)
}

/// Divides the multiplier by the count before it is applied, with as many bits as the count has moved to its exponent.
fn over(sum: Expr, multiplier: Multiplier, count: Expr) -> Expr {
    let bits = whole(&sum, 31) - leading_zeros(count.clone().cast(Type::I32));
    let bits = min(bits, whole(&sum, 31 + multiplier.exponent));
    let fraction = Expr::apply(Op::Shl, [whole(&count, multiplier.fraction), bits.clone().cast(Type::I64)]) / count;
    let (exponent, zero) = (whole(&sum, multiplier.exponent) - bits, whole(&sum, 0));
    let grown = Expr::apply(Op::Shl, [sum, max(exponent.clone(), zero)]);
    divided_by(high(grown, fraction.cast(Type::I32)), -exponent)
}
