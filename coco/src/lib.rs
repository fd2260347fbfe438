//! The tensor representation of modelc.

mod cost_analysis;
mod error;
pub mod evaluate;
pub mod expr;
pub mod index;
mod module;
pub mod rules;
mod scalar;
pub mod schedule;
mod shuffle;
pub mod spec;
pub mod text;
mod verify;

pub use cost_analysis::{CostAnalysis, OpCounts};
pub use error::{Error, ErrorKind, Result};
pub use expr::{Expr, Op};
pub use index::{Index, Ranges};
pub use module::*;
pub use scalar::{Scalar, Type};
pub use schedule::Backend;
pub use shuffle::{Piece, Shuffle, Span};
