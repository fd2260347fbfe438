//! Describes a model or a compiled library as JSON, and draws a model's graph for Graphviz.

pub mod dot;
mod library;
mod model;

pub use library::describe_library;
pub use model::describe_model;
