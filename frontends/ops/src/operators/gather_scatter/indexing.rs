//! Reads elements at positions that other tensors hold.

use coco::index::map;
use coco::{Expr, Index, Result, Type};

use crate::elementwise::common_type;
use crate::graph::expr::{by_sign, choose, either, equal, int64, less};
use crate::graph::subscript::{Subscript, at, fetch, replacing};
use crate::graph::{Graph, Tensor};

/// An element of an integer tensor as an `I64`.
pub(crate) fn position(graph: &Graph, positions: &Tensor, at: Vec<Index>) -> Result<Expr> {
    ensure!(positions.ty.is_integer(), "the indices have {} elements", positions.ty);
    Ok(graph.load(positions, at).cast(Type::I64))
}

/// With `wrap`, a negative position counts from the back.
pub(crate) fn wrapped(position: Expr, extent: &Index, wrap: bool) -> Expr {
    if wrap { by_sign(&position, position.clone() + int64(extent), position.clone()) } else { position }
}

/// The result has the shape of `positions`, each of which replaces one coordinate of its own place.
pub fn gather_elements(graph: &mut Graph, x: &Tensor, axis: usize, positions: &Tensor, wrap: bool) -> Result<Tensor> {
    positions.expect_rank(x.rank(), "the tensor of indices")?;
    for other in (0..x.rank()).filter(|other| *other != axis) {
        graph.require_order(&positions.shape[other], &x.shape[other], "the indices are larger than the data")?;
    }
    ensure!(!x.shape[axis].is(0) || positions.elements().is(0), "it gathers from an empty axis");
    let found = wrapped(position(graph, positions, map::identity(x.rank()))?, &x.shape[axis], wrap);
    graph.compute(&positions.shape, fetch(x, replacing(map::identity(x.rank()), axis, found)))
}

/// Each row of `positions` holds coordinates for the axes after the first `shared`, which the two have in common.
pub fn gather_nd(graph: &mut Graph, x: &Tensor, positions: &Tensor, shared: usize, wrap: bool) -> Result<Tensor> {
    ensure!(shared < positions.rank(), "{shared} batch axes do not suit indices of shape {:?}", positions.shape);
    let rows = positions.rank() - 1;
    let depth = crate::fixed(&positions.shape[rows], "the length of an index")? as usize;
    ensure!(shared + depth <= x.rank(), "indices of length {depth} do not suit shape {:?}", x.shape);
    graph.require_extents(&positions.shape[..shared], &x.shape, "the operands differ along a batch axis")?;
    let shape = [&positions.shape[..rows], &x.shape[shared + depth..]].concat();
    let axes = map::identity(shape.len());
    let mut subscripts: Vec<Subscript> =
        [&axes[..shared], &axes[rows..]].concat().into_iter().map(Into::into).collect();
    for (n, extent) in x.shape[shared..][..depth].iter().enumerate() {
        ensure!(!extent.is(0) || positions.elements().is(0), "it gathers from an empty axis");
        let at = [&axes[..rows], &[(n as i64).into()]].concat();
        subscripts.insert(shared + n, wrapped(position(graph, positions, at)?, extent, wrap).into());
    }
    graph.compute(&shape, fetch(x, subscripts))
}

/// Inserts an axis of extent `depth`, numbered as in the result, which holds `on` at each position and `off` elsewhere.
/// With `wrap`, negative positions count from the back. Others that lie outside the axis leave it all `off`.
pub fn one_hot(
    graph: &mut Graph,
    positions: &Tensor,
    depth: &Index,
    axis: i64,
    [off, on]: [&Tensor; 2],
    wrap: bool,
) -> Result<Tensor> {
    common_type([off, on])?;
    let axis = crate::graph::axis_of(axis, positions.rank() + 1)?;
    let (mut shape, mut at) = (positions.shape.clone(), map::identity(positions.rank() + 1));
    shape.insert(axis, depth.clone());
    let place = Expr::index(at.remove(axis));
    let hot = equal(wrapped(graph.load(positions, at).cast(Type::I64), depth, wrap), place);
    graph.compute(&shape, choose(hot, graph.load_only(on, "the value")?, graph.load_only(off, "the value")?))
}

/// Reverses the start of the `time` axis, as far as `lengths` says for each position of the `batch` axis.
pub fn reverse_sequence(graph: &mut Graph, x: &Tensor, lengths: &Tensor, batch: usize, time: usize) -> Result<Tensor> {
    ensure!(batch != time, "the batch axis is the time axis");
    graph.require_shape(
        lengths,
        "the list of lengths",
        &[&x.shape[batch]],
        "there is not one length for each sequence",
    )?;
    let (length, step) = (position(graph, lengths, vec![Index::axis(batch)])?, Expr::index(Index::axis(time)));
    // A negative length also leads outside the axis, and so is reported.
    let inside = either(less(&step, &length), less(&length, Expr::constant(0)));
    let value = choose(inside, length - Expr::constant(1) - step.clone(), step);
    graph.compute(&x.shape, fetch(x, replacing(map::identity(x.rank()), time, value)))
}

/// The counts as they are. One that is negative or above `most` fails the run.
pub fn at_most(graph: &mut Graph, counts: &Tensor, most: &Index) -> Result<Tensor> {
    let all = graph.compute(&[most + 1], int64(Index::axis(0)))?;
    graph.compute(&counts.shape, at!(all, position(graph, counts, map::identity(counts.rank()))?))
}
