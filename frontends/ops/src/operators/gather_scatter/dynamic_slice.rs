//! Reads and writes slices whose start indices come from data: StableHLO's gather, scatter and dynamic update.

use coco::index::map;
use coco::{Expr, Index, Result, Scalar, Type};

use crate::elementwise::common_type;
use crate::graph::expr::{both, choose, equal, int64, max, min};
use crate::graph::subscript::{Subscript, fetch};
use crate::graph::{Graph, Tensor, axes_of, extents};
use crate::indexing::position;
use crate::scatter::{Combine, Scatter};
use crate::{padding, shape};

/// How the axes of a gather's result, or of a scatter's updates, correspond to the operand and to the start indices.
#[derive(Clone, Debug)]
pub struct DimensionNumbers {
    /// The axes that run within one slice. The others number the slices, as the start indices' axes do.
    pub offset_dims: Vec<i64>,
    /// The operand's axes along which a slice has one element and no axis.
    pub collapsed_dims: Vec<i64>,
    /// The operand's axis for each coordinate of a start. Along the others, slices start at zero.
    pub start_index_map: Vec<i64>,
    /// The axis of the start indices along which one start's coordinates lie. One past the last stands for an axis of
    /// 1.
    pub index_vector_dim: i64,
}

/// [`DimensionNumbers`], checked against the operands.
struct Geometry {
    /// For each axis of the operand, the axis of the slices that runs along it.
    along: Vec<Option<usize>>,
    /// For each axis of the operand, the start's coordinate.
    starts: Vec<Option<Expr>>,
    /// The extents of the axes that number the slices, and 1 for the others.
    shape: Vec<Index>,
}

impl DimensionNumbers {
    fn geometry(&self, graph: &mut Graph, x: &Tensor, start_indices: &Tensor) -> Result<Geometry> {
        let implied = self.index_vector_dim == start_indices.rank() as i64;
        let start_indices =
            &if implied { shape::unsqueeze(graph, start_indices, &[-1])? } else { start_indices.clone() };
        let (listed, mut batch) = (start_indices.axis(self.index_vector_dim)?, start_indices.shape.clone());
        let length = Index::from(self.start_index_map.len() as i64);
        graph.require_equal(&batch.remove(listed), &length, "a corner has the wrong number of coordinates")?;
        let rank = batch.len() + self.offset_dims.len();
        let (offset_dims, collapsed_dims) = (axes_of(&self.offset_dims, rank)?, x.axes(&self.collapsed_dims)?);
        ensure!(
            offset_dims.len() + collapsed_dims.len() == x.rank(),
            "its slabs do not have the axes of shape {:?}",
            x.shape
        );

        let outer: Vec<usize> = (0..rank).filter(|axis| !offset_dims.contains(axis)).collect();
        let (mut shape, mut starts) = (vec![Index::ONE; rank], vec![None; x.rank()]);
        outer.iter().zip(batch).for_each(|(&axis, extent)| shape[axis] = extent);
        for (n, axis) in (0..).zip(x.axes(&self.start_index_map)?) {
            let mut at: Vec<Index> = outer.iter().copied().map(Index::axis).collect();
            at.insert(listed, Index::from(n as i64));
            starts[axis] = Some(position(graph, start_indices, at)?);
        }
        let mut offset_dims = offset_dims.into_iter();
        let along =
            (0..x.rank()).map(|axis| if collapsed_dims.contains(&axis) { None } else { offset_dims.next() }).collect();
        Ok(Geometry { along, starts, shape })
    }

    /// Slices of these sizes. One that would reach outside the operand is moved inside.
    pub fn gather(&self, graph: &mut Graph, x: &Tensor, start_indices: &Tensor, sizes: &[i64]) -> Result<Tensor> {
        ensure!(sizes.len() == x.rank(), "slabs of {sizes:?} do not suit shape {:?}", x.shape);
        let (Geometry { along, starts, mut shape }, mut places) = (self.geometry(graph, x, start_indices)?, Vec::new());
        for (((along, start), size), extent) in along.into_iter().zip(starts).zip(extents(sizes)).zip(&x.shape) {
            ensure!(along.is_some() || size.is(1), "a slab has {size} elements along a collapsed axis");
            graph.require_order(&size, extent, "a slab is larger than the operand")?;
            let offset = along.map_or(Index::ZERO, Index::axis);
            places.push(match start {
                Some(start) if size != *extent => Subscript::from(inside(start, extent - &size) + int64(offset)),
                _ => offset.into(),
            });
            along.into_iter().for_each(|axis| shape[axis] = size.clone());
        }
        graph.compute(&shape, fetch(x, places))
    }

    /// Elements that would land outside the operand are dropped.
    pub fn scatter(&self, graph: &mut Graph, scatter: Scatter, start_indices: &Tensor) -> Result<Tensor> {
        let Scatter { data: x, updates, combine, .. } = scatter;
        let Geometry { along, starts, shape } = self.geometry(graph, x, start_indices)?;
        updates.expect_rank(shape.len(), "the tensor of updates")?;
        for axis in (0..shape.len()).filter(|axis| !along.contains(&Some(*axis))) {
            graph.require_equal(&updates.shape[axis], &shape[axis], "there is not one update for each corner")?;
        }
        let (mut number, mut lands) = (int64(0), Expr::constant(true));
        for ((along, start), extent) in along.into_iter().zip(starts).zip(&x.shape) {
            let at = start.unwrap_or(int64(0)) + int64(along.map_or(Index::ZERO, Index::axis));
            lands = both(lands, equal(&at, inside(at.clone(), extent - 1)));
            number = number * int64(extent) + at;
        }
        // An extra last element takes what is dropped.
        let flat = shape::reshape(graph, x, &[x.elements()])?;
        let flat = padding::extend(graph, &flat, 0, Index::ONE)?;
        let place = choose(lands, number, int64(x.elements()));
        let flat = Scatter::new(&flat, updates, combine).at(graph, &[place.into()])?;
        graph.view(&flat, &x.shape, vec![map::flatten(&map::identity(x.rank()), &x.shape)])
    }
}

fn inside(position: Expr, last: Index) -> Expr {
    max(min(position, int64(last)), Expr::constant(Scalar::zero(Type::I64)))
}

/// `x` with one slice replaced. A slice that would reach outside is moved inside.
pub fn update(graph: &mut Graph, x: &Tensor, update: &Tensor, start_indices: &Tensor) -> Result<Tensor> {
    common_type([x, update.expect_rank(x.rank(), "the update")?])?;
    let listed = &start_indices.expect_rank(1, "the start")?.shape[0];
    graph.require_equal(listed, &(x.rank() as i64).into(), "there is not one start for each axis")?;
    if update.elements().is(0) {
        return Ok(x.clone());
    }
    let mut places = Vec::new();
    for (axis, (size, extent)) in update.shape.iter().zip(&x.shape).enumerate() {
        graph.require_order(size, extent, "the update is larger than the operand")?;
        places.push(if graph.equal(size, extent) {
            Subscript::from(Index::axis(axis))
        } else {
            let start = position(graph, start_indices, vec![(axis as i64).into()])?;
            (inside(start, extent - size) + int64(Index::axis(axis))).into()
        });
    }
    Scatter::new(x, update, Combine::Replace).at(graph, &places)
}
