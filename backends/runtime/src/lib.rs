//! Loads and runs libraries that modelc compiled.
//!
//! A [`Library`] holds a model's code and weights. Each [`Session`] of it has its own memory, state and threads.
//! Inputs are borrowed from the caller and outputs from the session, so a run copies nothing.
//!
//! ```no_run
//! use modelc_runtime::{Library, Options, ndarray::Array4};
//!
//! // SAFETY: modelc wrote this file, and nothing changes it while it is loaded.
//! let library = unsafe { Library::load("model.so") }?;
//! let mut session = library.session(&Options::default())?;
//! let picture = Array4::<f32>::zeros((1, 224, 224, 3));
//! let outputs = session.run(&[picture.view().into()])?;
//! println!("{}", outputs[0].view::<f32>()?);
//! # Ok::<(), modelc_runtime::Error>(())
//! ```

#![warn(missing_docs)]

mod abi;
mod element;
mod error;
mod library;
mod port;
mod session;
mod tensor;

pub use element::{DataType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half;
pub use library::Library;
pub use ndarray;
pub use port::{Dim, Entry, Port, Quantisation};
pub use session::{Options, Processor, Session};
pub use tensor::Tensor;
