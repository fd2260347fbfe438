//! The building blocks of a tiled matrix product, shared by contractions and attention.
//!
//! Each `operand` is seen as rows of 32-bit words, whatever its type. The `pipeline` loads panels of them into shared
//! memory, each warp multiplies those into its `accumulators`, and the `epilogue` computes and stores the results.

mod accumulators;
mod epilogue;
mod operand;
mod pipeline;
mod prefetch;

pub use accumulators::{Accumulators, Leaf, lane};
pub use epilogue::{EpilogueCost, EpilogueWriter, OutputTile, prefetchable_loads};
pub use operand::{LoadPattern, Operand};
pub use pipeline::{Panel, PanelLoader, Pipeline};

/// Rounds up to a multiple of `step`.
pub fn round_up(number: i64, step: i64) -> i64 {
    ceil(number, step) * step
}

/// The quotient, rounded up.
pub fn ceil(number: i64, divisor: i64) -> i64 {
    number / divisor + i64::from(number % divisor > 0)
}
