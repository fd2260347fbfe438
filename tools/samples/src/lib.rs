//! Reads the user's pictures, sounds and arrays as a library's inputs, for the verbs and for calibration.

pub mod array;
pub mod extents;
mod inputs;
pub mod listing;
pub mod metadata;
pub mod npy;
pub mod picture;
pub mod ports;
mod raw;
mod reader;
pub mod search;
pub mod seeded;
mod sound;

use std::fmt::Display;

pub use reader::{Reader, Reading};

/// A shape, for messages.
pub fn list(extents: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", extents.into_iter().map(|extent| extent.to_string()).collect::<Vec<_>>().join(", "))
}
