//! Uses the `modelc` program as a person would, in a temporary folder.
//!
//! A test that takes several seconds is in a module named `slow`, so that `--skip slow::` leaves it out.

mod bench;
mod compile;
mod diff;
mod entries;
mod errors;
mod examples;
mod faults;
mod firmware;
mod folder;
mod folders;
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
