//! Runs reference implementations of a model, and compares a compiled library with them.

pub mod python;
