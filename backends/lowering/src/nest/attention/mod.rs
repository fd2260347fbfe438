//! Finding attention, and writing it as nests over blocks of keys.

pub mod pattern;
pub mod split;
pub mod writer;
