//! The base class of `modelc.Model`: a session that any thread may call or close. Calls take turns.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use modelc_runtime::{Library, Options, Processor};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::call::{self, Arguments};
use crate::error::{self, ArgumentError};
use crate::fork;
use crate::port::Entry;

#[pyclass(frozen, subclass, module = "modelc._native")]
pub struct Session {
    /// `None` once it is closed. The lock is never taken while the GIL is held, which could deadlock.
    session: Mutex<Option<modelc_runtime::Session>>,
    entries: Vec<Entry>,
    #[pyo3(get, name = "_details")]
    details: String,
    /// What the model computes on: "cpu" or "cuda".
    #[pyo3(get)]
    processor: &'static str,
}

#[pymethods]
impl Session {
    /// Loads the library at `path`, which errors call `name`.
    #[new]
    fn new(
        path: PathBuf,
        name: &Bound<'_, PyString>,
        settings: (String, usize, Option<String>, u32, u64),
        share_with: Option<&Bound<'_, Self>>,
    ) -> PyResult<Self> {
        let (prefix, threads, run_on, device, seed) = settings;
        let (py, options) = (name.py(), Options::default().threads(threads).device(device).seed(seed));
        let options = match run_on.as_deref() {
            None => options,
            Some("cpu") => options.run_on(Processor::Cpu),
            Some("cuda") => options.run_on(Processor::Cuda),
            Some(other) => return Err(ArgumentError::new_err(format!("run_on is {other:?}, not \"cpu\" or \"cuda\""))),
        };
        // SAFETY: the caller trusts the file, as with any module that Python imports.
        let library = py.detach(|| unsafe { Library::load_with_prefix(&path, &prefix) }).map_err(|error| {
            error::of_kind(error.kind(), error.to_string().replace(&*path.to_string_lossy(), &name.to_string_lossy()))
        })?;
        let entries = library.entries().iter().map(|entry| Entry::new(py, entry)).collect::<PyResult<_>>()?;
        let session = match share_with {
            Some(other) => other.get().with(py, |other| other.beside(&library, &options))?,
            None => fork::detach(py, || library.session(&options)).map_err(error::from_runtime)?,
        };
        let processor = if session.processor() == Processor::Cuda { "cuda" } else { "cpu" };
        Ok(Self { session: Mutex::new(Some(session)), entries, details: library.details().into(), processor })
    }

    #[pyo3(signature = (*inputs, **named))]
    fn __call__<'py>(
        &self,
        inputs: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, entry) = (inputs.py(), &self.entries[0]);
        let mut arguments = Arguments::inputs(entry);
        arguments.add_in_order(inputs.iter())?;
        named.map_or(Ok(()), |named| arguments.add(named))?;
        match <[_; 1]>::try_from(call::run(py, &self.session, 0, arguments, Arguments::outputs(entry))?) {
            Ok([only]) => Ok(only),
            Err(results) => Ok(PyTuple::new(py, results)?.into_any()),
        }
    }

    /// Runs an entry, by default the first, and gives its outputs by name. Those in `out` are written in place.
    #[pyo3(signature = (inputs, *, out = None, entry = None))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        out: Option<&Bound<'py, PyAny>>,
        entry: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (index, named) = (entry.map_or(Ok(0), |name| self.find(name))?, PyDict::new(inputs.py()));
        for (port, result) in self.entries[index].outputs.iter().zip(self.run_in_order(index, inputs, out)?) {
            named.set_item(&port.key, result)?;
        }
        Ok(named)
    }

    /// As `run`, but gives a list, since two outputs may have the same name.
    #[pyo3(name = "_run_in_order", signature = (index, inputs, out = None))]
    fn run_in_order<'py>(
        &self,
        index: usize,
        inputs: &Bound<'py, PyAny>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let entry =
            self.entries.get(index).ok_or_else(|| ArgumentError::new_err(format!("there is no entry {index}")))?;
        let (mut given, mut wanted) = (Arguments::inputs(entry), Arguments::outputs(entry));
        given.add(inputs)?;
        out.map_or(Ok(()), |out| wanted.add(out))?;
        call::run(inputs.py(), &self.session, index, given, wanted)
    }

    /// Returns recurrent state and variables to their first values.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |session| session.reset())
    }

    /// Waits for a call in progress, then stops the workers and frees the memory.
    fn close(&self, py: Python<'_>) {
        fork::detach(py, || *self.session.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }

    #[pyo3(name = "_describe")]
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.entries.iter().map(|entry| entry.describe(py)).collect()
    }
}

impl Session {
    fn find(&self, name: &str) -> PyResult<usize> {
        self.entries.iter().position(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<_> = self.entries.iter().map(|entry| &entry.name).collect();
            ArgumentError::new_err(format!("no entry is named {name:?}; the entries are {names:?}"))
        })
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut modelc_runtime::Session) -> modelc_runtime::Result<T> + Send,
    ) -> PyResult<T> {
        fork::detach(py, || {
            let mut session = self.session.lock().map_err(|_| error::closed())?;
            work(session.as_mut().ok_or_else(error::closed)?).map_err(error::from_runtime)
        })
    }
}
