//! The Groups with contractions that a GPU's backend is offered.

use coco::{Eval, Function, Instr, Work};

use super::Cut;
use super::chain::Chain;

/// Each part of a kernel lengthens it, and all take the room of the largest.
const MOST_SIDE_BY_SIDE: usize = 4;

/// Extends the empty chain from one contraction through work on its rows to the next, as in attention. A tile is a row.
pub fn chained(mut chain: Chain, instrs: &[Instr]) -> Option<Cut> {
    let is_contraction = |instr: &Instr| instr.evals().iter().any(Eval::is_contraction);
    let (first, rest) = instrs.split_first().filter(|(first, _)| is_contraction(first))?;
    let last = rest.iter().position(is_contraction).filter(|&last| last > 0)?;
    chain.cuts_constants = true;
    [first].into_iter().chain(&rest[..=last]).try_for_each(|instr| chain.extend(instr))?;
    let locals = chain.locals();
    let bands = chain.shared.into_iter().map(|shared| (shared, 1)).collect();
    chain.evals.iter().all(Eval::is_rectangular).then_some(Cut { locals, bands, evals: chain.evals })
}

/// The first few instructions as one tile, if they are contractions of which none reads another's results, such as the
/// projections of one input.
pub fn side_by_side(function: &Function, instrs: &[Instr]) -> Option<Cut> {
    let (mut evals, mut written) = (Vec::new(), Vec::new());
    for instr in instrs.iter().take(MOST_SIDE_BY_SIDE) {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { break };
        let bag = function.bag_of(eval.store.object);
        let is_free = !bag.role.is_mutable() && bag.placement.is_none() && !function.is_data_dependent(&bag.shape);
        let is_ready = instr.reads(function).iter().all(|read| !written.contains(read));
        if !(is_free && is_ready && eval.is_contraction() && eval.is_rectangular()) {
            break;
        }
        written.push(function[eval.store.object].bag);
        evals.push(eval.clone());
    }
    (evals.len() > 1).then_some(Cut { evals, bands: Vec::new(), locals: Vec::new() })
}
