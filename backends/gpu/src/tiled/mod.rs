//! The parts of a kernel that multiplies tiles, which contractions and attention are both made of.
//!
//! Each factor is an `operand`, seen as rows of words of 32 bits whatever its type. `stages` bring panels of it into
//! shared memory, each warp adds their products to its `sums`, and `epilogue_writer` takes those through the epilogue.

mod accumulators;
mod epilogue;
mod operand;
mod pipeline;
mod prefetch;

pub use accumulators::{Accumulators, Leaf, lane};
pub use epilogue::{EpilogueCost, EpilogueWriter, OutputTile, prefetchable_loads};
pub use operand::{LoadPattern, Operand};
pub use pipeline::{Panel, PanelLoader, Pipeline};

/// The least multiple of `step` that is no less.
pub fn round_up(number: i64, step: i64) -> i64 {
    ceil(number, step) * step
}

/// The quotient, rounded up.
pub fn ceil(number: i64, divisor: i64) -> i64 {
    number / divisor + i64::from(number % divisor > 0)
}
