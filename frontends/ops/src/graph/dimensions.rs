//! Dimensions that a run defines from data, through which sizes, positions and conditions become indices.

use coco::index::map;
use coco::{Control, Dim, Error, Expr, Index, Result, Type, Work};

use super::expr::{max, min};
use super::symbolic::Element;
use super::{Graph, Tensor};
use crate::limits::SIZE_LIMIT;

/// The most elements of one tensor that become dimensions: the sizes of a split into many pieces.
const MOST_DEFINED: i64 = 256;

impl Graph {
    /// How many there are so far.
    pub fn dimensions(&self) -> usize {
        self.function.dims.len()
    }

    /// A dimension that nothing defines yet.
    pub(crate) fn dimension(&mut self, min: i64, max: i64) -> usize {
        self.function.dims.push(Dim { name: None, min, max, defined: true });
        self.ranges.dims.push_back_mut((min, max));
        self.budget.charge(2 * size_of::<Dim>());
        self.function.dims.len() - 1
    }

    /// Gives the dimensions these values, all at once.
    pub(crate) fn set(&mut self, values: &[(usize, Index)]) -> Result<()> {
        let (dims, values): (Vec<usize>, Vec<Index>) = values.iter().cloned().unzip();
        if !dims.is_empty() {
            let values = values.into_iter().map(|value| Element::integer(Type::I64, value)).collect();
            let list = self.known(Type::I64, &[(dims.len() as i64).into()], values)?;
            self.emit(Work::Control(Control::Define { dims, from: self.function[list.object].bag }));
        }
        Ok(())
    }

    /// A new dimension with the value of an index, which fails the run if it is no extent. It keeps the formulas of
    /// later shapes short.
    pub fn define_extent(&mut self, extent: &Index) -> Result<Index> {
        let dim = self.dimension(0, Dim::LIMIT);
        self.assumed.own.push(dim);
        self.set(&[(dim, extent.clone())])?;
        Ok(Index::dim(dim))
    }

    /// The elements of a small tensor of integers or booleans, as new dimensions where they depend on data. Such an
    /// element fails the run if it lies outside `min..=max`.
    pub fn define(&mut self, tensor: &Tensor, min: i64, max: i64) -> Result<Vec<Index>> {
        self.define_as(tensor, min, max, |value| value)
    }

    /// As [`Graph::define`], for a tensor of one element.
    pub fn define_one(&mut self, tensor: &Tensor, min: i64, max: i64) -> Result<Index> {
        let only = self.as_scalar(tensor)?;
        Ok(self.define(&only, min, max)?.remove(0))
    }

    /// As [`Graph::define_one`], but the element is clamped to the range.
    pub fn define_clamped(&mut self, tensor: &Tensor, min: i64, max: i64) -> Result<Index> {
        let only = self.as_scalar(tensor)?;
        let index = self.define_as(&only, min, max, |value| clamp(value, min, max))?.remove(0);
        Ok(self.canonical(&index.greater(min).lesser(max)))
    }

    /// The extent that a tensor's one element holds, which is from 0 to `most`.
    pub(crate) fn define_count(&mut self, count: &Tensor, most: &Index) -> Result<Index> {
        let count = self.define_one(count, 0, self.ranges.bounds(most).1.clamp(0, Dim::LIMIT))?;
        Ok(self.canonical(&count.lesser(most)))
    }

    /// 1 where the tensor's one element is true, and 0 where it is false.
    pub fn define_condition(&mut self, condition: &Tensor) -> Result<Index> {
        let value = self.load_each(condition).cast(Type::Bool);
        let condition = if condition.ty == Type::Bool { condition } else { &self.compute(&condition.shape, value)? };
        self.define_one(condition, 0, 1)
    }

    fn as_scalar(&mut self, tensor: &Tensor) -> Result<Tensor> {
        self.require_equal(&tensor.elements(), &Index::ONE, &format!("shape {:?} cannot become []", tensor.shape))?;
        self.view(tensor, &[], map::reshape(&[], &tensor.shape, &self.ranges))
    }

    /// Makes [`Graph::indices`] work on the tensor. Elements past the size of any tensor are clamped.
    pub fn define_elements(&mut self, tensor: &Tensor) -> Result<()> {
        let indices = self.define_as(tensor, -SIZE_LIMIT, SIZE_LIMIT, |value| clamp(value, -SIZE_LIMIT, SIZE_LIMIT))?;
        self.assumed.defined.insert_mut(self.function[tensor.object].bag, indices);
        Ok(())
    }

    fn define_as(&mut self, tensor: &Tensor, min: i64, max: i64, value: impl Fn(Expr) -> Expr) -> Result<Vec<Index>> {
        ensure!(!tensor.ty.is_float(), "sizes and positions must be integers, not {}", tensor.ty);
        let count = tensor.elements().fixed().filter(|count| *count <= MOST_DEFINED).ok_or_else(|| {
            Error::unsupported(format!("a list of sizes must have a fixed length of at most {MOST_DEFINED}"))
        })?;
        let known = (0..count).map(|number| self.element(tensor.object, number).as_ref().and_then(Element::index));
        let known: Vec<Option<Index>> = known.collect();
        if let Some(indices) = known.iter().cloned().collect() {
            return Ok(indices);
        }
        let dims: Vec<usize> = known.iter().map(|_| self.dimension(min, max)).collect();
        let values = value(self.load_each(tensor).cast(Type::I64));
        let values = self.compute(&tensor.shape, values)?;
        self.emit(Work::Control(Control::Define { dims: dims.clone(), from: self.function[values.object].bag }));
        self.assumed.own.extend(&dims);
        Ok(known.into_iter().zip(dims).map(|(known, dim)| known.unwrap_or_else(|| Index::dim(dim))).collect())
    }
}

fn clamp(value: Expr, low: i64, high: i64) -> Expr {
    min(max(value, Expr::constant(low)), Expr::constant(high))
}
