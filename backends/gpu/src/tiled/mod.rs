//! The parts of a kernel that multiplies tiles, which contractions and attention are both made of.
//!
//! Each factor is an `operand`, seen as rows of words of 32 bits whatever its type. `stages` bring panels of it into
//! shared memory, each warp adds their products to its `sums`, and `finish` takes those through the epilogue.

mod early;
mod finish;
mod operand;
mod stages;
mod sums;

pub use finish::{Epilogue, Finish, Results, early_operands};
pub use operand::{Operand, Route};
pub use stages::{Feed, Panel, Stages};
pub use sums::{Leaf, Sums, lane};

/// The least multiple of `step` that is no less.
pub fn round_up(number: i64, step: i64) -> i64 {
    ceil(number, step) * step
}

/// The quotient, rounded up.
pub fn ceil(number: i64, divisor: i64) -> i64 {
    number / divisor + i64::from(number % divisor > 0)
}
