//! Tensors that Copies put together.

use coco::index::map;
use coco::{Index, Object, ObjectId, Result, Type, Work};

use super::{Graph, Tensor};
use crate::limits::footprint;

/// One Copy of [`Graph::assemble`]. Both maps are in terms of the axes of `shape`.
pub(crate) struct Part<'a> {
    pub source: &'a Tensor,
    pub shape: Vec<Index>,
    pub from: Vec<Index>,
    pub into: Vec<Index>,
}

impl Part<'_> {
    pub fn whole(source: &Tensor, into: Vec<Index>) -> Part<'_> {
        Part { source, shape: source.shape.clone(), from: map::identity(source.rank()), into }
    }
}

impl Graph {
    /// A tensor whose element at the axes of `shape` is that of `source` at `from`.
    pub(crate) fn view(&mut self, source: &Tensor, shape: &[Index], from: Vec<Index>) -> Result<Tensor> {
        let part = Part { source, shape: shape.to_vec(), from, into: map::identity(shape.len()) };
        self.assemble(source.ty, shape, vec![part])
    }

    /// A tensor that the parts fill exactly.
    pub(crate) fn assemble(&mut self, ty: Type, shape: &[Index], mut parts: Vec<Part>) -> Result<Tensor> {
        let shape = self.checked(ty, shape)?;
        parts.iter_mut().flat_map(|part| &mut part.shape).for_each(|extent| *extent = self.canonical(extent));
        parts.retain(|part| !part.shape.iter().any(|extent| extent.is(0)));
        let elements = self.fold_copies(&shape, &parts);
        let (result, unwritten) = self.result(ty, shape, elements)?;
        for part in parts.iter().filter(|_| unwritten) {
            self.copy(&part.shape, (part.source, &part.from), (&result, &part.into));
            self.budget.check()?;
        }
        Ok(result)
    }

    /// Copies between two tensors, each with its coordinates in terms of the axes of `shape`.
    pub(crate) fn copy(&mut self, shape: &[Index], from: (&Tensor, &[Index]), into: (&Tensor, &[Index])) {
        let (from, into) = (self.object(from.0, shape, from.1), self.object(into.0, shape, into.1));
        self.emit(Work::Copy { from, into });
    }

    fn object(&mut self, tensor: &Tensor, shape: &[Index], map: &[Index]) -> ObjectId {
        if shape == tensor.shape && map == map::identity(shape.len()) {
            return tensor.object;
        }
        let (bag, map) = (self.function[tensor.object].bag, self.ranges.with_axes(shape).simplify_all(map));
        self.budget.charge(size_of::<Object>() + footprint(shape) + footprint(&map));
        self.function.add_object(Object { bag, shape: shape.to_vec(), map, source: None })
    }
}
