//! How the lanes of one vector lie in memory.

use coco::Index;
use coco::index::Var;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// All at one element.
    Same,
    Dense,
    /// This many elements apart, which is few enough to load those between and drop them.
    Near(i64),
    Apart,
}

impl Spread {
    pub fn of_stride(stride: i64) -> Spread {
        match stride {
            0 => Spread::Same,
            1 => Spread::Dense,
            -1 | 2..=4 => Spread::Near(stride),
            _ => Spread::Apart,
        }
    }

    pub fn of(offset: &Index, var: Var) -> Spread {
        offset.stride(var).and_then(|stride| stride.fixed()).map_or(Spread::Apart, Spread::of_stride)
    }
}
