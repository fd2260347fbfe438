//! The reference interpreter. It folds constants, and is the oracle for testing passes and backends.
//!
//! It ignores layouts, placements and schedules. An access out of bounds, a read of an element that is not yet written
//! and a second write of a temporary's element are errors of kind `Bug`.

mod control;
mod indices;
mod memory;
mod movement;
mod nest;
mod rows;
mod stepper;
#[cfg(test)]
mod tests;

use bytes::Bytes;

use crate::index::Var;
use crate::{BagId, Error, Function, Instr, Result, Role, Scalar, Type, Work};
use indices::Point;
use memory::Memory;
use rows::Plan;
pub use stepper::Stepper;

/// Elements, row-major and little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub ty: Type,
    pub shape: Vec<i64>,
    pub data: Bytes,
}

impl Tensor {
    /// Converts the numbers to the type.
    pub fn from_f64(ty: Type, shape: &[i64], values: impl IntoIterator<Item = f64>) -> Tensor {
        let bytes = |value| Scalar::from_f64(ty, value).bits().to_le_bytes().into_iter().take(ty.bytes());
        Tensor { ty, shape: shape.to_vec(), data: values.into_iter().flat_map(bytes).collect() }
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> {
        self.data.chunks_exact(self.ty.bytes()).map(|bytes| Scalar::read(self.ty, bytes))
    }

    pub fn to_f64(&self) -> Vec<f64> {
        self.elements().map(Scalar::to_f64).collect()
    }
}

/// Runs a verified function once, from its initial state.
///
/// Inputs that it does not accept are a `Usage` error, and a loaded index that had to be clamped is an `Invalid` one.
pub fn run(function: &Function, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Session::new(function).run(inputs)
}

/// The contents of a bag of fixed shape after these instructions, which read only constants and what they write.
/// Elements that they leave unwritten hold zero.
pub fn fold(function: &Function, instrs: &[&Instr], bag: BagId) -> Result<Bytes> {
    // Another shape of a constant keeps its bytes, which may be most of a model's.
    if let [Instr { work: Work::Shuffle(shuffle), .. }] = instrs
        && shuffle.is_reshape()
        && let Some(data) = function[shuffle.from].constant()
    {
        return Ok(data.clone());
    }
    let mut memory = Memory::new(function, Vec::new());
    instrs.iter().try_for_each(|instr| execute(instr, &mut memory))?;
    memory.check_lookups()?;
    Ok(memory.take(bag)?.into_bytes())
}

/// Runs one function repeatedly, and carries its state from each run to the next.
pub struct Session<'a> {
    function: &'a Function,
    state: Vec<(BagId, Bytes)>,
}

impl<'a> Session<'a> {
    pub fn new(function: &'a Function) -> Self {
        let first =
            |id: BagId| if let Role::State(data) = &function[id].role { Some((id, data.clone())) } else { None };
        Session { function, state: function.bag_ids().filter_map(first).collect() }
    }

    /// As [`run`]. A run that fails leaves the state as it was.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let function = self.function;
        let mut memory = start_run(function, inputs)?;
        self.state.iter().for_each(|(bag, data)| memory.give(*bag, data.clone()));
        control::walk(&mut memory, 0..function.body.len())?;
        let mut outputs = Vec::new();
        for port in &function.outputs {
            let (shape, contents) = (memory.shape(port.bag)?, memory.take(port.bag)?);
            if !contents.is_complete() {
                return Err(Error::bug(format!("not all of output {:?} is written", port.name)));
            }
            outputs.push(Tensor { ty: function[port.bag].ty, shape, data: contents.into_bytes() });
        }
        for (bag, data) in &mut self.state {
            *data = memory.take(*bag)?.into_bytes();
        }
        Ok(outputs)
    }
}

/// Checks the inputs, and returns a memory that holds them and the values of the open dimensions.
fn start_run<'a>(function: &'a Function, inputs: &[Tensor]) -> Result<Memory<'a>> {
    if inputs.len() != function.inputs.len() {
        return Err(Error::usage(format!("{} inputs are given for {}", inputs.len(), function.inputs.len())));
    }
    let mut dims: Vec<Option<i64>> = function.dims.iter().map(|dim| dim.defined.then_some(0)).collect();
    for (port, input) in function.inputs.iter().zip(inputs) {
        let bag = &function[port.bag];
        let agree = bag.shape.iter().zip(&input.shape).all(|(extent, &given)| match extent.as_var() {
            Some(Var::Dim(n)) => {
                *dims[n].get_or_insert(given) == given && (function.dims[n].min..=function.dims[n].max).contains(&given)
            }
            _ => extent.is(given),
        });
        let bytes = input.shape.iter().fold(input.ty.bytes() as i64, |bytes, &extent| bytes.saturating_mul(extent));
        if !agree || bag.shape.len() != input.shape.len() || bag.ty != input.ty || bytes != input.data.len() as i64 {
            let given = format!("{}{:?} in {} bytes", input.ty, input.shape, input.data.len());
            return Err(Error::usage(format!("input {:?} takes {}{:?}, not {given}", port.name, bag.ty, bag.shape)));
        }
    }
    let dims: Vec<i64> =
        dims.into_iter().collect::<Option<_>>().ok_or_else(|| Error::bug("a dimension has no input"))?;
    if let Some(constraint) = function.constraints.iter().find(|constraint| !constraint.holds(&dims)) {
        return Err(Error::usage(&constraint.message));
    }
    let mut memory = Memory::new(function, dims);
    function.inputs.iter().zip(inputs).for_each(|(port, input)| memory.give(port.bag, input.data.clone()));
    Ok(memory)
}

fn execute(instr: &Instr, memory: &mut Memory) -> Result<()> {
    let function = memory.function;
    match &instr.work {
        Work::Copy { from, into } => movement::copy(&function[*from], &function[*into], memory),
        Work::Shuffle(shuffle) => movement::shuffle(shuffle, memory),
        Work::Eval(eval) | Work::Ordered(eval) => {
            Plan::of_eval(eval, &[], matches!(instr.work, Work::Ordered(_)), memory)?.run(&Point::default(), memory)
        }
        Work::Group(group) => nest::run(group, memory),
        Work::Control(_) => Ok(()),
    }
}
