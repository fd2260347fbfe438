//! The tensor representation of modelc.

mod error;
mod scalar;
pub mod spec;

pub use error::{Error, ErrorKind, Result};
pub use scalar::{Scalar, Type};
