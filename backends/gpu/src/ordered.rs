//! The schedule of an ordered Eval: one thread for each independent slice, with sequential loops inside.

use coco::expr::{Form, Lookup};
use coco::index::Var;
use coco::{Eval, Expr, Function, Index, Op};
use lowering::{Builder, EvalAnalysis, Ramp};

use crate::block::{delinearise, when_in_bounds};
use crate::teams;

/// The output axes whose steps may run at the same time.
pub fn parallel_axes(function: &Function, eval: &Eval) -> Vec<usize> {
    let even = |&axis: &usize| (0..axis).all(|outer| !eval.extents[axis].uses_axis(outer));
    let (mut axes, others): (Vec<_>, Vec<_>) =
        (0..eval.extents.len()).filter(even).partition(|&axis| function.is_independent(eval, axis));
    axes.extend(others.into_iter().find(|&axis| appends(function, eval, axis, &axes)));
    axes.sort();
    axes
}

/// Whether the axis's steps store one after another from a looked-up start, as a cache takes new tokens.
fn appends(function: &Function, eval: &Eval, axis: usize, parallel: &[usize]) -> bool {
    let [Lookup { value, .. }] = &eval.lookups[..] else { return false };
    let Form::Apply(Op::Add, terms) = value.form() else { return false };
    let is_start = |term: &Expr| {
        !term.uses_acc() && (0..eval.extents.len()).all(|other| parallel.contains(&other) || !term.uses_axis(other))
    };
    let (step, stored) = (Expr::index(Index::axis(axis)), function[eval.store.object].bag);
    [(0, 1), (1, 0)].into_iter().any(|(a, b)| terms[a] == step && is_start(&terms[b]))
        && function.coordinates(&eval.store).contains(&Var::Lookup(0).into())
        && eval.loads().iter().all(|load| function[load.access.object].bag != stored)
}

pub struct Slices<'a> {
    eval: &'a Eval,
    axes: Vec<usize>,
    extents: Vec<Index>,
}

impl<'a> Slices<'a> {
    pub fn new(function: &Function, eval: &'a Eval) -> Self {
        let axes = parallel_axes(function, eval);
        Slices { eval, extents: axes.iter().map(|&axis| eval.extents[axis].clone()).collect(), axes }
    }

    pub fn count(&self) -> Index {
        Index::product(&self.extents)
    }

    /// Computes the slice with this number, if there is one.
    pub fn write(&self, builder: &mut Builder, analysis: &EvalAnalysis<'a>, number: &Index) {
        when_in_bounds(builder, &[(number, &self.count())], |builder| {
            let slice = delinearise(builder, number, &self.extents, 1);
            self.nested(builder, analysis, &slice, &[]);
        });
    }

    fn nested(&self, builder: &mut Builder, analysis: &EvalAnalysis<'a>, slice: &[Index], origin: &[Index]) {
        let at = |next: Index| [origin, &[next]].concat();
        match (self.eval.extents.get(origin.len()), self.axes.binary_search(&origin.len())) {
            (_, Ok(n)) => self.nested(builder, analysis, slice, &at(slice[n].clone())),
            (Some(extent), _) => {
                builder.repeat(&extent.at(origin), 1, |builder, next| self.nested(builder, analysis, slice, &at(next)));
            }
            (None, _) => teams::serial(builder, self.eval, analysis, &[Ramp::new(origin.to_vec(), 0, 1)]),
        }
    }
}
