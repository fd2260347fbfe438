//! Giving an Eval the axes that its memory has: split where addresses divide them, in the order of their strides, and
//! merged where they run on into each other. Afterwards it has at least one output axis, and no other of extent 1.

use coco::expr::{Access, Form};
use coco::index::{Func, Var, map};
use coco::{Eval, Expr, Function, Index, Ranges};

/// A constant that follows only one of two axes is repeated along the other when they merge. This bounds its growth.
const MOST_REPEATED: i64 = 256;

pub fn arrange(function: &Function, eval: &Eval, outer: &Ranges) -> Eval {
    let mut eval = Axes::new(function, eval, outer).sorted();
    while let Some(finer) = Axes::new(function, &eval, outer).split() {
        eval = finer;
    }
    eval = Axes::new(function, &eval, outer).sorted();
    while let Some(coarser) =
        Axes::new(function, &eval, outer).merged().or_else(|| merged_guards(function, &eval, outer))
    {
        eval = coarser;
    }
    eval
}

/// Merges the last two axes of an Eval without a reduction where only guards on the outer one keep them apart, as in
/// padding an image of few channels.
fn merged_guards(function: &Function, eval: &Eval, outer: &Ranges) -> Option<Eval> {
    let [.., rows, length] = &eval.extents[..] else { return None };
    let axis = eval.extents.len() - 2;
    let mut axes = Axes::new(function, eval, outer);
    let guards = || eval.loads().into_iter().flat_map(|load| &load.guards);
    let steps =
        |index: &Index| index.stride(Var::Axis(axis)).is_some_and(|stride| stride.is(1)) && !index.uses_axis(axis + 1);
    axes.others.retain(|index| !steps(index) || !guards().any(|guard| std::ptr::eq(&guard.index, *index)));
    (eval.accumulators.is_empty() && length.fixed().is_some() && axes.runs_on(axis)).then_some(())?;
    let mut finer = eval.clone();
    finer.replace_loads(|load| {
        let mut load = load.clone();
        for guard in load.guards.iter_mut().filter(|guard| steps(&guard.index)) {
            (guard.index, guard.extent) = (&guard.index * length + Index::axis(axis + 1), &guard.extent * length);
        }
        Some(Expr::new(Form::Load(load)))
    });
    let old = [map::identity(axis), map::unflatten(&Index::axis(axis), &eval.extents[axis..])].concat();
    let merged = finer.with_axes([&eval.extents[..axis], &[rows * length]].concat(), Vec::new(), &old, outer);
    let linear = |offset: &Index| offset.stride(Var::Axis(axis)).is_some();
    Axes::new(function, &merged, outer).offsets.iter().all(linear).then_some(merged)
}

struct Axes<'a> {
    function: &'a Function,
    eval: &'a Eval,
    outer: &'a Ranges,
    extents: Vec<Index>,
    /// Of the store, then of each load that is not packed: those of the reduction first.
    offsets: Vec<Index>,
    /// The indices that are not addresses: those of guards, and those whose values are computed with.
    others: Vec<&'a Index>,
}

impl<'a> Axes<'a> {
    fn new(function: &'a Function, eval: &'a Eval, outer: &'a Ranges) -> Self {
        let ranges = eval.ranges(outer);
        let loads = eval.update_loads().into_iter().chain(eval.loads());
        let moving = loads.filter(|load| !load.is_plain() || function.bag_of(load.access.object).constant().is_none());
        let accesses = [&eval.store].into_iter().chain(moving.map(|load| &load.access));
        let offsets = accesses.map(|access: &Access| ranges.simplify(&function.offset(access))).collect();
        let parts = Expr::parts_of(eval.exprs());
        let others = parts.iter().filter(|part| !part.is_place_in(&parts)).flat_map(|&part| match part.form() {
            Form::Load(load) => load.guards.iter().map(|guard| &guard.index).collect(),
            _ => part.own_indices(),
        });
        Axes { function, eval, outer, extents: ranges.axes, offsets, others: others.collect() }
    }

    fn pinned(&self, axis: usize) -> bool {
        self.others.iter().any(|index| index.uses_axis(axis))
    }

    /// The Eval over new axes, of which `outputs` are output axes.
    fn over(&self, mut extents: Vec<Index>, outputs: usize, old: &[Index]) -> Eval {
        let reduction = extents.split_off(outputs);
        self.eval.with_axes(extents, reduction, old, self.outer)
    }

