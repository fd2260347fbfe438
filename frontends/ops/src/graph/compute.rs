//! Tensors that Evals compute.

use coco::expr::{Form, Lookup};
use coco::index::{Var, map};
use coco::{Accumulator, Error, Eval, Expr, Index, Op, Result, Scalar, Work};

use super::{Graph, Tensor};

impl Graph {
    /// An element, in its stored type. A tensor of one known element needs no load.
    pub(crate) fn load(&self, tensor: &Tensor, indices: Vec<Index>) -> Expr {
        let only = tensor.elements().is(1).then(|| self.element(tensor.object, 0)).flatten();
        only.map_or_else(|| Expr::load(tensor.object, indices, tensor.ty), |element| element.expr())
    }

    /// An element, in the type that arithmetic happens in.
    pub(crate) fn read(&self, tensor: &Tensor, indices: Vec<Index>) -> Expr {
        self.load(tensor, indices).cast(tensor.ty.computed())
    }

    /// As [`Graph::load`], at the Eval's own first axes.
    pub(crate) fn load_each(&self, tensor: &Tensor) -> Expr {
        self.load(tensor, map::identity(tensor.rank()))
    }

    pub(crate) fn read_each(&self, tensor: &Tensor) -> Expr {
        self.read(tensor, map::identity(tensor.rank()))
    }

    /// The element of a tensor that has just one, in its stored type.
    pub(crate) fn load_only(&self, tensor: &Tensor, what: &str) -> Result<Expr> {
        Ok(self.load(tensor.expect_one(what)?, vec![Index::ZERO; tensor.rank()]))
    }

    pub fn filled(&mut self, shape: &[Index], value: Scalar) -> Result<Tensor> {
        self.compute(shape, Expr::constant(value))
    }

    /// A tensor whose element at the axes of `shape` is `value`.
    pub(crate) fn compute(&mut self, shape: &[Index], value: Expr) -> Result<Tensor> {
        self.evaluate(shape, Vec::new(), Vec::new(), value)
    }

    /// Combines `term` over the axes of `reduction`, which follow those of `shape`, and gives the total to `finish`.
    pub(crate) fn reduce(
        &mut self,
        shape: &[Index],
        reduction: Vec<Index>,
        op: Op,
        term: Expr,
        finish: impl FnOnce(Expr) -> Expr,
    ) -> Result<Tensor> {
        let (ty, total) = (term.ty(), Expr::acc(0, term.ty()));
        let identity = op.identity(ty).filter(|_| op.result(&[ty, ty]).is_some());
        let init = Expr::constant(identity.ok_or_else(|| Error::invalid(format!("it does not take {ty} elements")))?);
        if self.checked(ty, &reduction)?.iter().any(|extent| extent.is(0)) {
            return self.compute(shape, finish(init));
        }
        if reduction.is_empty() {
            return self.compute(shape, finish(term));
        }
        let update = Expr::apply(op, [total.clone(), term]);
        self.evaluate(shape, reduction, vec![Accumulator { init, update }], finish(total))
    }

    pub(crate) fn evaluate(
        &mut self,
        shape: &[Index],
        reduction: Vec<Index>,
        accumulators: Vec<Accumulator>,
        value: Expr,
    ) -> Result<Tensor> {
        let (ty, shape) = (value.ty(), self.checked(value.ty(), shape)?);
        let elements = self.fold_eval(&shape, &reduction, &accumulators, &value);
        let (result, unwritten) = self.result(ty, shape, elements)?;
        if unwritten {
            let mut eval = Eval::new(&self.function, result.object, value).reducing(reduction, accumulators);
            self.simplify(&mut eval)?;
            self.emit(Work::Eval(eval));
        }
        Ok(result)
    }

    /// Simplifies the indices, and drops the guards that always hold. A lookup can be clamped only to an axis that is
    /// not empty, so that is required wherever one runs.
    pub(crate) fn simplify(&mut self, eval: &mut Eval) -> Result<()> {
        let lookups = eval.loads().into_iter().flat_map(|load| &load.lookups).chain(&eval.lookups);
        let inside: Vec<&Lookup> = eval.update_loads().into_iter().flat_map(|load| &load.lookups).collect();
        let outer = |index: &&Index| !index.any_var(&mut |var| !matches!(var, Var::Dim(_)));
        for lookup in lookups.filter(|lookup| outer(&&lookup.extent)) {
            let axes = if inside.contains(&lookup) { eval.axes() } else { eval.extents.clone() };
            let runs = axes.iter().filter(outer).fold(Index::ONE, |least, extent| least.lesser(extent));
            self.require_order(&self.canonical(&runs), &lookup.extent, "it looks an element up in an empty axis")?;
        }
        let ranges = eval.ranges(&self.ranges);
        eval.exprs_mut().for_each(|expr| *expr = expr.map_indices(&|index| ranges.simplify(index)));
        eval.replace_loads(|load| {
            let mut load = load.clone();
            load.guards.retain(|guard| !ranges.within(&guard.index, &guard.extent));
            if load.guards.is_empty() {
                load.fill = Scalar::zero(load.fill.ty());
            }
            Some(Expr::new(Form::Load(load)))
        });
        Ok(())
    }
}
