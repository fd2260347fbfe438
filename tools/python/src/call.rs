//! Matches a call's arguments with an entry's ports, runs it, and gives outputs that the caller owns.

use std::sync::Mutex;

use modelc_runtime::{Session, abi};
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString, PyTuple};

use crate::array::{self, Borrowed, OutputCopy};
use crate::error::{self, ArgumentError};
use crate::port::{Entry, Extent, Port};
use crate::{dlpack, fork};

/// What the caller gave for each of some ports.
pub struct Arguments<'a, 'py> {
    ports: &'a [Port],
    role: &'static str,
    values: Vec<Option<Bound<'py, PyAny>>>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    pub fn inputs(entry: &'a Entry) -> Self {
        Self { ports: &entry.inputs, role: "input", values: vec![None; entry.inputs.len()] }
    }

    pub fn outputs(entry: &'a Entry) -> Self {
        Self { ports: &entry.outputs, role: "output", values: vec![None; entry.outputs.len()] }
    }

    /// Takes a mapping by name, or a list or tuple in order.
    pub fn add(&mut self, values: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Ok(dict) = values.cast::<PyDict>() {
            dict.iter().try_for_each(|(name, value)| self.add_named(&name, value))
        } else if let Ok(list) = values.cast::<PyList>() {
            self.add_in_order(list.iter())
        } else if let Ok(tuple) = values.cast::<PyTuple>() {
            self.add_in_order(tuple.iter())
        } else if let Ok(mapping) = values.cast::<PyMapping>() {
            mapping.keys()?.iter().try_for_each(|name| self.add_named(&name, mapping.get_item(&name)?))
        } else {
            let (role, found) = (self.role, values.get_type().name()?);
            Err(PyTypeError::new_err(format!("the {role}s must be in a dict, list or tuple, not a {found}")))
        }
    }

    pub fn add_in_order(&mut self, values: impl ExactSizeIterator<Item = Bound<'py, PyAny>>) -> PyResult<()> {
        if values.len() > self.ports.len() {
            return Err(self.error(format!("{} {}s are too many", values.len(), self.role)));
        }
        self.values.iter_mut().zip(values).for_each(|(place, value)| *place = (!value.is_none()).then_some(value));
        Ok(())
    }

    fn add_named(&mut self, name: &Bound<'py, PyAny>, value: Bound<'py, PyAny>) -> PyResult<()> {
        let text = name.cast::<PyString>()?.to_str()?;
        let Some(index) = self.ports.iter().position(|port| port.declared.name == text) else {
            return Err(self.error(format!("no {} is named \"{text}\"", self.role)));
        };
        match std::mem::replace(&mut self.values[index], (!value.is_none()).then_some(value)) {
            None => Ok(()),
            Some(_) => Err(self.ports[index].error("is given twice")),
        }
    }

    #[cold]
    fn error(&self, fault: String) -> PyErr {
        let names: Vec<_> = self.ports.iter().map(|port| &port.declared.name).collect();
        ArgumentError::new_err(format!("{fault}; the {}s are {names:?}", self.role))
    }
}

fn borrow<'py>(value: &Bound<'py, PyAny>, port: &Port) -> PyResult<Borrowed<'py>> {
    if let Ok(array) = value.cast() {
        Borrowed::from_array(array, port)
    } else if value.hasattr(intern!(value.py(), "__dlpack__"))? {
        dlpack::borrow(value, port)
    } else if !port.is_output
        && let Some(array) = array::from_scalar(value)?
    {
        Borrowed::from_array(&array, port)
    } else {
        Err(port.error(format!("must be a NumPy array or a DLPack tensor, not a {}", value.get_type().name()?)))
    }
}

