//! Attention: many queries take one kernel with a running softmax, and a few have their keys split between blocks.

use coco::schedule::Nest;
use coco::{Function, Index, Uses, Work};
use lowering::nest::at_least;
use lowering::nest::attention::pattern::{Attention, SCORES};
use lowering::nest::attention::split::Split;

use super::runs_as_one;
use crate::Hardware;
use crate::contraction::LEAST_EXTENT;

/// A block of threads takes these keys in about one trip to memory. Each head has its own, since blocks are scarce, and
/// a launch that finds hidden keys would cost more than it saves.
const SPLIT: Split = Split { keys: 128, most_sharing: 1, prepares: false };

/// The nest for the attention whose scores are computed at this position.
pub fn nest(function: &mut Function, uses: &Uses, position: usize, hardware: &Hardware) -> Option<Nest> {
    let attention = Attention::at(function, uses, position)?;
    let (count, tiling, ranges) = (attention.query_count(), &attention.tiling, function.ranges());
    let ((fewest, most), mut works) = (ranges.bounds(&count), Vec::new());
    let is_long = ranges.bounds(&tiling.evals[SCORES].extents[attention.key_axis]).1 > SPLIT.keys;
    // Where the keys are the queries, they are few too.
    let has_few = fewest < LEAST_EXTENT && is_long && tiling.evals[SCORES].extents[attention.key_axis] != count;
    let is_many = (has_few && most >= LEAST_EXTENT).then(|| at_least(&count, LEAST_EXTENT));
    if !has_few || is_many.is_some() {
        let mut group = Some(tiling.group(function)).filter(|group| runs_as_one(function, group, hardware))?;
        group.tiles.extend(is_many.clone());
        works.push(Work::Group(group));
    }
    if has_few {
        works.extend(SPLIT.write(
            function,
            &attention,
            is_many.map(|is_many| (Index::ONE - is_many, LEAST_EXTENT - 1)),
        ));
    }
    Some(Nest { replaces: tiling.positions.clone(), works })
}
