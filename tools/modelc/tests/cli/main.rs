//! Uses the `modelc` program as a person would, in a temporary folder.

mod bench;
mod compile;
mod diff;
mod entries;
mod errors;
mod examples;
mod faults;
mod folder;
mod gpu;
mod inspect;
mod metadata;
mod onnx;
mod operators;
mod pictures;
mod quantised;
mod report;
mod run;
mod samples;
mod seeded;
mod shipping;
