//! Uses the `modelc` program as a person would, in a temporary folder.

mod bench;
mod compile;
mod diff;
mod errors;
mod examples;
mod faults;
mod folder;
mod gpu;
mod inspect;
mod onnx;
mod operators;
mod pictures;
mod quantised;
mod report;
mod run;
mod samples;
mod shipping;
