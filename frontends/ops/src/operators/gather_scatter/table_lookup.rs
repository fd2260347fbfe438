//! Finds values in tables: the bucket of a number, the row of a key, and bags of embeddings.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::{self, check_type, common_type};
use crate::graph::expr::{apply, at_most, choose, equal, int64, less, max, number};
use crate::graph::subscript::{Subscript, at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::scatter::{Combine, Scatter};
use crate::{broadcast, shape, slicing, sorting};

/// A longer table is searched by bisection. A shorter one is quicker to go through, in vectors.
const SHORT: i64 = 256;

/// For each element, how many of the boundaries it is not below. Those ascend along their last axis, and their other
/// axes are the first of `x`.
pub fn bucketize(graph: &mut Graph, x: &Tensor, boundaries: &Tensor, ty: Type) -> Result<Tensor> {
    check_type(common_type([x, boundaries])?, Op::Add)?;
    let last = boundaries.axis(-1)?;
    ensure!(x.shape.starts_with(&boundaries.shape[..last]), "the boundaries do not suit shape {:?}", x.shape);
    let (n, x_here) = (&boundaries.shape[last], graph.read_each(x));
    let passed = |boundary: Expr| apply(Op::Not, less(&x_here, boundary.cast(x_here.ty())));
    if graph.ranges.bounds(n).1 > SHORT {
        let boundary = |position| fetch(boundaries, replacing(map::identity(last + 1), last, position));
        let counts = sorting::search(graph, &x.shape, n, |position| passed(boundary(position)))?;
        return elementwise::cast(graph, &counts, ty);
    }
    let boundary = graph.load(boundaries, [map::identity(last), vec![Index::axis(x.rank())]].concat());
    graph.reduce(&x.shape, vec![n.clone()], Op::Add, passed(boundary).cast(ty), |count| count)
}

/// The row of `values` for each wanted key, or zeros, and whether there is one. The keys ascend.
pub fn find(graph: &mut Graph, wanted: &Tensor, keys: &Tensor, values: &Tensor) -> Result<[Tensor; 2]> {
    common_type([wanted.expect_rank(1, "the list of lookups")?, keys.expect_rank(1, "the list of keys")?])?;
    graph.require_equal(&values.shape[values.axis(0)?], &keys.shape[0], "there is not one row for each key")?;
    let (own, key) = (graph.read_each(wanted), |row: Expr| at!(keys, row).cast(keys.ty.computed()));
    let rows = if keys.shape[0].fixed().is_some_and(|n| n > SHORT) {
        let counts = sorting::search(graph, &wanted.shape, &keys.shape[0], |row| at_most(key(row), &own))?;
        let row = max(graph.load_each(&counts) - int64(1), int64(0));
        graph.compute(&wanted.shape, choose(equal(&own, key(row.clone())), row, int64(-1)))?
    } else {
        let term = choose(equal(&own, graph.read(keys, vec![Index::axis(1)])), int64(Index::axis(1)), int64(-1));
        graph.reduce(&wanted.shape, keys.shape.clone(), Op::Max, term, |row| row)?
    };
    let row = graph.load(&rows, vec![Index::axis(0)]);
    let (hit, rest) = (less(int64(-1), &row), (1..values.rank()).map(|axis| Subscript::from(Index::axis(axis))));
    let value = fetch(values, [max(row, int64(0)).into()].into_iter().chain(rest));
    let value = choose(hit.clone(), value, Expr::constant(Scalar::zero(values.ty)));
    Ok([graph.compute(&[&wanted.shape, &values.shape[1..]].concat(), value)?, graph.compute(&wanted.shape, hit)?])
}

/// What a weighted sum of rows is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divisor {
    One,
    /// The sum of the weights.
    Total,
    /// The root of the sum of their squares.
    Length,
}

/// Adds each row, times its weight, to one of a grid of bags. A row of `places` starts with the bag's coordinates.
pub fn embedding_bag(
    graph: &mut Graph,
    rows: &Tensor,
    weights: &Tensor,
    places: &Tensor,
    grid: &[Index],
    divisor: Divisor,
) -> Result<Tensor> {
    let (count, inner) = (&places.expect_rank(2, "the table of indices")?.shape[0], &rows.shape[rows.axis(0)? + 1..]);
    let places = slicing::prefix(graph, places, 1, &(grid.len() as i64).into())?;
    let weights = shape::reshape(graph, weights, &[vec![count.clone()], vec![Index::ONE; inner.len()]].concat())?;
    let total = |graph: &mut Graph, terms: &Tensor| {
        let zeros = graph.filled(&[grid, &terms.shape[1..]].concat(), Scalar::zero(terms.ty))?;
        Scatter::new(&zeros, terms, Combine::With(Op::Add)).slices(graph, &places, false)
    };
    let terms = elementwise::binary(graph, Op::Mul, rows, &weights)?;
    let sums = total(graph, &terms)?;
    let terms = match divisor {
        Divisor::One => return Ok(sums),
        Divisor::Total => weights.clone(),
        Divisor::Length => elementwise::square(graph, &weights)?,
    };
    let one = graph.scalar(weights.ty, 1.0)?;
    let ones = broadcast::to(graph, &one, &weights.shape)?;
    let (by, members) = (total(graph, &terms)?, total(graph, &ones)?);
    elementwise::map(graph, Op::Sqrt, [&sums, &by, &members], |[sum, by, members]| {
        let by = if divisor == Divisor::Length { apply(Op::Sqrt, by) } else { by };
        choose(equal(members, number(&sum, 0)), sum.clone(), sum / by)
    })
}
