//! Storage that is written more than once: within a run, or from one run to the next.

use bytes::Bytes;
use coco::expr::Access;
use coco::index::map;
use coco::{Eval, Expr, Index, Result, Role, Type, Work};

use super::subscript::{Subscript, resolve};
use super::{Graph, Tensor};

/// Only [`Graph::current`] makes it a tensor that operators can take, since a tensor never changes.
#[derive(Clone, Debug)]
pub struct Variable(pub(crate) Tensor);

impl Variable {
    /// The object that sees all of it, in the finished function too.
    pub fn object(&self) -> coco::ObjectId {
        self.0.object
    }

    pub fn shape(&self) -> &[Index] {
        &self.0.shape
    }

    /// An Eval for [`Graph::ordered`], which stores `value` at these subscripts for each point of `extents`.
    pub(crate) fn store(&self, extents: &[Index], at: Vec<impl Into<Subscript>>, value: Expr) -> Eval {
        let (indices, lookups) = resolve(self.shape(), at.into_iter().map(Into::into));
        let (extents, store) = (extents.to_vec(), Access { object: self.0.object, indices });
        let (reduction, accumulators, condition) = Default::default();
        Eval { extents, reduction, accumulators, value, store, lookups, condition, schedule: None }
    }
}

impl Graph {
    /// A variable that holds nothing yet.
    pub(crate) fn variable(&mut self, ty: Type, shape: &[Index]) -> Result<Variable> {
        self.allocate(ty, shape, Role::Variable).map(Variable)
    }

    /// As [`Graph::variable`], but takes the shape as it is, without checking or simplifying it.
    pub(crate) fn storage(&mut self, ty: Type, shape: Vec<Index>) -> Variable {
        Variable(self.add(ty, shape, Role::Variable))
    }

    /// A variable that starts with the tensor's elements.
    pub(crate) fn variable_from(&mut self, start: &Tensor) -> Result<Variable> {
        let variable = self.variable(start.ty, &start.shape)?;
        self.assign(&variable, start)?;
        Ok(variable)
    }

    /// As [`Graph::variable_from`], with zeros after the tensor's elements along the axis, up to `extent`.
    pub(crate) fn variable_with_room(&mut self, start: &Tensor, axis: usize, extent: &Index) -> Result<Variable> {
        let (mut shape, axes) = (start.shape.clone(), map::identity(start.rank()));
        shape[axis] = extent.clone();
        let variable = self.variable(start.ty, &shape)?;
        self.copy(&start.shape, (start, &axes), (&variable.0, &axes));
        let (mut rest, zero) = (axes, Expr::number(start.ty, 0.0));
        (shape[axis], rest[axis]) = (self.canonical(&(extent - &start.shape[axis])), &rest[axis] + &start.shape[axis]);
        if !shape[axis].is(0) {
            self.emit(Work::Eval(variable.store(&shape, rest, zero)));
        }
        Ok(variable)
    }

    /// A variable that lasts between runs. The bytes are what it holds at first, and after a reset.
    pub fn state(&mut self, ty: Type, shape: &[i64], start: Bytes) -> Result<Variable> {
        let shape = self.checked_for_data(ty, shape, &start)?;
        Ok(Variable(self.add(ty, shape, Role::State(start))))
    }

    pub fn assign(&mut self, variable: &Variable, value: &Tensor) -> Result<()> {
        let Variable(into) = variable;
        let fault = format!("a variable of {} {:?} is given {} {:?}", into.ty, into.shape, value.ty, value.shape);
        ensure!(into.ty == value.ty && into.rank() == value.rank(), "{fault}");
        self.require_extents(&into.shape, &value.shape, &fault)?;
        let axes = map::identity(into.rank());
        self.copy(&into.shape, (value, &axes), (into, &axes));
        let held = self.small_elements(value).map(|elements| (self.function[into.object].bag, elements));
        self.assumed.held.extend(held);
        Ok(())
    }

    /// What the variable holds now.
    pub fn current(&mut self, variable: &Variable) -> Result<Tensor> {
        if let Some(elements) = self.assumed.held.get(&self.function[variable.0.object].bag) {
            return self.known(variable.0.ty, variable.shape(), elements.clone());
        }
        self.view(&variable.0, variable.shape(), map::identity(variable.0.rank()))
    }

    /// Runs the points of an Eval from [`Variable::store`] one at a time, row-major. Each may read what the
    /// earlier ones stored.
    pub(crate) fn ordered(&mut self, mut eval: Eval) -> Result<()> {
        if !eval.extents.iter().any(|extent| extent.is(0)) {
            self.simplify(&mut eval)?;
            let (bag, held) = (self.function[eval.store.object].bag, self.fold_ordered(&eval));
            self.emit(Work::Ordered(eval));
            self.assumed.held.extend(held.map(|elements| (bag, elements)));
        }
        Ok(())
    }
}
