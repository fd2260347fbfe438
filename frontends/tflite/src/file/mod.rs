//! Reads a file. Nothing here knows what an operator does.

pub mod declarations;
pub mod entry;
pub mod flexbuffer;
pub mod metadata;
mod model;
pub mod names;
pub mod outline;
mod packed;
mod quantisation;
pub mod schema;
mod sparse;
pub mod subgraph;
pub mod unknown_fields;

pub use model::{File, item, numbers, recognise, text};
