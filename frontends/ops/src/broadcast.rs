//! Stretches axes of extent 1, as NumPy does.

use coco::{Index, Ranges, Result};

use crate::facts::dims_of;
use crate::graph::{Graph, Tensor};

/// The shape that all of these stretch to.
pub(crate) fn common_shape(graph: &Graph, shapes: &[&[Index]]) -> Vec<Index> {
    let mut common = vec![Index::ONE; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (kept, extent) in common.iter_mut().rev().zip(shape.iter().rev()) {
            *kept = match () {
                _ if extent.is(1) || graph.equal(kept, extent) || never_one(graph, kept) => continue,
                _ if kept.is(1) || never_one(graph, extent) => extent.clone(),
                _ if !may_stretch(graph, kept, extent) => continue,
                _ if !may_stretch(graph, extent, kept) => extent.clone(),
                _ => graph.canonical(&kept.greater(extent)),
            };
        }
    }
    common
}

pub(crate) fn never_one(graph: &Graph, extent: &Index) -> bool {
    extent.is(0) || graph.ranges.less(&Index::ONE, extent)
}

/// Whether the extent may be 1 while the target is not. If it cannot, the two must be equal, as a sequence's length
/// and that of a slice of a position table must.
fn may_stretch(graph: &Graph, extent: &Index, target: &Index) -> bool {
    /// Each dimension is split into three cases.
    const MOST_DIMS: usize = 3;
    let dims = dims_of(extent);
    if never_one(graph, extent) || target.is(1) || dims.len() > MOST_DIMS {
        return !never_one(graph, extent) && !target.is(1);
    }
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
    let one = &Index::ONE;
    !cases.iter().all(|case| case.less(one, extent) || case.less(extent, one) || case.equal(target, one))
}

/// The coordinates in `shape` for the axes of `target`, to which it must stretch.
pub(crate) fn coordinates(graph: &mut Graph, shape: &[Index], target: &[Index]) -> Result<Vec<Index>> {
    let fault = format!("shape {shape:?} does not broadcast to {target:?}");
    ensure!(shape.len() <= target.len(), "{fault}");
    let coordinate = |(extent, axis): (&Index, usize)| {
        if extent.is(1) {
            return Ok(Index::ZERO);
        }
        if graph.equal(extent, &target[axis]) || !may_stretch(graph, extent, &target[axis]) {
            graph.require_equal(extent, &target[axis], &fault)?;
            return Ok(Index::axis(axis));
        }
        let stride = (extent - 1).lesser(1);
        graph.require_equal(&((extent - &target[axis]) * &stride), &Index::ZERO, &fault)?;
        Ok(Index::axis(axis) * stride.greater(0))
    };
    shape.iter().zip(target.len() - shape.len()..).map(coordinate).collect()
}

/// Stretches the tensor to exactly this shape.
pub fn to(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    let from = coordinates(graph, &x.shape, shape)?;
    graph.view(x, shape, from)
}

/// Stretches the tensor as if it met another of this shape.
pub fn expand(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    let shape = common_shape(graph, &[&x.shape, shape]);
    to(graph, x, &shape)
}
