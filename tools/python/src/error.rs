//! Raises the exceptions of `modelc.errors`.

use modelc_runtime::{Error, ErrorKind};
use pyo3::{PyErr, import_exception};

import_exception!(modelc.errors, ArgumentError);
import_exception!(modelc.errors, ClosedError);
import_exception!(modelc.errors, DataError);
import_exception!(modelc.errors, LoadError);
import_exception!(modelc.errors, MachineError);

pub fn of_kind(kind: ErrorKind, message: String) -> PyErr {
    match kind {
        ErrorKind::Load => LoadError::new_err(message),
        ErrorKind::BadArgument => ArgumentError::new_err(message),
        ErrorKind::BadValue => DataError::new_err(message),
        _ => MachineError::new_err(message),
    }
}

pub fn from_runtime(error: Error) -> PyErr {
    of_kind(error.kind(), error.to_string())
}

pub fn closed() -> PyErr {
    ClosedError::new_err("the model is closed")
}
