//! Products with open rows get a version for so few rows that a tile would be idle, as when a model makes one token.

use coco::index::{Var, map};
use coco::schedule::Nest;
use coco::{Eval, Function, Group, Index, Ranges, Work};
use lowering::nest::at_least;

use crate::contraction::LEAST_EXTENT;
use crate::{Hardware, kernel};

pub fn nests(function: &Function, hardware: &Hardware) -> Vec<Nest> {
    let large = Ranges { small: Vec::new(), ..function.ranges() };
    let nest = |position: usize| {
        let instr = &function.body[position];
        let is_whole = match &instr.work {
            Work::Group(group) => group.counters().is_empty(),
            work => matches!(work, Work::Eval(Eval { schedule: Some(_), .. })),
        };
        let is_fresh = instr.writes(function).iter().all(|&bag| !function[bag].role.is_mutable());
        (is_whole && is_fresh).then_some(())?;
        kernel::contractions(function, instr.evals(), &large, hardware)?;
        let (rows, few): (Vec<Index>, Vec<Eval>) =
            instr.evals().iter().map(|eval| few_rows(function, eval)).collect::<Option<_>>()?;
        let is_many = rows.iter().all(|own| *own == rows[0]).then(|| at_least(&rows[0], LEAST_EXTENT))?;
        let versions = [(Index::ONE - &is_many, few), (is_many, instr.evals().to_vec())];
        let works = versions.map(|(test, evals)| Work::Group(Group::new(vec![test], evals)));
        Some(Nest { replaces: vec![position], works: works.into() })
    };
    (0..function.body.len()).filter_map(nest).collect()
}

/// The rows that share the weights, if they may be few, and the Eval for when they are.
fn few_rows(function: &Function, eval: &Eval) -> Option<(Index, Eval)> {
    let weights = eval.factors()?.into_iter().find(|factor| function.is_constant(factor))?;
    let axes = || (0..eval.extents.len()).filter(|&axis| !weights.uses_axis(axis));
    let (rows, mut extents) = (Index::product(axes().map(|axis| &eval.extents[axis])), eval.extents.clone());
    let least = rows.evaluate(&|var| if let Var::Dim(n) = var { function.dims[n].min.max(1) } else { 0 });
    ((1..LEAST_EXTENT).contains(&least) && eval.reduction.iter().all(|it| it.fixed().is_some())).then_some(())?;
    axes().for_each(|axis| extents[axis] = extents[axis].lesser(LEAST_EXTENT - 1));
    let few = eval.with_axes(extents, eval.reduction.clone(), &map::identity(eval.axes().len()), &function.ranges());
    (!function.is_data_dependent([&rows])).then_some((rows, Eval { schedule: eval.schedule, ..few }))
}
