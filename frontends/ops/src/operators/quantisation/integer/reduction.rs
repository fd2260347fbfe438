//! Sums, means, products and lengths of quantised elements, over whole axes or under a window.

use coco::{Accumulator, Expr, Index, Op, Result, Type};

use super::convert::centre;
use super::fixed_point::{Multiplier, clamp, leading_zeros, literal, multiplied, plus, shl, shr};
use super::transcendental::inverse_root;
use super::{Grid, Quantised, times};
use crate::elementwise::{cast, combine};
use crate::graph::expr::{by_sign, choose, equal, min};
use crate::graph::{Graph, Numerics, Tensor, fixed};
use crate::pooling::{Pool, Pooling};
use crate::reduction::{Reduction, average, partition, reduce};
use crate::window::{Channels, Window};

/// Averages the stored integers, so the result's grid only clamps.
pub fn pool(graph: &mut Graph, x: &Tensor, windows: &[Window], grid: Grid) -> Result<Tensor> {
    let (numerics, wide) = (graph.numerics, cast(graph, x, Type::I32)?);
    Pooling { channels: Channels::Last, windows, kind: Pool::Average }.reduce(graph, &wide, |sum, count| match numerics
    {
        Numerics::Standard => Grid { zero: 0, ..grid }.nearest(average(sum.cast(Type::F32), count)),
        Numerics::Exact => {
            let count = Expr::index(count).cast(Type::I32);
            let half = shr(count.clone(), 1);
            clamp((sum.clone() + by_sign(&sum, -half.clone(), half)) / count, grid.limits).cast(grid.ty)
        }
    })
}

/// The sum over the axes, or the mean.
pub fn total(
    graph: &mut Graph,
    x: Quantised,
    (axes, keep): (&[usize], bool),
    mean: bool,
    grid: Grid,
) -> Result<Tensor> {
    let steps = centre(graph, x.tensor, x.grid.zero, Type::I32)?;
    let sums = reduce(graph, &steps, Reduction::Fold(Op::Add), axes, keep)?;
    let reduced = (0..steps.rank()).filter(|axis| axes.contains(axis)).map(|axis| &steps.shape[axis]);
    let (sum, count) = (graph.load_each(&sums), Index::product(reduced).greater(1));
    let factor = x.grid.ratio(grid);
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
    let bits = literal(&sum, 31) - leading_zeros(count.clone().cast(Type::I32));
    let bits = min(bits, literal(&sum, 31 + multiplier.exponent));
    let fraction = Expr::apply(Op::Shl, [literal(&count, multiplier.fraction), bits.clone().cast(Type::I64)]) / count;
    multiplied(sum.clone(), fraction.cast(Type::I32), literal(&sum, multiplier.exponent) - bits)
}

/// The product over the axes. Each factor in turn brings its share of the result's scale, so the order counts.
pub fn product(graph: &mut Graph, x: Quantised, (axes, keep): (&[usize], bool), grid: Grid) -> Result<Tensor> {
    let (shape, reduction, at) = partition(x.tensor, (axes, keep));
    let count = fixed(&Index::product(&reduction), "the number of factors")?;
    ensure!(count > 0, "there are no factors");
    let multiplier = Multiplier::of(f64::from(x.grid.scale) / libm::pow(grid.scale.into(), 1.0 / count as f64));
    let (steps, total) = (x.grid.steps(graph.load(x.tensor, at)), Expr::acc(0, Type::I32));
    let finish = |total: Expr| grid.store(multiplier.apply_wide(total.cast(Type::I64)));
    if reduction.is_empty() {
        return graph.compute(&shape, finish(steps));
    }
    let position = (0..reduction.len()).fold(Index::ZERO, |sum, axis| sum + Index::axis(shape.len() + axis));
    let next = multiplier.apply_wide(total.clone().cast(Type::I64) * steps.clone().cast(Type::I64));
    let update = choose(equal(Expr::index(position), Expr::constant(0)), steps, next);
    graph.evaluate(&shape, reduction, vec![Accumulator { init: literal(&total, 0), update }], finish(total))
}

/// Divides each row by its length. The results span their type from -1 to 1.
pub fn l2_normalise(graph: &mut Graph, x: Quantised) -> Result<Tensor> {
    let steps = centre(graph, x.tensor, x.grid.zero, Type::I32)?;
    let squares = reduce(graph, &steps, Reduction::SumOfSquares, &[steps.axis(-1)?], true)?;
    let (fraction, exponent) = inverse_root(graph.load_each(&squares));
    let (fractions, exponents) = (graph.compute(&squares.shape, fraction)?, graph.compute(&squares.shape, exponent)?);
    let (ty, bits) = (x.grid.ty, x.grid.ty.bits() as i32 - 1);
    let (grid, early) =
        if ty.is_unsigned() { (Grid::new(ty, 1.0, 1 << bits), bits) } else { (Grid::new(ty, 1.0, 0), 0) };
    combine(graph, &[&steps, &fractions, &exponents], |own| {
        grid.store(multiplied(shl(own[0].clone(), early), own[1].clone(), plus(own[2].clone(), (bits - early).into())))
    })
}
