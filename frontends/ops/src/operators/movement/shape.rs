//! Operators that keep every element and change only its coordinates, and those that read a shape.

use coco::index::map;
use coco::{Index, Result, Type};

use crate::broadcast::never_one;
use crate::graph::constraints::dims_of;
use crate::graph::symbolic::Element;
use crate::graph::{Graph, Tensor, axes_of};
use crate::limits::check_extents;

fn integers(graph: &mut Graph, ty: Type, shape: &[Index], values: &[Index]) -> Result<Tensor> {
    ensure!(matches!(ty, Type::I32 | Type::I64), "a shape cannot have {ty} elements");
    graph.known(ty, shape, values.iter().map(|value| Element::integer(ty, value.clone())).collect())
}

pub fn list(graph: &mut Graph, ty: Type, extents: &[Index]) -> Result<Tensor> {
    integers(graph, ty, &[(extents.len() as i64).into()], extents)
}

pub fn size(graph: &mut Graph, ty: Type, x: &Tensor) -> Result<Tensor> {
    integers(graph, ty, &[], &[x.elements()])
}

/// 1 where the index is another number than this, and otherwise 0.
pub(crate) fn differs(index: &Index, number: i64) -> Index {
    (index - number).greater(-index.clone() + number).lesser(1)
}

/// Whether the extent comes from data and may be negative, so that only the run tells if it is the -1 of a reshape.
pub(crate) fn is_signed(graph: &Graph, extent: &Index) -> bool {
    dims_of(extent).into_iter().any(|dim| graph.ranges.dims[dim].0 < 0) && !graph.ranges.nonnegative(extent)
}

/// One extent may be -1, and takes what the others leave.
pub fn reshape(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    check_extents(shape)?;
    let signed: Vec<usize> = (0..shape.len()).filter(|&axis| is_signed(graph, &shape[axis])).collect();
    let target = if signed.is_empty() { format!("{shape:?}") } else { "the given one".into() };
    let fault = format!("shape {:?} cannot become {target}", x.shape);
    let (mut shape, total) = (shape.to_vec(), x.elements());
    if let Some(axis) = shape.iter().position(|extent| extent.is(-1)) {
        shape[axis] = Index::ONE;
        let others = Index::product(&shape);
        ensure!(!others.is(0) && !shape.iter().any(|extent| extent.is(-1)), "{fault}");
        shape[axis] = graph.canonical(&total) / graph.canonical(&others);
    } else if !signed.is_empty() {
        let (mut marks, mut stated) = (vec![Index::ZERO; shape.len()], shape.clone());
        for &axis in &signed {
            graph.require_order(&(-1).into(), &shape[axis], &fault)?;
            stated[axis] = graph.define_extent(&shape[axis].greater(-shape[axis].clone()))?;
            marks[axis] = graph.define_extent(&-shape[axis].lesser(0))?;
        }
        graph.require_order(&marks.iter().fold(Index::ZERO, |sum, mark| sum + mark), &Index::ONE, &fault)?;
        let rest = &total / Index::product(&stated).greater(1);
        for &axis in &signed {
            shape[axis] = graph.define_extent(&(&stated[axis] + &marks[axis] * (&rest - 1)))?;
        }
    }
    let shape = graph.checked(x.ty, &shape)?;
    graph.require_equal(&total, &Index::product(&shape), &fault)?;
    let from = map::reshape(&shape, &x.shape, &graph.ranges);
    graph.view(x, &shape, from)
}

/// Removes the given axes, or else all those of extent 1.
pub fn squeeze(graph: &mut Graph, x: &Tensor, axes: Option<&[i64]>) -> Result<Tensor> {
    let Some(axes) = axes else { return squeeze_ones(graph, x, false) };
    let axes: Vec<usize> = axes.iter().map(|&axis| x.axis(axis)).collect::<Result<_>>()?;
    let (mut shape, mut from) = (Vec::new(), Vec::new());
    for (axis, extent) in x.shape.iter().enumerate() {
        if axes.contains(&axis) {
            graph.require_equal(extent, &Index::ONE, "an axis to remove does not have extent 1")?;
            from.push(Index::ZERO);
        } else {
            from.push(Index::axis(shape.len()));
            shape.push(extent.clone());
        }
    }
    graph.view(x, &shape, from)
}

/// Removes the axes of extent 1. How many of the open ones are is guessed, from none up, and a run with another number
/// fails. With `batched`, a first axis that is guessed to stay does so even where it is 1.
pub fn squeeze_ones(graph: &mut Graph, x: &Tensor, batched: bool) -> Result<Tensor> {
    let mut shape: Vec<Index> = x.shape.iter().filter(|extent| !extent.is(1)).cloned().collect();
    let open: Vec<usize> = (0..shape.len()).filter(|&axis| !never_one(graph, &shape[axis])).collect();
    let removed = open.iter().take_while(|_| graph.guesses.next()).count();
    let rank = shape.len() - removed;
    let fault = format!("its result is compiled with {rank} axes; fix the shapes with --shape to get another rank");
    if removed == open.len() {
        for &axis in open.iter().rev() {
            graph.require_equal(&shape.remove(axis), &Index::ONE, &fault)?;
        }
        return reshape(graph, x, &shape);
    }
    let counted = open.iter().filter(|&&axis| !(batched && removed == 0 && axis == 0));
    let ones = counted.fold(Index::ZERO, |ones, &axis| ones + 1 - differs(&shape[axis], 1));
    graph.require_equal(&ones, &(removed as i64).into(), &fault)?;
    // Only the run tells which axes go. Each time, those after the first 1 move up.
    for done in 0..removed {
        let (last, mut stays) = (open[open.len() - 1] - done, Index::ONE);
        for axis in open[0]..last {
            stays = stays.lesser(differs(&shape[axis], 1));
            shape[axis] = graph.define_extent(&(&stays * (&shape[axis] - &shape[axis + 1]) + &shape[axis + 1]))?;
        }
        shape.remove(last);
    }
    reshape(graph, x, &shape)
}

/// Adds axes of extent 1, numbered as in the result.
pub fn unsqueeze(graph: &mut Graph, x: &Tensor, axes: &[i64]) -> Result<Tensor> {
    let rank = x.rank() + axes.len();
    let axes = axes_of(axes, rank)?;
    let kept: Vec<usize> = (0..rank).filter(|axis| !axes.contains(axis)).collect();
    let mut shape = vec![Index::ONE; rank];
    kept.iter().zip(&x.shape).for_each(|(&axis, extent)| shape[axis] = extent.clone());
    graph.view(x, &shape, kept.into_iter().map(Index::axis).collect())
}

/// Axis `n` of the result is axis `order[n]` of the operand.
pub fn transpose(graph: &mut Graph, x: &Tensor, order: &[i64]) -> Result<Tensor> {
    ensure!(order.len() == x.rank(), "{order:?} is no order of {} axes", x.rank());
    let order = x.axes(order)?;
    let mut from = vec![Index::ZERO; x.rank()];
    order.iter().enumerate().for_each(|(axis, &source)| from[source] = Index::axis(axis));
    graph.view(x, &order.iter().map(|&source| x.shape[source].clone()).collect::<Vec<_>>(), from)
}

/// As NumPy's `moveaxis`.
pub fn move_axis(graph: &mut Graph, x: &Tensor, from: usize, to: usize) -> Result<Tensor> {
    let mut order: Vec<i64> = (0..x.rank() as i64).filter(|&axis| axis != from as i64).collect();
    order.insert(to, from as i64);
    transpose(graph, x, &order)
}
