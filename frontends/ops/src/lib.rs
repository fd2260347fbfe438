//! Operators as compositions of coco's primitives, written once for every model format.
//!
//! An importer starts a [`Graph`] from [`Shapes`], and calls the functions of these modules for each node. They check
//! their operands, so no model makes them panic. Each result is a fresh bag: moving data is left to the passes to undo.

/// Returns an `Invalid` error with the message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(coco::Error::invalid(format!($($message)+)));
        }
    };
}

/// Returns an `Unsupported` error with the message if the condition holds.
#[macro_export]
macro_rules! unsupported_if {
    ($condition:expr, $($message:tt)+) => {
        if $condition {
            return Err(coco::Error::unsupported(format!($($message)+)));
        }
    };
}

mod catalogue;
mod graph;
mod input_shapes;
pub mod limits;
pub mod metadata;
mod operators;
pub mod outline;

pub use catalogue::{Catalogue, MissingOperators, is_listed};
pub use graph::{Granularity, Graph, Numerics, Tensor, Variable, extents, fixed};
pub use input_shapes::{Entry, Extent, Input, InputAxis, Shapes};
pub use operators::*;
