//! Compiles models into libraries, runs them, and compares the results with LiteRT's and ONNX Runtime's.

mod aarch64;
mod c_program;
mod conformance;
mod generated;
mod gpu;
mod harness;
mod microcontroller;
mod numerics;
mod passes;
mod platforms;
mod public;
mod quantised_onnx;
mod quantised_tflite;
mod selection;
mod state;
mod variants;
mod web;
