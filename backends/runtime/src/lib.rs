//! Loads and runs libraries that modelc compiled.
//!
//! A [`Library`] holds a model's code and weights. Each [`Session`] of it has its own memory, state and threads.
//! Inputs are borrowed from the caller and outputs from the session, so a run copies nothing. Sessions are `Send`.
//!
//! ```
//! use modelc_runtime::{Library, Options, ndarray::array};
//! # let (_folder, path) = include!("../tests/support/relu.rs");
//!
//! // SAFETY: modelc wrote this file, and nothing changes it while it is loaded.
//! let library = unsafe { Library::load(path) }?;
//! let mut session = library.session(&Options::default())?;
//! let outputs = session.run(&[array![[-1.0_f32, 2.0, -3.0]].view().into()])?;
//! assert_eq!(outputs[0].view::<f32>()?.sum(), 2.0);
//! # Ok::<(), modelc_runtime::Error>(())
//! ```
//!
//! [`Input`] shows ports by name, [`include_model!`] a model that `build.rs` compiles into the program, and
//! [`Session::beside`] and [`Options::parallel_for`] how sessions share the cores.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod abi;
mod element;
mod error;
mod library;
mod linked;
mod options;
mod port;
mod session;
mod tensor;
mod typed;

pub use element::{DataType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half;
pub use library::Library;
pub use ndarray;
pub use options::{Options, Processor};
pub use port::{Dim, Entry, Port, Quantisation};
pub use session::Session;
pub use tensor::Tensor;
pub use typed::{Argument, Input, Output, Outputs};
