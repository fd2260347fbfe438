//! The extension module `modelc._native`: everything between a Python call and `modelc_run`.

mod array;
mod call;
mod dlpack;
mod error;
mod fork;
mod port;
mod session;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    fork::register_handlers()?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<session::Session>()
}
