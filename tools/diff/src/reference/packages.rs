//! LiteRT and ONNX Runtime as references, through their Python packages. `packages.py` is the other end.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;

use coco::evaluate::Tensor;
use coco::{Error, Result, Type};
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
        let version = child.receive()?["version"].as_str().unwrap_or_default().into();
        Ok((child, version))
    }

    fn receive(&mut self) -> Result<Value> {
        let message = self.script.receive()?;
        message["error"].as_str().map(Error::machine).map_or(Ok(()), Err)?;
        Ok(message)
    }

    fn tensor(&mut self, head: &Value) -> Result<Tensor> {
        let ty = head["type"].as_str().and_then(Type::from_name);
        let ty = ty.ok_or_else(|| Error::machine(format!("it gave a tensor of {}", head["type"])))?;
        let shape: Vec<i64> = items(&head["shape"]).iter().filter_map(Value::as_i64).collect();
        let data = self.script.receive_bytes(shape.iter().product::<i64>() as usize * ty.bytes())?.into();
        Ok(Tensor { ty, shape, data })
    }
}

impl Engine for Subprocess {
    fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Results> {
        let draws = self.draws.as_mut().map(|draws| draws.next(inputs)).transpose()?;
        let inputs = [inputs, &draws.unwrap_or_default()].concat();
        let heads: Value =
            inputs.iter().map(|input| json!({ "type": input.ty.name(), "shape": input.shape })).collect();
        self.script.send(&json!({ "entry": entry, "inputs": heads }))?;
        inputs.iter().try_for_each(|input| self.script.send_bytes(&input.data))?;
        let heads = self.receive()?;
        let outputs = items(&heads["outputs"]).iter().map(|head| self.tensor(head)).collect::<Result<_>>()?;
        let named = |head: &Value| Ok((head["name"].as_str().unwrap_or_default().into(), self.tensor(head)?));
        let tensors = items(&heads["tensors"]).iter().map(named).collect::<Result<BTreeMap<_, _>>>()?;
        Ok(Results { outputs, tensors })
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
