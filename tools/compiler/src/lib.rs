//! Compiles a TFLite or ONNX file into a native library: options in, artifact out.
//!
//! [`compile`] gives a library to write or load, and [`embed`] puts a model inside a Rust program from its `build.rs`.
//! A panic inside the compiler comes back as an [`ErrorKind::Bug`], after the process's panic hook has seen it.
//!
//! ```no_run
//! use modelc_compiler::{Options, compile};
//!
//! let options = Options::default().target("x86-64-v3").shape("1,3,224,224");
//! compile("model.onnx", &options)?.write("model.so")?;
//! # Ok::<(), modelc_compiler::Error>(())
//! ```

#![warn(missing_docs)]

mod artifact;
mod budget;
mod compile;
mod embed;
mod error;
mod host;
mod import;
mod naming;
mod narrowing;
mod options;
mod pipeline;
mod report;
mod source;
#[doc(hidden)]
pub mod stages;
mod target;
mod threads;
mod variants;

pub use artifact::Artifact;
pub use compile::{Event, compile, compile_watched};
pub use embed::embed;
pub use error::{Error, ErrorKind, Result};
pub use ops::picture::Layout;
pub use options::{Emit, Numerics, Optimise, Options, Precision};
pub use pipeline::{passes, pipeline};
pub use target::{Target, target_specs, targets};
