//! What the importers share: operators as compositions of coco's primitives, and the graph that they build.
//!
//! An importer starts a [`Graph`] from [`PortFlags`], and calls an operator's function for each node. Those check their
//! operands, so no model makes them panic. Each result is a fresh bag: moving data is left to the passes to undo.
//!
//! Each of these uses only those below it.
//!
//! | Module | Its job |
//! |---|---|
//! | `carry`, `picture` | Change the ports of an imported function |
//! | `operators` | The operators, in a folder for each family |
//! | `row` | A row of an importer's table of operators |
//! | `input_shapes`, `fix`, `keep` | Apply `--shape`, `--dim`, `--fix` and `--keep` to a model's ports, and start its graphs |
//! | `graph` | Builds a coco function: primitives, constant folding, constraints on dimensions, and tracing |
//! | `limits` | The limits on a model, and the budget of an import |
//!
//! `catalogue`, `outline` and `metadata` hold what an importer reports without translating, and use none of them.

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

pub mod carry;
mod catalogue;
pub mod fix;
mod graph;
mod input_shapes;
pub mod keep;
pub mod limits;
pub mod metadata;
mod operators;
pub mod outline;
pub mod picture;
mod row;

pub use catalogue::{Catalogue, MissingOperators, is_listed};
pub use graph::{Granularity, Graph, Numerics, Tensor, Variable, extents, fixed};
pub use input_shapes::{Entry, Extent, Input, InputAxis, PortFlags};
pub use operators::*;
