//! Finds the instructions that stay on the host: those that only compute shapes or branch conditions, and long
//! sequential loops.

use coco::{BagId, Function, Index, Role, Uses, Work};

use crate::ordered;

/// The largest computation of shapes or conditions that stays on the host. A larger one runs on the GPU, and its result
/// is copied back.
const MOST_DECIDING_STEPS: i64 = 256;

/// A GPU's thread takes about as long for this many dependent steps as two transfers do.
const MOST_SEQUENTIAL_STEPS: i64 = 256;

/// A CPU core is about as fast as this many latency-bound GPU threads.
const THREADS_OF_A_CORE: i64 = 64;

/// The host instructions' positions, ascending, each with the reason, as words for a message.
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
    // Start optimistic, since a loop counter depends on itself. Then drop each candidate whose result the GPU reads.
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
