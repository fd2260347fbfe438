//! Kernels as loops and vectors, and the phases that prepare them.

pub mod program;
