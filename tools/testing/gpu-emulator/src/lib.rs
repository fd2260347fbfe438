//! A test build of `libcuda.so.1` that interprets PTX, and reports what a GPU would let pass in silence.
//!
//! `ptx` parses a module, `decode` turns its kernels into a `program`, and `run` executes that a warp at a time over
//! `memory`, which checks every access. [`Device`] is the safe way in, and `driver` puts the C interface over it.

mod decode;
mod device;
mod driver;
mod fault;
mod installed;
mod launch;
mod memory;
mod module;
mod number;
mod program;
mod ptx;
mod registers;
mod run;

pub use device::{Config, Device};
pub use fault::{Fault, FaultKind, Place};
pub use installed::{Installed, shared_build};
pub use launch::Launch;
pub use module::Module;
