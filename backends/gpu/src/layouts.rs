//! The layouts that an Eval prefers: those that make its accesses coalesced and vectorised.
//!
//! Every penalty is below the cost of a Copy, since another launch costs more than uncoalesced reads from the cache.

use coco::expr::Access;
use coco::index::Var;
use coco::schedule::{Candidate, Want};
use coco::{Eval, Expr, Function, Index, Ranges};

/// The penalty in cycles for each element in the wrong layout: if a reduction reads it, and if it is accessed only
/// once.
const REPEATED: f64 = 1.4;
const ONCE: f64 = 0.4;

/// See [`coco::Backend::candidates`].
pub fn candidates(function: &Function, eval: &Eval, outer: &Ranges) -> Vec<Candidate> {
    let (ranges, outputs) = (eval.ranges(outer), eval.extents.len());
    let steps = |axis: usize| outer.typical(&ranges.axes[axis]);
    let want = |access: &Access, axis: usize, loss: f64| {
        let bag = function[access.object].bag;
        let at = ranges.simplify_all(&function.coordinates(access)).iter().rposition(|index| index.uses_axis(axis))?;
        let penalty = loss * outer.typical(&function[bag].elements()) as f64;
        function[bag].constant().is_none().then_some(Want { bag, axis: at, penalty })
    };
    let updates: Vec<&Access> = eval.update_loads().into_iter().map(|load| &load.access).collect();
    let finishing = Expr::parts_of(eval.accumulators.iter().map(|each| &each.init).chain([&eval.value]));
    let once: Vec<&Access> =
        finishing.into_iter().filter_map(Expr::as_load).map(|load| &load.access).chain([&eval.store]).collect();
    // A vector access needs an axis without guards, along which it stays aligned.
    let takes_vectors = |axis: usize| {
        let steps_by_one = |index: &Index| !index.uses_axis(axis) || index.as_var() == Some(Var::Axis(axis));
        let guarded = eval.loads().iter().flat_map(|load| &load.guards).any(|guard| guard.index.uses_axis(axis));
        steps(axis) >= 4 && !guarded && updates.iter().all(|access| access.indices.iter().all(steps_by_one))
    };
    let deepest = (outputs..ranges.axes.len()).max_by_key(|&axis| (takes_vectors(axis), steps(axis)));
    let points = outer.typical(&Index::product(&eval.extents)) as f64;
    let candidate = |written: Option<usize>, read: usize| {
        let reads = updates.iter().filter_map(|access| want(access, read, REPEATED));
        let rest = written.into_iter().flat_map(|axis| once.iter().filter_map(move |access| want(access, axis, ONCE)));
        let narrow = written.into_iter().chain([read]).filter(|&axis| !takes_vectors(axis)).count();
        Candidate { cycles: narrow as f64 * ONCE * points, wants: reads.chain(rest).collect() }
    };
    let long = (0..outputs).rev().filter(|&axis| steps(axis) > 1);
    match deepest {
        Some(deepest) if eval.is_contraction() => long.map(|axis| candidate(Some(axis), deepest)).collect(),
        _ => {
            let along = deepest.filter(|&axis| eval.fold().is_some() && takes_vectors(axis) && steps(axis) % 4 == 0);
            long.map(|axis| candidate(Some(axis), axis)).chain(along.map(|axis| candidate(None, axis))).collect()
        }
    }
}
