//! Broadcasting: repeats axes of extent 1, as NumPy does.

use coco::{Index, Ranges, Result, Role};

use crate::graph::constraints::dims_of;
use crate::graph::{Graph, Tensor};
use crate::limits::footprint;

/// The shape that all of these broadcast to.
pub(crate) fn common_shape(graph: &mut Graph, shapes: &[&[Index]]) -> Vec<Index> {
    let mut common = vec![Index::ONE; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (kept, extent) in common.iter_mut().rev().zip(shape.iter().rev()) {
            *kept = match () {
                _ if extent.is(1) || graph.equal(kept, extent) || never_one(graph, kept) => continue,
                _ if kept.is(1) || never_one(graph, extent) => extent.clone(),
                _ if !may_broadcast(graph, kept, extent) => continue,
                _ if !may_broadcast(graph, extent, kept) => extent.clone(),
                _ => common_extent(graph, kept, extent),
            };
        }
    }
    common
}

/// The extent that two broadcast to where each may be 1: the greater, or 0 if either is. The formula is written over
/// the original extents that the two were made of, so that it does not grow when they are broadcast again.
fn common_extent(graph: &mut Graph, a: &Index, b: &Index) -> Index {
    let parts = |extent: &Index| {
        let known =
            graph.assumed.commons.iter().rfind(|(common, _)| graph.canonical(common) == graph.canonical(extent));
        known.map_or(vec![extent.clone()], |(_, parts)| parts.clone())
    };
    let (mut all, others) = (parts(a), parts(b));
    let lacks = |parts: &[Index], other: &Index| {
        parts.iter().all(|part| !graph.equal(part, other) && may_broadcast(graph, part, other))
    };
    let more: Vec<Index> = others.iter().filter(|other| lacks(&all, other)).cloned().collect();
    if more.is_empty() {
        return a.clone();
    }
    if !all.iter().any(|part| lacks(&others, part)) {
        return b.clone();
    }
    all.extend(more);
    all.sort();
    let greatest = all[1..].iter().fold(all[0].clone(), |most, part| most.greater(part));
    let filled = all.iter().fold(Index::ONE, |least, part| least.lesser(part));
    let common = graph.canonical(&(greatest * filled));
    graph.budget.charge(footprint(&all) + 4 * graph.assumed.commons.len());
    graph.assumed.commons.push((common.clone(), all));
    common
}

pub(crate) fn never_one(graph: &Graph, extent: &Index) -> bool {
    extent.is(0) || graph.ranges.less(&Index::ONE, extent)
}

/// Whether the extent may be 1 while the target is not. If it cannot, the two must be equal, as a sequence's length
/// and that of a slice of a position table must.
fn may_broadcast(graph: &Graph, extent: &Index, target: &Index) -> bool {
    if never_one(graph, extent) || target.is(1) || graph.dry_run.is_some() && target.fixed().is_none() {
        return false;
    }
    let one = &Index::ONE;
    let settled = |case: &Ranges| case.less(one, extent) || case.less(extent, one) || case.equal(target, one);
    !cases(graph, extent).is_some_and(|cases| cases.iter().all(settled))
}

/// The ranges, split by whether each dimension of the extent is 0, 1 or more, unless it has too many.
pub(crate) fn cases(graph: &Graph, extent: &Index) -> Option<Vec<Ranges>> {
    const MOST_DIMS: usize = 3;
    let dims = Some(dims_of(extent)).filter(|dims| dims.len() <= MOST_DIMS)?;
    let mut cases = vec![graph.ranges.clone()];
    for dim in dims {
        let (min, max) = graph.ranges.dims[dim];
        let parts = [(min, max.min(0)), (min.max(1), max.min(1)), (min.max(2), max)];
        let split = |case: &Ranges, part| {
            let mut case = case.clone();
            case.dims[dim] = part;
            case
        };
        let parts = parts.into_iter().filter(|(min, max)| min <= max);
        cases = parts.flat_map(|part| cases.iter().map(move |case| split(case, part))).collect();
    }
    Some(cases)
}

/// The coordinates in `shape` for the axes of `target`, to which it must broadcast.
pub(crate) fn coordinates(graph: &mut Graph, shape: &[Index], target: &[Index]) -> Result<Vec<Index>> {
    let fault = format!("shape {shape:?} does not broadcast to {target:?}");
    ensure!(shape.len() <= target.len(), "{fault}");
    let coordinate = |(extent, axis): (&Index, usize)| {
        if extent.is(1) {
            return Ok(Index::ZERO);
        }
        if graph.equal(extent, &target[axis]) || !may_broadcast(graph, extent, &target[axis]) {
            graph.require_equal(extent, &target[axis], &fault)?;
            return Ok(Index::axis(axis));
        }
        let stride = (extent - 1).lesser(1);
        graph.require_equal(&((extent - &target[axis]) * &stride), &Index::ZERO, &fault)?;
        Ok(Index::axis(axis) * stride.greater(0))
    };
    shape.iter().zip(target.len() - shape.len()..).map(coordinate).collect()
}

/// Broadcasts the tensor to exactly this shape.
pub fn to(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    let from = coordinates(graph, &x.shape, shape)?;
    graph.view(x, shape, from)
}

/// Broadcasts the tensor and the shape against each other.
pub fn expand(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    let is_input = matches!(graph.function[graph.function[x.object].bag].role, Role::Input);
    if is_input && graph.dry_run.is_some() && x.rank() == shape.len() {
        // A model that expands an input, such as a first state, means its extents to differ from others of their names.
        let extent = |(own, other): (&Index, &Index)| if other.is(1) { own.clone() } else { other.clone() };
        return graph.allocate(x.ty, &x.shape.iter().zip(shape).map(extent).collect::<Vec<_>>(), Role::Temporary);
    }
    let shape = common_shape(graph, &[&x.shape, shape]);
    to(graph, x, &shape)
}
