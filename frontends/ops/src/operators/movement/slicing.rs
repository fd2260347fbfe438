//! Takes parts of tensors, and joins them.

use std::borrow::Borrow;

use coco::index::map;
use coco::{Dim, Index, Result};

use crate::elementwise::common_type;
use crate::graph::subscript::{fetch, replacing};
use crate::graph::symbolic::Element;
use crate::graph::{Graph, Part, Tensor};
use crate::indexing::{position, wrapped};
use crate::limits::{SIZE_LIMIT, check_extents, footprint};
use crate::shape::{differs, unsqueeze};

/// `count` positions along an axis.
#[derive(Clone, Debug)]
pub struct Slice {
    pub start: Index,
    pub count: Index,
    pub step: i64,
}

impl Slice {
    pub fn whole(extent: &Index) -> Slice {
        Slice { start: Index::ZERO, count: extent.clone(), step: 1 }
    }

    /// As Python's `start:end:step`: negative ends count from the back, and both are clamped. `None` is the far end.
    pub fn between(extent: &Index, start: Option<&Index>, end: Option<&Index>, step: i64) -> Result<Slice> {
        ensure!(step != 0, "a step is 0");
        let step = step.clamp(-SIZE_LIMIT, SIZE_LIMIT);
        let (low, high) = if step > 0 { (Index::ZERO, extent.clone()) } else { ((-1).into(), extent - 1) };
        // Exporters write the largest integer of some type for "to the end".
        let far = if extent.fixed().is_some() { SIZE_LIMIT } else { Dim::LIMIT };
        let clamp = |place: &Index| match place.fixed() {
            Some(number) if number >= far => high.clone(),
            Some(number) if number <= -far => low.clone(),
            _ => from_back(place, extent).greater(&low).lesser(&high),
        };
        let (first, last) = if step > 0 { (&low, &high) } else { (&high, &low) };
        let (start, end) = (start.map_or(first.clone(), clamp), end.map_or(last.clone(), clamp));
        Ok(Slice { count: ((end - &start) * step.signum()).div_ceil(step.abs()).greater(0), start, step })
    }

    /// As [`Slice::between`], by ONNX Runtime's rules for going backwards: a start before the axis still takes its
    /// first element, and the greatest integer of 32 or 64 bits is the far end.
    pub fn onnx(extent: &Index, start: &Index, end: &Index, step: i64) -> Result<Slice> {
        if step > 0 {
            return Slice::between(extent, Some(start), Some(end), step);
        }
        let early = start.fixed().is_none_or(|start| start < 0);
        let start = if early { start.greater(-SIZE_LIMIT).greater(-extent.clone()) } else { start.clone() };
        let end = match end.fixed() {
            Some(Dim::LIMIT | i64::MAX) => None,
            Some(_) => Some(end.clone()),
            // A position from data has been clamped to the limit on sizes.
            None => {
                let own = differs(end, Dim::LIMIT).lesser(differs(end, SIZE_LIMIT));
                Some(own * (end + extent + 1) - extent - 1)
            }
        };
        Slice::between(extent, Some(&start), end.as_ref(), step)
    }

    /// One position, which may count from the back.
    pub fn at(extent: &Index, position: &Index) -> Slice {
        Slice { start: from_back(position, extent), count: Index::ONE, step: 1 }
    }
}

fn from_back(position: &Index, extent: &Index) -> Index {
    position - position.lesser(0).greater(-1) * extent
}

/// One slice for each axis. Each must come from [`Slice::whole`], [`Slice::between`] or [`check`].
pub fn slice(graph: &mut Graph, x: &Tensor, slices: &[Slice]) -> Result<Tensor> {
    ensure!(slices.len() == x.rank(), "a slice of {} axes does not suit shape {:?}", slices.len(), x.shape);
    let from = slices.iter().enumerate().map(|(axis, each)| Index::axis(axis) * each.step + &each.start);
    graph.view(x, &slices.iter().map(|each| each.count.clone()).collect::<Vec<_>>(), from.collect())
}

/// Slices one axis, and keeps the others whole.
pub fn along(graph: &mut Graph, x: &Tensor, axis: usize, part: Slice) -> Result<Tensor> {
    let mut slices: Vec<Slice> = x.shape.iter().map(Slice::whole).collect();
    slices[axis] = part;
    slice(graph, x, &slices)
}

/// The first `count` positions of an axis, which must have that many.
pub fn prefix(graph: &mut Graph, x: &Tensor, axis: usize, count: &Index) -> Result<Tensor> {
    check(graph, Slice::whole(count), &x.shape[axis]).and_then(|part| along(graph, x, axis, part))
}

pub fn reverse(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut slices: Vec<Slice> = x.shape.iter().map(Slice::whole).collect();
    for &axis in axes {
        slices[axis] = Slice::between(&x.shape[axis], None, None, -1)?;
    }
    slice(graph, x, &slices)
}

/// Requires a slice of step 1 to lie within the extent.
pub fn check(graph: &mut Graph, part: Slice, extent: &Index) -> Result<Slice> {
    let fault = "a position lies outside its axis";
    graph.require_order(&Index::ZERO, &part.start.lesser(&part.count), fault)?;
    graph.require_order(&(&part.start + &part.count), extent, fault)?;
    Ok(part)
}

