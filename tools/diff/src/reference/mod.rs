//! The references: other implementations that run the model's own file.

mod evaluator;
mod packages;
#[cfg(feature = "tract")]
mod tract;

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use coco::evaluate::Tensor;
use coco::{Error, ErrorKind, Result};
use modelc_compiler::stages::{self, Format};
use samples::array::Array;
use samples::{Reader, Reading};

use crate::python::Python;
use crate::{Model, random_nodes};

const CUT: &str = "only interpreter runs a model whose ports --keep or --fix has changed";

// The variants' comments are help text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Against {
    /// Built in, for ONNX
    Tract,
    /// modelc's own plain evaluator, built in
    Interpreter,
    /// LiteRT's Python package, with its optimised kernels
    Litert,
    /// The same, with its reference kernels
    LitertReference,
    /// ONNX Runtime's Python package
    #[value(name = "onnxruntime")]
    OnnxRuntime,
}

impl fmt::Display for Against {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}

impl Against {
    /// The format's own interpreter where it is installed. Otherwise a built-in reference, and why it is chosen.
    pub fn default_for(model: &Model, python: &Python) -> (Self, Option<String>) {
        if random_nodes::are_out_of_reach(model) {
            return (Self::Interpreter, Some("only interpreter can draw this model's random numbers".into()));
        }
        if stages::cuts(&model.options) {
            return (Self::Interpreter, Some(CUT.into()));
        }
        let (own, built_in) = match model.format {
            Format::Tflite if model.follows_reference_kernels() => (Self::LitertReference, Self::Interpreter),
            Format::Tflite => (Self::Litert, Self::Interpreter),
            // tract would draw numbers of its own.
            Format::Onnx if cfg!(feature = "tract") && !model.has_state() => (Self::OnnxRuntime, Self::Tract),
            Format::Onnx => (Self::OnnxRuntime, Self::Interpreter),
        };
        match python.require(&[packages::package(own)]) {
            Ok(()) => (own, None),
            Err(error) => (built_in, Some(format!("{built_in} stands in for {own}: {error}"))),
        }
    }
}

/// What one run gives.
pub(crate) struct Results {
    pub outputs: Vec<Tensor>,
    /// Those of the wanted inner tensors that the reference has.
    pub tensors: BTreeMap<String, Tensor>,
}

trait Engine {
    fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Results>;
}

/// One session of a reference, which keeps the model's state from run to run.
pub(crate) struct Reference<'a> {
    pub against: Against,
    pub version: Option<String>,
    engine: Box<dyn Engine + 'a>,
    model: &'a Model,
    reader: Reader,
}

impl<'a> Reference<'a> {
    /// `wanted` names the inner tensors that each entry is to give as well. It is empty for none.
    pub fn open(against: Against, model: &'a Model, python: &Python, wanted: &[Vec<String>]) -> Result<Self> {
        let unsuited = |format, others| Error::usage(format!("{against} does not run {format} models; use {others}"));
        let start = || -> Result<(Box<dyn Engine>, _)> {
            match (against, model.format) {
                (Against::Interpreter, _) => Ok((Box::new(evaluator::Evaluator::new(model.functions(), wanted)), None)),
                _ if stages::cuts(&model.options) => Err(Error::usage(CUT)),
                (Against::Tract | Against::OnnxRuntime, Format::Tflite) => {
                    Err(unsuited("TFLite", "litert, litert-reference or interpreter"))
                }
                (Against::Litert | Against::LitertReference, Format::Onnx) => {
                    Err(unsuited("ONNX", "onnxruntime, tract or interpreter"))
                }
                #[cfg(feature = "tract")]
                (Against::Tract, _) => Ok((Box::new(tract::Tract::open(&model.path, wanted)?), None)),
                #[cfg(not(feature = "tract"))]
                (Against::Tract, _) => Err(Error::machine("this modelc is built without the feature `tract`")),
                _ => {
                    let (child, version) = packages::Subprocess::start(against, model, python, wanted)?;
                    Ok((Box::new(child), Some(version)))
                }
            }
        };
        let (engine, version) = phase::catch_panic(start)
            .map_err(|error| if error.kind == ErrorKind::Usage { error } else { failed(against, error) })?;
        Ok(Self { against, version, engine, model, reader: stages::reader(Reading::default()) })
    }

    pub fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Results> {
        let mut inputs = inputs.to_vec();
        // The others know only the model's own ports.
        for frame in self.model.frames.iter().filter(|_| entry == 0 && self.against != Against::Interpreter) {
            let Tensor { ty, shape, data } = &inputs[frame.position];
            let given = Array::new(*ty, shape.iter().map(|&extent| extent as usize).collect(), data.to_vec());
            let function = frame.function([given.shape[0], given.shape[1]])?;
            inputs[frame.position] = self.reader.prepare(function, &given)?.into_coco();
        }
        phase::catch_panic(|| self.engine.run(entry, &inputs)).map_err(|error| failed(self.against, error))
    }
}

fn failed(against: Against, error: Error) -> Error {
    let ours = against == Against::Interpreter && error.kind == ErrorKind::Bug;
    let message = format!("the reference {against} failed: {error}");
    if ours { Error::bug(message) } else { Error::machine(message) }
}
