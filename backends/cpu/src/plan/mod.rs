//! The planner. For one Eval it chooses the order of the axes, the leaf and the register tile; `nests` chooses the
//! loops around several, and `winograd` the algorithm. `machine` has the cost model that they share.

mod blocks;
mod leaf;
mod machine;
mod matrix;
mod nests;
mod tile;
mod winograd;
mod workload;

use coco::expr::Form;
use coco::index::{Var, map};
use coco::schedule::{Candidate, Want};
use coco::spec::Spec;
use coco::{Eval, Function, Instr, Op, Ranges, Work};
use lowering::{Pattern, arrange};

pub use blocks::{Blocks, deal};
pub use leaf::{Instruction, Leaf, Product, fields, has_short_sums, integer_factor, multiplies_bf16};
pub use machine::{LINE_BYTES, Machine};
pub use nests::nests;
pub use tile::Costs;
use tile::Stepping;
pub use winograd::winograd;
pub use workload::Workload;

/// What a contraction loses if its broadcasts are far apart.
const SCATTERED_SHARE: f64 = 0.1;

/// The ways in which the reduction can step, with these of its axes innermost.
fn steppings(workload: &Workload, vector: usize, axes: std::ops::Range<usize>) -> Vec<Stepping> {
    let dots = axes.clone().filter(|&axis| workload.can_dot(axis)).map(Stepping::Dot);
    let leaves = workload.product.iter().flat_map(|product| &product.leaves);
    let words = axes.rev().flat_map(|axis| leaves.clone().map(move |&leaf| (axis, leaf)));
    let words = words.filter(|&(axis, leaf)| workload.can_take(leaf, vector, axis));
    let words = words.map(|(axis, leaf)| Stepping::Words(axis, leaf));
    [Stepping::Single].into_iter().chain(dots).chain(words).collect()
}

/// The Eval with the best schedule, and its cycles.
pub fn schedule(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> (Eval, f64) {
    ranked_schedule(function, eval, outer, spec, 0)
}

/// See [`coco::Backend::schedule`]. It takes the tile that has `rank` better ones, or else the worst.
pub fn ranked_schedule(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec, rank: usize) -> (Eval, f64) {
    let mut eval = arrange(function, eval, outer);
    // These functions are flat enough that their argument's last bit does not matter, and a division is slow.
    eval.rewrite(&mut |part| match part.form() {
        Form::Apply(Op::Erf | Op::Tanh, operands) => part.with_children(vec![operands[0].by_reciprocal()]),
        _ => part,
    });
    let mut orders = vec![eval];
    let (mut ways, mut order) = (Vec::new(), 0);
    while let Some(eval) = orders.get(order) {
        let workload = Workload::new(function, eval, outer, spec);
        let last = workload.extents.len() - 1;
        let dense = workload.updates().all(|operand| operand.pattern(last) == Pattern::Dense);
        let mut has_taps = false;
        for vector in (0..workload.outputs).rev() {
            for stepping in steppings(&workload, vector, last..last + 1) {
                let is_words = matches!(stepping, Stepping::Words(..));
                let interleaves = is_words && workload.is_window(vector);
                has_taps |= interleaves;
                if interleaves || order == 0 && (dense || !is_words) {
                    ways.extend(Costs::new(&workload, vector, stepping).tiles().into_iter().map(|way| (order, way)));
                }
            }
        }
        // A word of a window's taps down the image serves each tap across it.
        let swapped = (has_taps && order == 0).then(|| with_last_axes_swapped(eval, outer));
        orders.extend(swapped);
        order += 1;
    }
    ways.sort_by(|(_, a), (_, b)| a.1.total_cmp(&b.1));
    let (order, (schedule, cycles)) = ways[rank.min(ways.len() - 1)];
    (Eval { schedule: Some(schedule), ..orders.swap_remove(order) }, cycles)
}

/// See [`coco::Backend::cycles`].
pub fn cycles(function: &Function, instr: &Instr, spec: &Spec) -> f64 {
    let outer = instr.ranges(function);
    let each = |(n, eval): (usize, &Eval)| {
        let around = if let Work::Group(group) = &instr.work { group.around(n) } else { Vec::new() };
        let repeats: f64 = around.iter().map(|&at| outer.typical(&outer.tiles[at]) as f64).product();
        let (eval, arithmetic) = schedule(function, eval, &outer, spec);
        let weights = Workload::new(function, &eval, &outer, spec).constant_bytes();
        machine::overlapped(repeats * arithmetic, Machine::new(spec).cold(weights))
    };
    if let Work::Ordered(_) = instr.work { 0.0 } else { instr.evals().iter().enumerate().map(each).sum() }
}

fn with_last_axes_swapped(eval: &Eval, outer: &Ranges) -> Eval {
    let (mut axes, mut reduction) = (map::identity(eval.axes().len()), eval.reduction.clone());
    axes.last_chunk_mut::<2>().into_iter().chain(reduction.last_chunk_mut()).for_each(|pair| pair.reverse());
    eval.with_axes(eval.extents.clone(), reduction, &axes, outer)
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
        let broadcasts = workload.updates().filter(|each| !each.constant && !each.follows[vector]);
        for operand in broadcasts.filter(|_| stepping == Stepping::Single && outer.tiles.is_empty()) {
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