    /// How far the offset moves with the axis's first step.
    fn distance(&self, offset: &Index, axis: usize) -> i64 {
        let mut point = vec![Index::ZERO; self.extents.len()];
        let start = offset.at(&point);
        point[axis] = Index::ONE;
        let step = offset.at(&point) - start;
        self.outer.typical(&step).max(self.outer.typical(&-step))
    }

    fn sorted(&self) -> Eval {
        let (count, all) = (self.eval.extents.len(), self.extents.len());
        let long = |axis: &usize| !self.extents[*axis].is(1);
        let mut outputs: Vec<usize> = (0..count).filter(long).collect();
        outputs.sort_by_key(|&axis| -self.distance(&self.offsets[0], axis));
        let mut reduction: Vec<usize> = (count..all).filter(long).collect();
        if let (Some(_), Some(offset)) = (self.eval.fold(), self.offsets.get(1)) {
            // Guarded axes go outside, so that each guard is tested once for many steps.
            reduction.sort_by_key(|&axis| (!self.pinned(axis), -self.distance(offset, axis)));
        }
        let mut extents = if outputs.is_empty() { vec![Index::ONE] } else { Vec::new() };
        let count = outputs.len().max(1);
        let mut old = vec![Index::ZERO; all];
        for axis in outputs.into_iter().chain(reduction) {
            old[axis] = Index::axis(extents.len());
            extents.push(self.extents[axis].clone());
        }
        self.over(extents, count, &old)
    }

    /// Splits an axis that an address divides by a factor of its extent.
    fn split(&self) -> Option<Eval> {
        let mut found = None;
        for offset in &self.offsets {
            offset.for_each_call(&mut |func, a, inner| {
                if let (Func::Div | Func::Mod, Some(Var::Axis(axis)), None) = (func, a.as_var(), &found)
                    && !self.pinned(axis)
                    && !inner.any_var(&mut |var| !matches!(var, Var::Dim(_)))
                    && let Some(outer) = self.extents[axis].divide_exactly(inner).filter(|outer| !outer.is(1))
                {
                    found = Some((axis, outer, inner.clone()));
                }
            });
        }
        let (axis, outer, inner) = found?;
        let mut old = map::identity(self.extents.len() + 1);
        old.splice(axis..axis + 2, [Index::axis(axis) * &inner + Index::axis(axis + 1)]);
        let mut extents = self.extents.clone();
        extents.splice(axis..=axis, [outer, inner]);
        let count = self.eval.extents.len();
        Some(self.over(extents, count + usize::from(axis < count), &old))
    }

    /// Merges an axis with the next, where each address takes the two as one.
    fn merged(&self) -> Option<Eval> {
        let count = self.eval.extents.len();
        let axis = (0..self.extents.len() - 1).rev().find(|&axis| axis + 1 != count && self.runs_on(axis))?;
        let mut old = map::identity(self.extents.len() - 1);
        old.splice(axis..=axis, map::unflatten(&Index::axis(axis), &self.extents[axis..axis + 2]));
        let mut extents = self.extents.clone();
        extents.splice(axis..axis + 2, [&self.extents[axis] * &self.extents[axis + 1]]);
        let eval = self.over(extents, count - usize::from(axis < count), &old);
        // With open extents the quotients and remainders do not always cancel.
        let linear = |offset: &Index| offset.stride(Var::Axis(axis)).is_some();
        Axes::new(self.function, &eval, self.outer).offsets.iter().all(linear).then_some(eval)
    }

    fn runs_on(&self, axis: usize) -> bool {
        let contiguous = |offset: &Index| match [axis, axis + 1].map(|axis| offset.stride(Var::Axis(axis))) {
            [Some(outer), Some(inner)] => outer == inner * &self.extents[axis + 1],
            _ => false,
        };
        let length = (&self.extents[axis] * &self.extents[axis + 1]).fixed();
        let packable = |access: &Access| match [axis, axis + 1]
            .map(|axis| access.indices.iter().any(|index| index.uses_axis(axis)))
        {
            [false, false] => true,
            [true, true] => length.is_some(),
            _ => length.is_some_and(|length| length <= MOST_REPEATED) && !self.in_update(access),
        };
        let loads = self.eval.loads();
        let mut constants = loads
            .iter()
            .map(|load| &load.access)
            .filter(|access| self.function.bag_of(access.object).constant().is_some());
        !self.pinned(axis) && !self.pinned(axis + 1) && self.offsets.iter().all(contiguous) && constants.all(packable)
    }

    fn in_update(&self, access: &Access) -> bool {
        self.eval.update_loads().iter().any(|load| load.access == *access)
    }
}
