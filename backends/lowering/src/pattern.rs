//! Access patterns: how the lanes of one vector lie in memory.

use coco::Index;
use coco::index::Var;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// All at one element.
    Broadcast,
    Dense,
    /// This many elements apart, which is few enough to load those between and drop them.
    Strided(i64),
    /// Anywhere, so that each lane is an access of its own.
    Gather,
}

impl Pattern {
    pub fn of_stride(stride: i64) -> Pattern {
        match stride {
            0 => Pattern::Broadcast,
            1 => Pattern::Dense,
            -1 | 2..=4 => Pattern::Strided(stride),
            _ => Pattern::Gather,
        }
    }

    pub fn of(offset: &Index, var: Var) -> Pattern {
        offset.stride(var).and_then(|stride| stride.fixed()).map_or(Pattern::Gather, Pattern::of_stride)
    }
}
