//! Times one round of an interpreter, in a Python process of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use coco::evaluate::Tensor;
use coco::{Error, Result, Scalar, Type};
use compare::{Difference, Scale};
use diff::python::{Package, Python};
use modelc_compiler::stages::Outline;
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
    pub inputs: Vec<Tensor>,
    /// modelc's, from a session's first run.
    pub outputs: Vec<Tensor>,
}

/// A peer's round.
pub(crate) struct Round {
    pub latency: Latency,
    pub version: String,
    /// The worst relative L2 error between its outputs and modelc's, if their sizes agree.
    pub distance: Option<f64>,
}

#[derive(Deserialize)]
struct Answer {
    version: String,
    load: f64,
    times: Vec<f64>,
    peak: u64,
    outputs: Value,
}

/// The worst relative L2 error, of the larger tensor's norm and with zero for what is not finite. Types and shapes may
/// differ between engines, but there is none if the sizes do.
fn distance(theirs: &[Tensor], ours: &[Tensor]) -> Option<f64> {
    let finite = |value: f64| Scalar::from_f64(Type::F64, if value.is_finite() { value } else { 0.0 });
    let error = |a: &Tensor, b: &Tensor| {
        let value = |tensor, number| finite(compare::element(tensor, number).to_f64());
        Difference::of((0..a.elements().len()).map(|n| (value(a, n), value(b, n))), Scale::NONE).relative_l2()
    };
    let sizes = |tensors: &[Tensor]| tensors.iter().map(|tensor| tensor.elements().len()).collect::<Vec<_>>();
    let errors = theirs.iter().zip(ours).map(|(a, b)| error(a, b).min(error(b, a)));
    (sizes(theirs) == sizes(ours)).then(|| errors.fold(0.0, f64::max))
}

impl Workload<'_> {
    pub(crate) fn round(&self, peer: Peer, threads: usize, length: Duration) -> Result<Round> {
        let mut script = self.python.start(include_str!("peers.py"), &[])?;
        let task = json!({
            "peer": peer.name(),
            "model": self.model.as_os_str().as_encoded_bytes(),
            "threads": threads,
            "seconds": length.as_secs_f64(),
            "least_runs": LEAST_RUNS,
            "dims": self.dims(),
        });
        script.send_with_inputs(task, &self.inputs)?;
        let Answer { version, load, times, peak, outputs } =
            serde_json::from_value(script.receive()?).map_err(|error| Error::bug(error.to_string()))?;
        let distance = distance(&script.receive_tensors(&outputs)?, &self.outputs);
        Ok(Round { latency: Latency::of(load, &times, peak)?, version, distance })
    }

    /// The named dimensions that have one extent in all the inputs. A peer that knows them optimises as modelc can.
    fn dims(&self) -> BTreeMap<&str, i64> {
        let mut dims = BTreeMap::<&str, Option<i64>>::new();
        for (port, input) in self.outline.main_inputs().zip(&self.inputs) {
            for (name, &extent) in port.shape.iter().flatten().zip(&input.shape) {
                if let Err(name) = name {
                    dims.entry(name).or_insert(Some(extent)).take_if(|earlier| *earlier != extent);
                }
            }
        }
        dims.into_iter().filter_map(|(name, extent)| Some((name, extent?))).collect()
    }
}
