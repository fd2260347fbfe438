//! Test models: public ones fetched by checksum, small generated ones, and what LiteRT and ONNX Runtime make of both.

mod case;
mod fetch;
mod manifest;
mod reference;

pub use case::{Case, Run, Tensor};
pub use fetch::fetch;
pub use manifest::{Entry, MANIFEST, Wheel};
pub use reference::{cases, faulty, reference};
