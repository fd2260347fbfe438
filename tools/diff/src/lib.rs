//! Runs reference implementations of a model, and compares a compiled library with them.
//!
//! The caller runs the library. A [`Comparison`] takes each sample's inputs and outputs, runs the reference on the
//! same, and shows the result. A [`Probe`] lets it look at every layer.

mod comparison;
mod layers;
mod model;
mod module_stepper;
mod nodes;
mod probe;
pub mod python;
mod random_nodes;
mod reference;
mod show;
mod tensors;
mod tolerance;
mod variants;

pub use comparison::Comparison;
pub use layers::{Fault, Layer};
pub use model::Model;
pub use probe::Probe;
pub use reference::Against;
pub use tolerance::Overrides;
pub use variants::Variants;