/// Cuts the axis into pieces of these sizes.
pub fn split(graph: &mut Graph, x: &Tensor, axis: usize, sizes: &[Index]) -> Result<Vec<Tensor>> {
    let total = sizes.iter().fold(Index::ZERO, |total, size| total + size);
    graph.require_equal(&total, &x.shape[axis], "the pieces do not add up to the axis")?;
    let mut start = Index::ZERO;
    let piece = |size: &Index| {
        let end = &start + size;
        along(graph, x, axis, Slice { start: std::mem::replace(&mut start, end), count: size.clone(), step: 1 })
    };
    sizes.iter().map(piece).collect()
}

pub fn concat(graph: &mut Graph, operands: &[&Tensor], axis: i64) -> Result<Tensor> {
    let ty = common_type(operands.iter().copied())?;
    let (axis, mut shape) = (operands[0].axis(axis)?, operands[0].shape.clone());
    for operand in operands {
        operand.expect_rank(shape.len(), "an operand")?;
        for (_, (kept, extent)) in shape.iter_mut().zip(&operand.shape).enumerate().filter(|(n, _)| *n != axis) {
            graph.require_equal(kept, extent, "the operands differ along another axis than they are joined on")?;
            if extent.size() < kept.size() {
                *kept = extent.clone();
            }
        }
    }
    let (mut start, mut parts) = (Index::ZERO, Vec::new());
    for operand in operands {
        let mut part = Part::whole(operand, map::identity(shape.len()));
        part.shape = shape.clone();
        (part.shape[axis], part.into[axis]) = (operand.shape[axis].clone(), Index::axis(axis) + &start);
        start = start + &operand.shape[axis];
        check_extents(std::slice::from_ref(&start))?;
        graph.budget.spend(footprint(part.shape.iter().chain(&part.from).chain(&part.into)))?;
        parts.push(part);
    }
    shape[axis] = start;
    graph.assemble(ty, &shape, parts)
}

/// Joins tensors of one shape along a new axis.
pub fn stack(graph: &mut Graph, operands: &[impl Borrow<Tensor>], axis: i64) -> Result<Tensor> {
    let rows: Vec<Tensor> = operands.iter().map(|x| unsqueeze(graph, x.borrow(), &[axis])).collect::<Result<_>>()?;
    concat(graph, &rows.iter().collect::<Vec<_>>(), axis)
}

/// What lies at one position of the axis, without that axis. The position must lie within it.
pub fn pick(graph: &mut Graph, x: &Tensor, axis: usize, position: Index) -> Result<Tensor> {
    let (mut shape, mut from) = (x.shape.clone(), map::identity(x.rank() - 1));
    shape.remove(axis);
    from.insert(axis, position);
    graph.view(x, &shape, from)
}

pub fn tile(graph: &mut Graph, x: &Tensor, repeats: &[Index]) -> Result<Tensor> {
    ensure!(repeats.len() == x.rank(), "{} repeats do not suit shape {:?}", repeats.len(), x.shape);
    let shape: Vec<Index> = x.shape.iter().zip(repeats).map(|(extent, times)| extent * times).collect();
    graph.view(x, &shape, x.shape.iter().enumerate().map(|(axis, extent)| Index::axis(axis) % extent).collect())
}

/// Repeats each element along the axis, and cuts the last run short at `extent`, which must not lie past it.
pub fn repeat_each(graph: &mut Graph, x: &Tensor, axis: usize, times: i64, extent: &Index) -> Result<Tensor> {
    let (mut shape, mut from) = (x.shape.clone(), map::identity(x.rank()));
    (shape[axis], from[axis]) = (extent.clone(), Index::axis(axis) / times);
    graph.view(x, &shape, from)
}

/// Replaces the axis by those of `positions`, but for the first `shared`, which the two tensors have in common.
/// With `wrap`, negative positions count from the back.
pub fn gather(
    graph: &mut Graph,
    x: &Tensor,
    axis: usize,
    positions: &Tensor,
    shared: usize,
    wrap: bool,
) -> Result<Tensor> {
    ensure!(positions.ty.is_integer(), "the indices have {} elements", positions.ty);
    ensure!(shared <= axis.min(positions.rank()), "{shared} batch axes do not suit the operands");
    graph.require_extents(&positions.shape[..shared], &x.shape, "the operands differ along a batch axis")?;
    let (extent, end) = (&x.shape[axis], axis + positions.rank() - shared);
    let shape = [&x.shape[..axis], &positions.shape[shared..], &x.shape[axis + 1..]].concat();
    let axes = map::identity(shape.len());
    let from = |position: Index| [&axes[..axis], &[position], &axes[end..]].concat();

    let only = positions.elements().is(1).then(|| graph.element(positions.object, 0)).flatten();
    if let Some(position) = only.as_ref().and_then(Element::index) {
        let start = if wrap { from_back(&position, extent) } else { position };
        let part = check(graph, Slice { start, count: Index::ONE, step: 1 }, extent)?;
        return graph.view(x, &shape, from(part.start));
    }
    let position = position(graph, positions, [&axes[..shared], &axes[axis..end]].concat())?;
    graph.compute(&shape, fetch(x, replacing(from(Index::ZERO), axis, wrapped(position, extent, wrap))))
}
