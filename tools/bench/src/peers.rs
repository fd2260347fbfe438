//! Times one round of an interpreter, in a Python process of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use coco::{Error, Result};
use diff::python::{Package, Python};
use modelc_compiler::stages::Outline;
use modelc_runtime::Tensor;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Latency;
use crate::latency::LEAST_RUNS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Litert,
    OnnxRuntime,
    OpenVino,
}

impl Peer {
    pub const ALL: [Peer; 3] = [Peer::Litert, Peer::OnnxRuntime, Peer::OpenVino];

    pub fn name(self) -> &'static str {
        match self {
            Peer::Litert => "litert",
            Peer::OnnxRuntime => "onnxruntime",
            Peer::OpenVino => "openvino",
        }
    }

    /// `format` is as [`Outline::format`].
    pub fn reads(self, format: &str) -> bool {
        !matches!((self, format), (Peer::Litert, "onnx") | (Peer::OnnxRuntime, "tflite"))
    }

    pub(crate) fn package(self) -> Package {
        match self {
            Peer::Litert => Package::LITERT,
            Peer::OnnxRuntime => Package::ONNX_RUNTIME,
            Peer::OpenVino => Package::OPENVINO,
        }
    }
}

/// What the peers run.
pub struct Workload<'a> {
    pub python: Python,
    pub model: &'a Path,
    pub outline: &'a Outline,
    pub inputs: &'a [Tensor<'a>],
    /// modelc's, from a session's first run.
    pub outputs: &'a [Tensor<'a>],
}

/// A peer's round.
pub(crate) struct Round {
    pub latency: Latency,
    pub version: String,
    /// The worst relative L2 error between its outputs and modelc's, if their sizes agree.
    pub distance: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Failed { failure: String },
    Timed { version: String, load: f64, times: Vec<f64>, peak: u64, distance: Option<f64> },
}

impl Workload<'_> {
    pub(crate) fn round(&self, peer: Peer, threads: usize, length: Duration) -> Result<Round> {
        let describe = |tensors: &[Tensor]| -> Value {
            tensors.iter().map(|tensor| json!({ "type": tensor.dtype().code(), "shape": tensor.shape() })).collect()
        };
        let mut script = self.python.start(include_str!("peers.py"), &[])?;
        script.send(&json!({
            "peer": peer.name(),
            "model": self.model.as_os_str().as_encoded_bytes(),
            "threads": threads,
            "seconds": length.as_secs_f64(),
            "least_runs": LEAST_RUNS,
            "dims": self.dims(),
            "inputs": describe(self.inputs),
            "outputs": describe(self.outputs),
        }))?;
        self.inputs.iter().chain(self.outputs).try_for_each(|tensor| script.send_bytes(tensor.bytes()))?;
        match serde_json::from_value(script.receive()?).map_err(|error| Error::bug(error.to_string()))? {
            Answer::Failed { failure } => Err(Error::machine(failure)),
            Answer::Timed { version, load, times, peak, distance } => {
                Ok(Round { latency: Latency::of(load, &times, peak)?, version, distance })
            }
        }
    }

    /// The named dimensions that have one extent in all the inputs. A peer that knows them optimises as modelc can.
    fn dims(&self) -> BTreeMap<&str, usize> {
        let mut dims = BTreeMap::<&str, Option<usize>>::new();
        for (port, input) in self.outline.main_inputs().zip(self.inputs) {
            for (name, &extent) in port.shape.iter().flatten().zip(input.shape()) {
                if let Err(name) = name {
                    dims.entry(name).or_insert(Some(extent)).take_if(|earlier| *earlier != extent);
                }
            }
        }
        dims.into_iter().filter_map(|(name, extent)| Some((name, extent?))).collect()
    }
}
