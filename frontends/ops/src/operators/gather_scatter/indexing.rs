//! Reads elements at positions that other tensors hold.

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::common_type;
use crate::graph::expr::{by_sign, choose, equal, less};
use crate::graph::{Graph, Tensor};

/// An element of an integer tensor as an `I64`.
pub(crate) fn position(graph: &Graph, positions: &Tensor, at: Vec<Index>) -> Result<Expr> {
    ensure!(positions.ty.is_integer(), "the indices have {} elements", positions.ty);
    Ok(graph.load(positions, at).cast(Type::I64))
}

/// With `wrap`, a negative position counts from the back.
pub(crate) fn lookup(position: Expr, extent: &Index, wrap: bool) -> Lookup {
    let wrapped = position.clone() + Expr::index(extent.clone());
    Lookup {
        value: if wrap { by_sign(&position, wrapped, position.clone()) } else { position },
        extent: extent.clone(),
    }
}

/// The result has the shape of `positions`, each of which replaces one coordinate of its own place.
pub fn gather_elements(graph: &mut Graph, x: &Tensor, axis: usize, positions: &Tensor, wrap: bool) -> Result<Tensor> {
    positions.expect_rank(x.rank(), "the tensor of indices")?;
    for other in (0..x.rank()).filter(|other| *other != axis) {
        graph.require_order(&positions.shape[other], &x.shape[other], "the indices are larger than the data")?;
    }
    ensure!(!x.shape[axis].is(0) || positions.elements().is(0), "it gathers from an empty axis");
    let mut at = map::identity(x.rank());
    let lookup = lookup(position(graph, positions, at.clone())?, &x.shape[axis], wrap);
    at[axis] = Var::Lookup(0).into();
    graph.compute(&positions.shape, x.look_up(at, vec![lookup]))
}

/// Each row of `positions` holds coordinates for the axes after the first `shared`, which the two have in common.
pub fn gather_nd(graph: &mut Graph, x: &Tensor, positions: &Tensor, shared: usize, wrap: bool) -> Result<Tensor> {
    ensure!(shared < positions.rank(), "{shared} batch axes do not suit indices of shape {:?}", positions.shape);
    let rows = positions.rank() - 1;
    let depth = crate::fixed(&positions.shape[rows], "the length of an index")? as usize;
    ensure!(shared + depth <= x.rank(), "indices of length {depth} do not suit shape {:?}", x.shape);
    for (own, extent) in positions.shape.iter().zip(&x.shape).take(shared) {
        graph.require_equal(own, extent, "the operands differ along a batch axis")?;
    }
    let shape = [&positions.shape[..rows], &x.shape[shared + depth..]].concat();
    let (axes, mut lookups) = (map::identity(shape.len()), Vec::new());
    for (n, extent) in x.shape[shared..][..depth].iter().enumerate() {
        ensure!(!extent.is(0) || positions.elements().is(0), "it gathers from an empty axis");
        let at = [&axes[..rows], &[(n as i64).into()]].concat();
        lookups.push(lookup(position(graph, positions, at)?, extent, wrap));
    }
    let found: Vec<Index> = (0..depth).map(|n| Var::Lookup(n).into()).collect();
    graph.compute(&shape, x.look_up([&axes[..shared], &found, &axes[rows..]].concat(), lookups))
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
    let hot = equal(lookup(graph.load(positions, at).cast(Type::I64), depth, wrap).value, place);
    graph.compute(&shape, choose(hot, only(graph, on, "the value")?, only(graph, off, "the value")?))
}

/// The element of a tensor that has just one, in its stored type.
pub(crate) fn only(graph: &Graph, x: &Tensor, what: &str) -> Result<Expr> {
    ensure!(x.elements().is(1), "{what} must be one number, but has shape {:?}", x.shape);
    Ok(graph.load(x, vec![Index::ZERO; x.rank()]))
}

/// Reverses the start of the `time` axis, as far as `lengths` says for each position of the `batch` axis.
pub fn reverse_sequence(graph: &mut Graph, x: &Tensor, lengths: &Tensor, batch: usize, time: usize) -> Result<Tensor> {
    ensure!(batch != time, "the batch axis is the time axis");
    let count = &lengths.expect_rank(1, "the list of lengths")?.shape[0];
    graph.require_equal(count, &x.shape[batch], "there is not one length for each sequence")?;
    let (length, step) = (position(graph, lengths, vec![Index::axis(batch)])?, Expr::index(Index::axis(time)));
    // A negative length also leads outside the axis, and so is reported.
    let inside = Expr::apply(Op::Or, [less(&step, &length), less(&length, Expr::constant(0))]);
    let value = choose(inside, length - Expr::constant(1) - step.clone(), step);
    let mut at = map::identity(x.rank());
    at[time] = Var::Lookup(0).into();
    graph.compute(&x.shape, x.look_up(at, vec![Lookup { value, extent: x.shape[time].clone() }]))
}
