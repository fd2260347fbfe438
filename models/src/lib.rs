//! Test models: public ones fetched by checksum, small generated ones, and what LiteRT and ONNX Runtime make of both.

mod case;
pub mod conformance;
mod fetch;
mod manifest;
mod performance;
mod reference;

pub use case::{Case, Run, Tensor};
pub use fetch::fetch;
pub use manifest::{Entry, MANIFEST, Source};
pub use performance::{measure_list, measure_manifest};
pub use reference::{
    cases, faulty, quantise_onnx, quantised_layers, quantised_onnx, quantised_tflite, reference, text_encoder,
    tiny_networks,
};
