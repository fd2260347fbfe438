//! The open dimensions of an imported function, once some of its inputs no longer give theirs.

use std::collections::BTreeMap;

use coco::index::Var;
use coco::{Constraint, Control, Dim, Function, Index, Relation, Work};

use crate::graph::constraints::dims_of;

/// Formulas for some dimensions.
#[derive(Clone, Default)]
pub struct Values(pub BTreeMap<usize, Index>);

impl Values {
    /// What the function's equations say of the dimensions that are not given, in terms of the others.
    pub fn solved(function: &Function, is_given: impl Fn(usize) -> bool) -> Values {
        let mut values = Values::default();
        for constraint in function.constraints.iter().filter(|each| each.relation == Relation::Zero) {
            let zero = values.apply(&constraint.index);
            let sign = |dim| zero.stride(Var::Dim(dim))?.fixed().filter(|sign| sign.abs() == 1 && !is_given(dim));
            if let Some((dim, sign)) = dims_of(&zero).into_iter().rev().find_map(|dim| Some((dim, sign(dim)?))) {
                let own = Values([(dim, Index::dim(dim) - &zero * sign)].into());
                values.0.values_mut().for_each(|value| *value = own.apply(value));
                values.0.extend(own.0);
            }
        }
        values
    }

    pub fn apply(&self, index: &Index) -> Index {
        index.substitute(&|var| if let Var::Dim(n) = var { self.0.get(&n).cloned() } else { None })
    }
}

/// Replaces dimensions by their formulas, which keep their bounds, and adds open ones after the other open ones. Gives
/// what each old dimension has become, and the number of the first new one.
pub fn replace(function: &mut Function, values: &Values, added: Vec<Dim>) -> (Values, usize) {
    let (old, ranges) = (function.dims.to_vec(), function.ranges());
    for (&n, value) in &values.0 {
        let Dim { name, min, max, .. } = &old[n];
        let message = format!("{} must be from {min} to {max}", name.as_deref().unwrap_or("a dimension"));
        let bounds = [value - *min, Index::from(*max) - value].into_iter().filter(|index| !ranges.nonnegative(index));
        let constraint = |index| Constraint { index, relation: Relation::NotNegative, message: message.clone() };
        function.constraints.extend(bounds.map(constraint));
    }
    let kept: Vec<usize> = (0..old.len()).filter(|n| !values.0.contains_key(n)).collect();
    let (open, count) = (kept.iter().filter(|&&n| !old[n].defined).count(), added.len());
    let number = |n: usize| kept.partition_point(|&other| other < n) + if old[n].defined { count } else { 0 };
    let mut all = Values(kept.iter().map(|&n| (n, Index::dim(number(n)))).collect());
    let formulas: Vec<_> = values.0.iter().map(|(&n, value)| (n, all.apply(value))).collect();
    all.0.extend(formulas);
    *function.dims = kept.iter().map(|&n| old[n].clone()).collect();
    function.dims.splice(open..open, added);

    let mut indices: Vec<&mut Index> = function.bags.iter_mut().flat_map(|bag| &mut bag.shape).collect();
    indices.extend(function.objects.iter_mut().flat_map(|object| object.shape.iter_mut().chain(&mut object.map)));
    indices.extend(function.constraints.iter_mut().map(|constraint| &mut constraint.index));
    for instr in &mut function.body {
        match &mut instr.work {
            Work::Eval(eval) | Work::Ordered(eval) => {
                eval.exprs_mut().for_each(|expr| *expr = expr.map_indices(&|index| all.apply(index)));
                indices.extend(eval.extents.iter_mut().chain(&mut eval.reduction).chain(&mut eval.store.indices));
                indices.extend(eval.lookups.iter_mut().map(|lookup| &mut lookup.extent));
            }
            Work::Control(Control::Define { dims, .. }) => dims.iter_mut().for_each(|n| *n = number(*n)),
            Work::Control(Control::If(index) | Control::Break(index) | Control::Require(Constraint { index, .. })) => {
                indices.push(index);
            }
            Work::Control(_) | Work::Copy { .. } => {}
            Work::Shuffle(_) | Work::Group(_) => unreachable!("no importer makes these"),
        }
    }
    indices.into_iter().for_each(|index| *index = all.apply(index));
    function.constraints.retain(|constraint| !constraint.index.is(0));
    (all, open)
}