/// An output's shape before the run. `None` if only the run can tell, or if an input lacks an axis, which the run then reports.
fn known_dims(port: &Port, inputs: &[Borrowed<'_>]) -> Option<Vec<i64>> {
    let extent = |extent: &Extent| match extent {
        Extent::Fixed(extent) => Some(*extent),
        Extent::Symbolic(axes) => {
            let mut extents = axes.iter().map(|&(input, axis)| inputs[input].dims.get(axis).copied());
            extents.next()?.filter(|&first| extents.all(|other| other == Some(first)))
        }
    };
    port.extents.as_ref()?.iter().map(extent).collect()
}

fn check_dims(port: &Port, given: &[i64], wanted: &[i64]) -> PyResult<()> {
    if given == wanted { Ok(()) } else { Err(port.error(format!("has shape {given:?}, but must have {wanted:?}"))) }
}

/// The buffer that the library writes an output to. `None` if its size is unknown, so the session lends its own.
fn destination<'py>(
    py: Python<'py>,
    port: &Port,
    given: Option<&Bound<'py, PyAny>>,
    inputs: &[Borrowed<'py>],
) -> PyResult<Option<Borrowed<'py>>> {
    match (given, known_dims(port, inputs)) {
        (Some(value), dims) => {
            let tensor = borrow(value, port)?;
            dims.map_or(Ok(()), |dims| check_dims(port, &tensor.dims, &dims))?;
            Ok(Some(tensor))
        }
        (None, Some(dims)) => Ok(Some(Borrowed::from_dense(array::empty(py, port, &dims)?))),
        (None, None) => Ok(None),
    }
}

/// The part of a call that is done without the GIL.
struct Run {
    entry: usize,
    inputs: Vec<abi::Tensor>,
    outputs: Vec<abi::Tensor>,
}

// SAFETY: it stays on its thread, and only points at memory that `run` keeps borrowed.
unsafe impl Send for Run {}

/// An output's shape, and its elements if they were lent.
type Outcome = (Vec<i64>, Option<OutputCopy>);

impl Run {
    fn perform(mut self, session: &Mutex<Option<Session>>) -> PyResult<Vec<Outcome>> {
        let mut session = session.lock().map_err(|_| error::closed())?;
        let lent: Vec<bool> = self.outputs.iter().map(|output| output.data.is_null()).collect();
        // SAFETY: there is a tensor for each port, and each describes memory that is borrowed for the whole call.
        unsafe { session.as_mut().ok_or_else(error::closed)?.run_raw(self.entry, &self.inputs, &mut self.outputs) }
            .map_err(error::from_runtime)?;
        // SAFETY: the run has filled the outputs in, and the lock keeps the next call out.
        let outcome = |(output, is_lent): (&abi::Tensor, bool)| unsafe {
            let copy = (is_lent && output.memory == abi::HOST).then(|| OutputCopy::new(output).ok_or(output.bytes));
            let copy =
                copy.transpose().map_err(|bytes| PyMemoryError::new_err(format!("no room for {bytes} bytes")))?;
            Ok((abi::array(output.dims, output.rank as usize).to_vec(), copy))
        };
        self.outputs.iter().zip(lent).map(outcome).collect()
    }
}

/// Gives the outputs in their ports' order. Those that the caller gave come back as the same objects.
pub fn run<'py>(
    py: Python<'py>,
    session: &Mutex<Option<Session>>,
    entry: usize,
    inputs: Arguments<'_, 'py>,
    outputs: Arguments<'_, 'py>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut sources = Vec::with_capacity(inputs.ports.len());
    for (port, value) in inputs.ports.iter().zip(&inputs.values) {
        sources.push(borrow(value.as_ref().ok_or_else(|| port.error("is missing"))?, port)?);
    }
    let mut destinations = Vec::with_capacity(outputs.ports.len());
    for (port, value) in outputs.ports.iter().zip(&outputs.values) {
        destinations.push(destination(py, port, value.as_ref(), &sources)?);
    }
    let lent_or_own =
        |(tensor, port): (&Option<Borrowed>, _)| tensor.as_ref().map_or(abi::Tensor::LENT, |own| own.to_abi(port));
    let run = Run {
        entry,
        inputs: sources.iter().zip(inputs.ports).map(|(tensor, port)| tensor.to_abi(port)).collect(),
        outputs: destinations.iter().zip(outputs.ports).map(lent_or_own).collect(),
    };
    let outcomes = fork::detach(py, move || run.perform(session))?;

    let mut results = Vec::with_capacity(outcomes.len());
    let ports = outputs.ports.iter().zip(outputs.values).zip(destinations);
    for (((port, given), destination), (dims, copy)) in ports.zip(outcomes) {
        results.push(match (destination, copy) {
            (Some(tensor), _) => {
                check_dims(port, &tensor.dims, &dims)?;
                given.unwrap_or(tensor.owner)
            }
            // SAFETY: both come from this port's output.
            (None, Some(copy)) => unsafe { copy.into_array(py, port, &dims) }?.into_any(),
            (None, None) => unreachable!("an output with no destination is lent"),
        });
    }
    Ok(results)
}
