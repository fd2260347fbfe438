//! Uses the `modelc` program as a person would, in a temporary folder.

mod compile;
mod errors;
mod folder;
mod onnx;
mod pictures;
mod run;
