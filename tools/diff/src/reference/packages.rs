//! LiteRT and ONNX Runtime as references, through their Python packages. `packages.py` is the other end.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use coco::Result;
use coco::evaluate::Tensor;
use modelc_compiler::stages;
use serde_json::{Value, json};

use super::{Against, Engine, Results};
use crate::Model;
use crate::python::{Package, Python, Script};
use crate::random_nodes::RandomNodes;

pub fn package(against: Against) -> Package {
    if against == Against::OnnxRuntime { Package::ONNX_RUNTIME } else { Package::LITERT }
}

pub struct Subprocess {
    script: Script,
    draws: Option<RandomNodes>,
}

impl Subprocess {
    /// Also gives the package's version.
    pub fn start(against: Against, model: &Model, python: &Python, wanted: &[Vec<String>]) -> Result<(Self, String)> {
        python.require(&[package(against)])?;
        let outline = stages::outline(&model.path)?;
        let mut shown = Vec::new();
        let entries = outline.entries.iter().enumerate().map(|(number, entry)| {
            let graph = &outline.graphs[entry.graph];
            let names = |ports: &[(String, usize)]| ports.iter().map(|port| port.0.clone()).collect::<Value>();
            let results = graph.nodes.iter().flat_map(|node| &node.outputs).map(|&value| &graph.values[value].name);
            let results: BTreeSet<_> = results.collect();
            // ONNX Runtime refuses a name of a subgraph's or of a function's.
            let mut wanted = wanted.get(number).cloned().unwrap_or_default();
            wanted.retain(|name| against != Against::OnnxRuntime || results.contains(name));
            shown.extend(wanted.iter().filter(|name| entry.outputs.iter().all(|port| port.0 != **name)).cloned());
            let (inputs, outputs) = (names(&entry.inputs), names(&entry.outputs));
            json!({ "name": entry.name, "graph": entry.graph, "inputs": inputs, "outputs": outputs, "wanted": wanted })
        });
        let (entries, draws) = (entries.collect::<Value>(), RandomNodes::build(model, &outline)?);
        let given = draws.as_ref().map_or(&[][..], |draws| &draws.ports);
        let rewired = match against == Against::OnnxRuntime && given.len() + shown.len() > 0 {
            true => stages::rewire(&files::read(&model.path)?, given, &shown)?,
            false => Vec::new(),
        };
        let mut child = Self { script: python.start(include_str!("packages.py"), &[])?, draws };
        let (reference, path) = (against.to_string(), model.path.as_os_str().as_bytes());
        child
            .script
            .send(&json!({ "reference": reference, "model": path, "rewired": rewired.len(), "entries": entries }))?;
        child.script.send_bytes(&rewired)?;
        let version = child.script.receive()?["version"].as_str().unwrap_or_default().into();
        Ok((child, version))
    }
}

impl Engine for Subprocess {
    fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Results> {
        let draws = self.draws.as_mut().map(|draws| draws.next(inputs)).transpose()?;
        let inputs = [inputs, &draws.unwrap_or_default()].concat();
        self.script.send_with_inputs(json!({ "entry": entry }), &inputs)?;
        let heads = self.script.receive()?;
        let outputs = self.script.receive_tensors(&heads["outputs"])?;
        let names = heads["tensors"].as_array().into_iter().flatten().filter_map(|head| head["name"].as_str());
        let tensors = names.map(String::from).zip(self.script.receive_tensors(&heads["tensors"])?).collect();
        Ok(Results { outputs, tensors })
    }
}
