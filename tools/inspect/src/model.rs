//! Describes a model from its file, and adds what compiling shows as far as compiling gets.

use std::collections::BTreeMap;
use std::path::Path;

use coco::{CostAnalysis, ErrorKind, Module, Result};
use modelc_compiler::{Options, stages};
use ops::outline::{Entry, Outline, Value as Tensor};
use serde_json::{Value, json};

/// A model that cannot be compiled has the reason under `unsupported` or `invalid`.
pub fn describe_model(model: &Path, options: &Options) -> Result<Value> {
    let outline = stages::outline(model)?;
    let mut description = from_outline(&outline);
    description["metadata"] = json!(stages::metadata(model)?);
    let compiled = stages::import(model, options).and_then(|imported| {
        description["multiply_adds"] = multiply_adds(&imported.module).into();
        let mut module = stages::narrow(&imported, options, None)?;
        stages::optimise(&mut module, options)?;
        let world = stages::emit(module, options)?;
        description["kernels"] = world.program.entries.iter().map(|entry| entry.steps.len()).sum::<usize>().into();
        stages::report(model, &imported.metadata, options, &world)
    });
    match compiled {
        // The compiler's entries have the shapes that the options and inference give.
        Ok(report) => report.into_iter().for_each(|(key, value)| description[key] = value),
        Err(error) if error.kind == ErrorKind::Unsupported => description["unsupported"] = error.message.into(),
        Err(error) if error.kind == ErrorKind::Invalid => description["invalid"] = error.message.into(),
        Err(error) => return Err(error),
    }
    description["source"]["version"] = outline.version.into();
    Ok(description)
}

fn from_outline(outline: &Outline) -> Value {
    let mut operators = BTreeMap::<&str, usize>::new();
    for node in outline.graphs.iter().flat_map(|graph| &graph.nodes) {
        *operators.entry(&node.operator).or_default() += 1;
    }
    let tensors = || outline.graphs.iter().flat_map(|graph| &graph.values);
    let (mut parameters, mut quantised) = (BTreeMap::<&str, u64>::new(), BTreeMap::<String, usize>::new());
    for tensor in tensors().filter(|tensor| tensor.is_constant) {
        let count = parameters.entry(type_of(tensor)).or_default();
        *count = count.saturating_add(tensor.elements().unwrap_or(0));
    }
    for tensor in tensors().filter(|tensor| !tensor.scales.is_empty()) {
        let grain = if tensor.scales.len() == 1 { "tensor" } else { "channel" };
        *quantised.entry(format!("{} per {grain}", type_of(tensor))).or_default() += 1;
    }
    json!({
        "kind": "model",
        "source": { "format": outline.format },
        "entries": outline.entries.iter().map(|each| entry(outline, each)).collect::<Value>(),
        "operators": operators,
        "parameters": parameters,
        "quantised_tensors": quantised,
        "multiply_adds": null,
        "unsupported": null,
        "invalid": null,
    })
}

fn type_of(tensor: &Tensor) -> &str {
    tensor.ty.as_deref().unwrap_or("?")
}

fn entry(outline: &Outline, entry: &Entry) -> Value {
    let port = |(name, place): &(String, usize)| {
        let tensor = &outline.graphs[entry.graph].values[*place];
        let extent = |extent: &Result<i64, String>| extent.clone().map_or_else(Value::from, Value::from);
        let shape = tensor.shape.as_ref().map(|shape| shape.iter().map(extent).collect::<Value>());
        let mut port = json!({ "name": name, "type": type_of(tensor), "shape": shape });
        if let [scale] = tensor.scales[..] {
            (port["scale"], port["zero_point"]) = (scale.into(), (*tensor.zero_points.first().unwrap_or(&0)).into());
        }
        port
    };
    let ports = |ports: &[(String, usize)]| ports.iter().map(port).collect::<Value>();
    json!({ "name": entry.name, "inputs": ports(&entry.inputs), "outputs": ports(&entry.outputs) })
}

/// Of the main entry, with each instruction counted once. `None` if open dimensions decide.
fn multiply_adds(module: &Module) -> Option<u64> {
    let main = module.functions.first()?;
    let count = |instr: &coco::Instr| CostAnalysis::of(main, &instr.to_group()).multiply_adds(&[]);
    main.body.iter().map(count).sum::<Option<f64>>().map(|count| count as u64)
}
