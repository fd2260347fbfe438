//! Adds bags, once their shapes are known to be within the limits.

use bytes::Bytes;
use coco::{Bag, Dim, Error, Index, Object, Result, Role, Scalar, Type};

use super::constraints::dims_of;
use super::{Graph, Tensor, extents};
use crate::limits::{SIZE_LIMIT, check_extents, check_rank, footprint};

impl Graph {
    /// The bytes are row-major and little-endian, and are not copied.
    pub fn constant(&mut self, ty: Type, shape: &[i64], data: Bytes) -> Result<Tensor> {
        let checked = self.checked_for_data(ty, shape, &data)?;
        Ok(self.add(ty, checked, Role::Constant(data)))
    }

    /// Checks the shape against the size of the data. It comes before the bag is added, since an error in a branch's
    /// body does not end the import.
    pub(crate) fn checked_for_data(&mut self, ty: Type, shape: &[i64], data: &[u8]) -> Result<Vec<Index>> {
        check_rank(shape.len())?;
        let (size, needed) = (data.len(), Index::product(&extents(shape)) * ty.bytes() as i64);
        ensure!(needed.is(size as i64), "it holds {size} bytes, but {ty} elements of shape {shape:?} need {needed}");
        self.checked(ty, &extents(shape))
    }

    /// The data for a tensor that the file describes but does not hold, with each byte set to `fill`.
    pub fn filled_bytes(&mut self, ty: Type, shape: &[i64], fill: u8) -> Result<Vec<u8>> {
        let size = Index::product(&self.checked(ty, &extents(shape))?).constant() as usize * ty.bytes();
        self.budget.reserve(size)?;
        Ok(vec![fill; size])
    }

    /// A constant of these values, which have the type `ty`.
    pub fn list(&mut self, ty: Type, shape: &[i64], values: impl IntoIterator<Item = Scalar>) -> Result<Tensor> {
        let values = values.into_iter();
        self.budget.reserve(values.size_hint().0 * ty.bytes())?;
        let data = values.flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes()));
        self.constant(ty, shape, data.collect())
    }

    pub fn scalar(&mut self, ty: Type, value: f64) -> Result<Tensor> {
        self.list(ty, &[], [Scalar::from_f64(ty, value)])
    }

    pub(crate) fn allocate(&mut self, ty: Type, shape: &[Index], role: Role) -> Result<Tensor> {
        let shape = self.checked(ty, shape)?;
        Ok(self.add(ty, shape, role))
    }

    pub(crate) fn add(&mut self, ty: Type, shape: Vec<Index>, role: Role) -> Tensor {
        self.budget.charge(size_of::<Bag>() + size_of::<Object>() + 3 * footprint(&shape) + 112 * shape.len());
        let bag = self.function.add_bag(Bag::new(ty, shape.clone(), role));
        Tensor { object: self.function.add_whole(bag), ty, shape }
    }

    /// The shape in its simplest form, if a tensor can have it.
    pub(crate) fn checked(&mut self, ty: Type, shape: &[Index]) -> Result<Vec<Index>> {
        self.budget.check()?;
        check_extents(shape)?;
        let shape: Vec<Index> = shape.iter().map(|extent| self.canonical(extent)).collect();
        check_extents(&shape)?;
        let least = shape.iter().map(|extent| self.ranges.bounds(extent).0.max(1));
        let size = least.fold(ty.bytes() as i64, i64::saturating_mul);
        ensure!(size < i64::MAX, "a tensor of shape {shape:?} is too large for any machine");
        if size >= SIZE_LIMIT {
            let limit = SIZE_LIMIT.ilog2();
            return Err(Error::unsupported(format!(
                "a tensor of shape {shape:?} is past the limit of 2^{limit} bytes"
            )));
        }
        for extent in &shape {
            self.require_order(&Index::ZERO, extent, "an extent is negative")?;
            if dims_of(extent).into_iter().any(|dim| self.ranges.dims[dim].1 > Dim::LIMIT) {
                self.require_order(extent, &Dim::LIMIT.into(), "an extent is too large")?;
            }
        }
        Ok(shape)
    }
}
