//! Products that share a launch.

use std::ops::Range;

use coco::{Eval, Function, Work};
use lowering::nest::Tiling;

/// Each part of a kernel lengthens it, and all take the room of the largest.
const MOST_SIDE_BY_SIDE: usize = 4;

/// The first few instructions as one tile, if they are products of which none reads another's results, such as the
/// projections of one input.
pub fn side_by_side(function: &Function, positions: Range<usize>) -> Option<Tiling> {
    let (mut evals, mut written) = (Vec::new(), Vec::new());
    for instr in function.body[positions.clone()].iter().take(MOST_SIDE_BY_SIDE) {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { break };
        let bag = function.bag_of(eval.store.object);
        let is_free = !bag.role.is_mutable() && bag.placement.is_none() && !function.is_data_dependent(&bag.shape);
        let is_ready = instr.reads(function).iter().all(|read| !written.contains(read));
        let has_weights = eval.factors().into_iter().flatten().any(|factor| function.is_constant(factor));
        if !(is_free && is_ready && (has_weights || eval.is_contraction()) && eval.is_rectangular()) {
            break;
        }
        written.push(function[eval.store.object].bag);
        evals.push(eval.clone());
    }
    let positions = positions.take(evals.len()).collect();
    (evals.len() > 1).then_some(Tiling { positions, evals, cuts: Vec::new(), locals: Vec::new() })
}
