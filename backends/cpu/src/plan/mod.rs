//! Choosing how an Eval runs: the order of its axes, the axis of its vectors and the size of its tile.

mod cost;
mod leaf;
mod workload;

use coco::index::Var;
use coco::schedule::{Candidate, Want};
use coco::spec::Spec;
use coco::{Eval, Function, Ranges};
use lowering::{Pattern, arrange};

pub use cost::Costs;
use cost::Stepping;
pub use leaf::{Leaf, integer_factor};
pub use workload::Workload;

/// What a contraction loses if its broadcasts are far apart.
const SCATTERED_SHARE: f64 = 0.1;

/// The ways in which the reduction can step, with these of its axes innermost.
fn steppings(workload: &Workload, vector: usize, axes: std::ops::Range<usize>) -> Vec<Stepping> {
    let dots = axes.clone().filter(|&axis| workload.can_dot(axis)).map(Stepping::Dot);
    let words = axes.rev().filter(|&axis| workload.can_take_words(vector, axis)).map(Stepping::Words);
    [Stepping::Single].into_iter().chain(dots).chain(words).collect()
}

/// See [`coco::Backend::schedule`]. It also gives the cycles.
pub fn schedule(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> (Eval, f64) {
    let mut eval = arrange(function, eval, outer);
    let workload = Workload::new(function, &eval, outer, spec);
    let last = workload.extents.len() - 1;
    let dense = workload.updates().all(|operand| operand.pattern(last) == Pattern::Dense);
    let mut ways = Vec::new();
    for vector in (0..workload.outputs).rev() {
        let possible = |stepping: &Stepping| dense || *stepping != Stepping::Words(last);
        let steppings = steppings(&workload, vector, last..last + 1).into_iter().filter(possible);
        ways.extend(steppings.map(|stepping| Costs::new(&workload, vector, stepping).best()));
    }
    let best = ways.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
    let (schedule, cycles) = best.expect("there is an output axis");
    eval.schedule = Some(schedule);
    (eval, cycles)
}

/// See [`coco::Backend::candidates`].
pub fn candidates(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate> {
    let workload = Workload::new(function, eval, outer, spec);
    let ranges = eval.ranges(outer);
    let candidate = |vector: usize, stepping: Stepping| {
        let mut costs = Costs::new(&workload, vector, stepping);
        let mut wanted = Vec::new();
        for (n, operand) in workload.operands.iter().enumerate().filter(|(_, operand)| !operand.constant) {
            let axis = costs.lane_axis(operand);
            let coordinates = ranges.simplify_all(&function.coordinates(operand.access));
            // Where the axis runs on through several of the bag's, the last of them is the one that steps.
            if let Some(at) = coordinates.iter().rposition(|index| index.uses_axis(axis)) {
                let step = coordinates[at].stride(Var::Axis(axis)).and_then(|step| step.fixed());
                costs.patterns[n] = step.map_or(Pattern::Dense, Pattern::of_stride);
                wanted.push((n, function[operand.access.object].bag, at));
            }
        }
        let (schedule, cycles) = costs.best();
        let want = |(n, bag, axis): (usize, _, usize)| {
            let mut without = costs.clone();
            without.patterns[n] = Pattern::Gather;
            Want { bag, axis, penalty: without.cycles(&schedule) - costs.cycles(&schedule) }
        };
        let mut wants: Vec<Want> = wanted.into_iter().map(want).collect();
        // What is broadcast is best read in order too: its lines then serve many steps.
        for operand in
            workload.updates().filter(|each| stepping == Stepping::Single && !each.constant && !each.follows[vector])
        {
            let deepest = (workload.outputs..workload.extents.len()).max_by_key(|&axis| workload.extents[axis]);
            let coordinates = ranges.simplify_all(&function.coordinates(operand.access));
            let long = deepest.filter(|&axis| workload.extents[axis] >= workload.lanes);
            let axis = long.and_then(|axis| coordinates.iter().rposition(|index| index.uses_axis(axis)));
            wants.extend(axis.map(|axis| Want {
                bag: function[operand.access.object].bag,
                axis,
                penalty: SCATTERED_SHARE * cycles,
            }));
        }
        let is_last = |want: &Want| {
            function[want.bag].order().into_iter().rfind(|&axis| !function[want.bag].shape[axis].is(1))
                == Some(want.axis)
        };
        let merges =
            workload.accumulators == 0 && workload.extents[vector] % workload.lanes != 0 && wants.iter().all(is_last);
        // A short axis may merge with the next, where it already lies innermost.
        Candidate {
            cycles: if merges { cycles.min(self::schedule(function, eval, outer, spec).1) } else { cycles },
            wants,
        }
    };
    let vectors = (0..workload.outputs).rev().filter(|&axis| workload.extents[axis] > 1);
    let ways = |vector| {
        steppings(&workload, vector, workload.outputs..workload.extents.len()).into_iter().map(move |way| (vector, way))
    };
    vectors.flat_map(ways).map(|(vector, stepping)| candidate(vector, stepping)).collect()
}
