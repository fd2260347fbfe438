//! The value that operators take and give, and how they name its axes.

use coco::expr::{Access, Form, Guard, Load, Lookup};
use coco::{Expr, Index, ObjectId, Result, Scalar, Type};

use crate::limits::check_rank;

/// A whole bag.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(crate) object: ObjectId,
    pub ty: Type,
    pub shape: Vec<Index>,
}

impl Tensor {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> Index {
        Index::product(&self.shape)
    }

    /// The axis with this number, where negative ones count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        axis_of(axis, self.rank())
    }

    /// As [`Tensor::axis`], for axes that must differ.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        axes_of(axes, self.rank())
    }

    pub fn expect_rank(&self, rank: usize, what: &str) -> Result<&Self> {
        ensure!(self.rank() == rank, "{what} has shape {:?}, but needs {rank} axes", self.shape);
        Ok(self)
    }

    pub(crate) fn expect_one(&self, what: &str) -> Result<&Self> {
        ensure!(self.elements().is(1), "{what} must be one number, but has shape {:?}", self.shape);
        Ok(self)
    }

    /// Gives `fill` wherever the indices fall outside the tensor.
    pub(crate) fn load_or(&self, indices: Vec<Index>, fill: Scalar, guarded: impl IntoIterator<Item = usize>) -> Expr {
        let guard = |axis: usize| Guard { index: indices[axis].clone(), extent: self.shape[axis].clone() };
        let guards = guarded.into_iter().map(guard).collect();
        let access = Access { object: self.object, indices };
        Expr::new(Form::Load(Load { access, guards, fill, lookups: Vec::new() }))
    }

    /// Loads at indices that use `Var::Lookup`.
    pub(crate) fn look_up(&self, indices: Vec<Index>, lookups: Vec<Lookup>) -> Expr {
        let access = Access { object: self.object, indices };
        Expr::new(Form::Load(Load { access, guards: Vec::new(), fill: Scalar::zero(self.ty), lookups }))
    }
}

pub(crate) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    ensure!((-count..count).contains(&axis), "there is no axis {axis} in a tensor of rank {rank}");
    Ok(axis.rem_euclid(count) as usize)
}

pub(crate) fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    check_rank(rank)?;
    let found: Vec<usize> = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_>>()?;
    ensure!((1..found.len()).all(|n| !found[..n].contains(&found[n])), "the axes {axes:?} name one axis twice");
    Ok(found)
}

pub fn extents(numbers: &[i64]) -> Vec<Index> {
    numbers.iter().map(|&number| number.into()).collect()
}
