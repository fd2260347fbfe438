//! The variables through which values leave a block. A value's shape may differ each time.

use std::collections::BTreeMap;

use coco::index::map;
use coco::{Index, Result, Type};

use super::branch;
use crate::graph::{Graph, Tensor, Variable};
use crate::limits::SIZE_LIMIT;

/// Each extent is an index that never changes, or else a dimension of the slot's.
pub(super) struct Slot {
    variable: Variable,
    shape: Vec<Index>,
    /// The axes that change, each with its dimension.
    changing: Vec<(usize, usize)>,
    /// Where any does, the variable is flat and this dimension is its size.
    capacity: Option<usize>,
}

impl Slot {
    pub fn new(graph: &mut Graph, ty: Type, shape: &[Index], changing: Vec<(usize, usize)>) -> Slot {
        let mut shape = shape.to_vec();
        changing.iter().for_each(|&(axis, dim)| shape[axis] = Index::dim(dim));
        let capacity = (!changing.is_empty()).then(|| graph.dimension(0, SIZE_LIMIT));
        let variable = graph.storage(ty, capacity.map_or(shape.clone(), |size| vec![Index::dim(size)]));
        Slot { variable, shape, changing, capacity }
    }

    pub fn shape(&self) -> &[Index] {
        &self.shape
    }

    /// Gives a slot of changing shape no elements.
    pub fn clear(&self, graph: &mut Graph) -> Result<()> {
        graph.set(self.capacity.map(|capacity| (capacity, Index::ZERO)).as_slice())
    }

    /// Stores the value, and gives the dimensions to set once nothing uses their old values.
    pub fn write(&self, graph: &mut Graph, value: &Tensor) -> Result<Vec<(usize, Index)>> {
        let Some(capacity) = self.capacity else { return graph.assign(&self.variable, value).map(|()| Vec::new()) };
        graph.set(&[(capacity, value.elements())])?;
        self.put(graph, value, &Index::ZERO);
        Ok(self.extents(&value.shape))
    }

    /// Adds a row along the first axis, which changes, and gives the dimensions to set afterwards. The earlier rows
    /// have the same shape. They move only when the room doubles, so a row costs the same however many there are.
    pub fn append(&self, graph: &mut Graph, row: &Tensor) -> Result<Vec<(usize, Index)>> {
        let capacity = self.capacity.expect("an axis changes");
        let shape = [&[&self.shape[0] + 1], &row.shape[..]].concat();
        let (used, needed) = (&self.shape[0] * row.elements(), Index::product(&shape));
        let is_full = (&needed - Index::dim(capacity)).greater(0).lesser(1);
        branch(graph, &is_full, |graph, is_full| {
            if is_full {
                let earlier = self.read_as(graph, &[&self.shape[..1], &row.shape].concat())?;
                graph.set(&[(capacity, &needed * 2)])?;
                self.put(graph, &earlier, &Index::ZERO);
            }
            Ok(Vec::new())
        })?;
        self.put(graph, row, &used);
        Ok(self.extents(&shape))
    }

    /// Copies the value into the flat variable, from this element on.
    fn put(&self, graph: &mut Graph, value: &Tensor, start: &Index) {
        let axes = map::identity(value.rank());
        graph.copy(&value.shape, (value, &axes), (&self.variable.0, &[map::flatten(&axes, &value.shape) + start]));
    }

    fn extents(&self, shape: &[Index]) -> Vec<(usize, Index)> {
        self.changing.iter().map(|&(axis, dim)| (dim, shape[axis].clone())).collect()
    }

    pub fn read(&self, graph: &mut Graph) -> Result<Tensor> {
        self.read_as(graph, &self.shape)
    }

    /// The value, under other names for its extents.
    fn read_as(&self, graph: &mut Graph, shape: &[Index]) -> Result<Tensor> {
        let axes = map::identity(shape.len());
        let from = if self.capacity.is_some() { vec![map::flatten(&axes, shape)] } else { axes };
        graph.view(&self.variable.0, shape, from)
    }
}

/// Writes the values that have slots, and gives each of their dimensions once.
pub(super) fn write(graph: &mut Graph, slots: &[Option<Slot>], values: &[Tensor]) -> Result<Vec<(usize, Index)>> {
    let mut extents = BTreeMap::new();
    for (slot, value) in slots.iter().zip(values).filter_map(|(slot, value)| Some((slot.as_ref()?, value))) {
        extents.extend(slot.write(graph, value)?);
    }
    Ok(extents.into_iter().collect())
}

/// The values in the slots, and those of `same` where there is none.
pub(super) fn read(graph: &mut Graph, slots: &[Option<Slot>], same: &[Tensor]) -> Result<Vec<Tensor>> {
    slots.iter().zip(same).map(|(slot, same)| slot.as_ref().map_or(Ok(same.clone()), |it| it.read(graph))).collect()
}
