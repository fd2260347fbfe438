//! Which jobs may prefetch past their own constants, into those of the next jobs.
//!
//! A prefetch of a page that nothing has touched walks the page tables each time, which can triple a product's time.

use std::collections::BTreeMap;
use std::ops::Range;

use coco::spec::Spec;
use coco::{BagId, Eval, Function, Instr, Work};

use super::Job;

/// The bytes around a page of a file that Linux maps when it is first touched.
const MAPPED_TOGETHER: usize = 64 << 10;

/// Sets [`Job::has_runway`]. Constants lie in the order of their first use, and `numbers` has each instruction's jobs.
pub fn mark(function: &Function, body: &[Instr], jobs: &mut [Job], numbers: &[Range<u32>], spec: &Spec) {
    let size = |bag: BagId| function[bag].constant().map_or(0, |data| data.len());
    // A gap starts where a run may not read on: at a table that is looked up, at control flow, and at the end.
    let (mut ends, mut gaps, mut length, mut reaches) = (BTreeMap::new(), Vec::new(), 0, Vec::new());
    for (instr, own) in body.iter().zip(numbers) {
        gaps.extend(matches!(instr.work, Work::Control(_)).then_some(length));
        for number in own.clone().map(|number| number as usize) {
            let evals = &jobs[number].nest.evals;
            for load in evals.iter().flat_map(Eval::loads) {
                let bag = function[load.access.object].bag;
                let end = *ends.entry(bag).or_insert_with(|| {
                    gaps.extend((!load.lookups.is_empty() && size(bag) > MAPPED_TOGETHER).then_some(length));
                    length += size(bag);
                    length
                });
                let reach = end + size(bag).min(spec.cache_bytes(2) as usize / 2);
                reaches.extend(evals.iter().any(|eval| eval.factors().is_some()).then_some((number, end, reach)));
            }
        }
    }
    gaps.push(length);
    for (number, end, reach) in reaches {
        jobs[number].has_runway &= gaps[gaps.partition_point(|&gap| gap < end)] >= reach;
    }
}
