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

pub mod activation;
pub mod attention;
pub mod bits;
pub mod block_formats;
pub mod blocks;
pub mod broadcast;
mod catalogue;
pub mod compaction;
pub mod control;
pub mod convolution;
pub mod counters;
pub mod detection;
pub mod determinant;
pub mod diagonal;
mod dimensions;
pub mod dynamic_range;
pub mod einsum;
mod element;
pub mod elementwise;
pub mod experts;
pub mod extremum;
mod facts;
pub mod filtering;
mod formula;
mod graph;
pub mod indexing;
pub mod integer;
pub mod key_masks;
mod known;
pub mod limits;
pub mod linear_attention;
pub mod lists;
pub mod loss;
pub mod metadata;
mod missing;
mod namesakes;
pub mod ngrams;
pub mod normalisation;
pub mod outline;
pub mod packing;
pub mod padding;
pub mod patterns;
mod places;
pub mod pooling;
pub mod product;
pub mod quantised;
pub mod random;
pub mod recurrent;
pub mod reduction;
pub mod regions;
pub mod resize;
pub mod rounding;
pub mod sampling;
pub mod scaled;
pub mod scan;
pub mod scatter;
pub mod shape;
mod shapes;
pub mod slabs;
pub mod slicing;
pub mod sorting;
pub mod spacing;
pub mod special;
pub mod spectral;
mod stepwise;
pub mod suppression;
pub mod tables;
mod trace;
mod variable;
pub mod window;
pub mod zeros;

pub use catalogue::Catalogue;
pub use graph::{Graph, Tensor, extents};
pub use known::fixed;
pub use missing::Missing;
pub use quantised::Numerics;
pub use shapes::{Declared, Entry, Extent, Input, Shapes};
pub use variable::Variable;
