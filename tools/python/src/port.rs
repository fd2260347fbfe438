//! A library's entries and ports, with the Python objects that each call would otherwise make again.

use std::fmt;

use modelc_runtime::{DataType, Dim};
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::error::{ArgumentError, LoadError};

pub struct Entry {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

pub struct Port {
    pub declared: modelc_runtime::Port,
    pub is_output: bool,
    pub key: Py<PyString>,
    pub dtype: Py<PyArrayDescr>,
    /// Where each extent comes from, if the inputs' shapes tell them all.
    pub extents: Option<Vec<Extent>>,
}

pub enum Extent {
    Fixed(i64),
    /// A named dimension, as the inputs and axes that have that name. Their extents need not agree.
    Symbolic(Vec<(usize, usize)>),
}

impl Entry {
    pub fn new(py: Python<'_>, entry: &modelc_runtime::Entry) -> PyResult<Self> {
        let ports = |ports: &[modelc_runtime::Port], is_output| {
            ports.iter().map(|port| Port::new(py, port, is_output, entry)).collect::<PyResult<_>>()
        };
        Ok(Self {
            name: entry.name.clone(),
            inputs: ports(&entry.inputs, false)?,
            outputs: ports(&entry.outputs, true)?,
        })
    }

    /// The fields of `modelc.Entry`.
    pub fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let ports = |ports: &[Port]| ports.iter().map(|port| port.describe(py)).collect::<PyResult<Vec<_>>>();
        (&self.name, ports(&self.inputs)?, ports(&self.outputs)?).into_bound_py_any(py)
    }
}

impl Port {
    fn new(
        py: Python<'_>,
        port: &modelc_runtime::Port,
        is_output: bool,
        entry: &modelc_runtime::Entry,
    ) -> PyResult<Self> {
        let extent = |dim: &Dim| match dim {
            Dim::Fixed(extent) => Some(Extent::Fixed(*extent as i64)),
            Dim::Open(None) => None,
            Dim::Open(Some(_)) => {
                let axes = entry.inputs.iter().enumerate().flat_map(|(input, port)| {
                    (0..port.dims.len()).filter(move |&axis| port.dims[axis] == *dim).map(move |axis| (input, axis))
                });
                Some(Extent::Symbolic(axes.collect()))
            }
        };
        Ok(Self {
            declared: port.clone(),
            is_output,
            key: PyString::intern(py, &port.name).unbind(),
            dtype: numpy_type(py, port.dtype)?.unbind(),
            extents: port.dims.iter().map(extent).collect(),
        })
    }

    /// The fields of `modelc.Port`.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let extent = |dim: &Dim| match dim {
            Dim::Fixed(extent) => extent.into_bound_py_any(py),
            Dim::Open(name) => name.into_bound_py_any(py),
        };
        let shape = PyTuple::new(py, self.declared.dims.iter().map(extent).collect::<PyResult<Vec<_>>>()?)?;
        let quantisation = self.declared.quantisation.map(|steps| (steps.scale, steps.zero_point));
        (&self.key, &self.dtype, shape, quantisation).into_bound_py_any(py)
    }

    /// An error that names this port.
    #[cold]
    pub fn error(&self, fault: impl fmt::Display) -> PyErr {
        let role = if self.is_output { "output" } else { "input" };
        ArgumentError::new_err(format!("{role} \"{}\" {fault}", self.declared.name))
    }

    #[cold]
    pub fn type_error(&self, py: Python<'_>, found: impl fmt::Display) -> PyErr {
        self.error(format!("has dtype {found}, but must have {}", self.dtype.bind(py)))
    }
}

fn numpy_type(py: Python<'_>, dtype: DataType) -> PyResult<Bound<'_, PyArrayDescr>> {
    if dtype == DataType::Bf16 {
        let types = py.import("ml_dtypes").map_err(|_| {
            LoadError::new_err("the model has a bfloat16 port, which NumPy can hold only after `pip install ml_dtypes`")
        })?;
        return PyArrayDescr::new(py, types.getattr("bfloat16")?);
    }
    // Rust's names and NumPy's codes start with the same letter: `f32` is `f4`, and `bool` is `b1`.
    PyArrayDescr::new(py, format!("{dtype:.1}{}", dtype.bytes()))
}
