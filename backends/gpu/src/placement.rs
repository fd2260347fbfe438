//! Finds the instructions that stay on the host: those that only decide shapes or control flow, and long runs of steps
//! that each need the one before.

use coco::{BagId, Function, Index, Role, Uses, Work};

use crate::ordered;

/// Shape arithmetic is small. Past this many steps the GPU wins, and only its result comes over.
const MOST_DECIDING_STEPS: i64 = 256;

/// A GPU's thread takes about as long for this many dependent steps as two transfers do.
const MOST_SEQUENTIAL_STEPS: i64 = 256;

/// A core is about as fast as this many threads that wait for memory at every step.
const THREADS_OF_A_CORE: i64 = 64;

/// Their positions, in rising order, each with what part of its source nodes it is.
pub fn on_host(function: &Function) -> Vec<(usize, &'static str)> {
    let (uses, ranges) = (Uses::of(function), function.ranges());
    let count = |extents: &[Index]| ranges.typical(&Index::product(extents));
    let is_sequential = |position: usize| {
        let Work::Ordered(eval) = &function.body[position].work else { return false };
        let parallel = ordered::parallel_axes(function, eval).into_iter().map(|axis| eval.extents[axis].clone());
        let threads = count(&parallel.collect::<Vec<_>>()).max(1);
        threads < THREADS_OF_A_CORE && (!eval.is_rectangular() || count(&eval.axes()) / threads > MOST_SEQUENTIAL_STEPS)
    };
    let may_decide = |position: usize| {
        let instr = &function.body[position];
        let small = |bag: BagId| {
            matches!(function[bag].role, Role::Temporary | Role::Variable)
                && count(&function[bag].shape) <= MOST_DECIDING_STEPS
        };
        !matches!(instr.work, Work::Control(_) | Work::Group(_))
            && instr.writes(function).into_iter().all(small)
            && instr.evals().iter().all(|eval| count(&eval.axes()) <= MOST_DECIDING_STEPS)
    };
    // A loop's counter feeds itself, so every candidate counts as deciding until one of its readers does not.
    let mut decides: Vec<bool> = (0..function.body.len()).map(may_decide).collect();
    let mut pending: Vec<usize> = (0..decides.len()).filter(|&position| !decides[position]).collect();
    while let Some(position) = pending.pop() {
        let instr = &function.body[position];
        for bag in instr.reads(function).into_iter().filter(|_| !matches!(instr.work, Work::Control(_))) {
            pending.extend(uses.writers(bag).iter().filter(|&&writer| std::mem::take(&mut decides[writer])));
        }
    }
    let part = |position| {
        if decides[position] {
            Some("shapes or control flow")
        } else {
            is_sequential(position).then_some("a sequential part")
        }
    };
    (0..decides.len()).filter_map(|position| Some((position, part(position)?))).collect()
}
