//! Choosing how an Eval runs: the order of its axes, the axis of its vectors and the size of its tile.

mod arrange;
mod cost;
mod nest;

use coco::index::Var;
use coco::schedule::{Candidate, Want};
use coco::spec::Spec;
use coco::{Eval, Function, Ranges};

pub use cost::Costs;
pub use nest::{Nest, Spread};

/// See [`coco::Backend::schedule`]. It also gives the cycles.
pub fn schedule(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> (Eval, f64) {
    let mut eval = arrange::arrange(function, eval, outer);
    let nest = Nest::new(function, &eval, outer, spec);
    let last = nest.extents.len() - 1;
    let dots = [None].into_iter().chain(nest.can_dot(last).then_some(Some(last)));
    let ways = dots.flat_map(|dot| (0..nest.outputs).rev().map(move |vector| (vector, dot)));
    let best = ways.map(|(vector, dot)| Costs::new(&nest, vector, dot).best()).min_by(|a, b| a.1.total_cmp(&b.1));
    let (schedule, cycles) = best.expect("there is an output axis");
    eval.schedule = Some(schedule);
    (eval, cycles)
}

/// See [`coco::Backend::candidates`].
pub fn candidates(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate> {
    let nest = Nest::new(function, eval, outer, spec);
    let ranges = eval.ranges(outer);
    let candidate = |(vector, dot): (usize, Option<usize>)| {
        let mut costs = Costs::new(&nest, vector, dot);
        let mut wanted = Vec::new();
        for (n, operand) in nest.operands.iter().enumerate().filter(|(_, operand)| !operand.constant) {
            let axis = costs.lane_axis(operand);
            let coordinates = ranges.simplify_all(&function.coordinates(operand.access));
            // Where the axis runs on through several of the bag's, the last of them is the one that steps.
            if let Some(at) = coordinates.iter().rposition(|index| index.uses_axis(axis)) {
                let step = coordinates[at].stride(Var::Axis(axis)).and_then(|step| step.fixed());
                costs.spreads[n] = step.map_or(Spread::Dense, Spread::of_stride);
                wanted.push((n, function[operand.access.object].bag, at));
            }
        }
        let (schedule, cycles) = costs.best();
        let want = |(n, bag, axis): (usize, _, usize)| {
            let mut without = costs.clone();
            without.spreads[n] = Spread::Apart;
            Want { bag, axis, penalty: without.cycles(&schedule) - cycles }
        };
        Candidate { cycles, wants: wanted.into_iter().map(want).collect() }
    };
    let dots =
        [None].into_iter().chain((nest.outputs..nest.extents.len()).filter(|&axis| nest.can_dot(axis)).map(Some));
    let vectors = || (0..nest.outputs).rev().filter(|&axis| nest.extents[axis] > 1);
    dots.flat_map(|dot| vectors().map(move |vector| (vector, dot))).map(candidate).collect()
}
