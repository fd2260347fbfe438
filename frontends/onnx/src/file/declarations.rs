//! What a file declares, as JSON, for the Python package: its cache needs the names of the external data, and its
//! stand-in for ONNX Runtime reports the rest. No operator need be supported.

use std::collections::BTreeSet;

use bytes::Bytes;
use coco::Result;
use ops::limits::Budget;
use serde_json::{Value, json};

use super::decode::{self, damaged};
use super::proto;

pub fn declarations(bytes: Bytes) -> Result<Value> {
    let model = decode::model(bytes.clone(), &Budget::for_file(&bytes))?;
    let graph = model.graph.as_ref().ok_or_else(|| damaged("it has no graph"))?;
    let text = String::from_utf8_lossy;
    let mut metadata = json!({
        "producer_name": text(&model.producer_name),
        "domain": text(&model.domain),
        "description": text(&model.doc_string),
        "graph_name": text(&graph.name),
        "graph_description": text(&graph.doc_string),
        "custom_metadata_map": Value::from_iter(model.metadata_props.iter().map(|it| (text(&it.key), text(&it.value)))),
    });
    if let Some(version) = model.model_version {
        metadata["version"] = version.into();
    }
    Ok(json!({
        "format": "onnx",
        "metadata": metadata,
        "inputs": Value::from_iter(graph.ports().into_iter().map(port)),
        "outputs": Value::from_iter(graph.output.iter().map(port)),
        "external_data": external_data(&model),
    }))
}

fn port(port: &proto::ValueInfo) -> Value {
    let ty = port.tensor_type();
    let dims = ty.and_then(|ty| Some(&ty.shape.as_ref()?.dim));
    let extent = |dim: &proto::Dimension| match dim.value {
        Some(extent @ 0..) => json!(extent),
        _ => json!((!dim.param.is_empty()).then_some(&dim.param)),
    };
    json!({
        "name": port.name,
        "element_type": ty.map_or(0, |ty| ty.elem_type),
        "shape": dims.map(|dims| Value::from_iter(dims.iter().map(extent))),
        "denotations": Value::from_iter(dims.into_iter().flatten().map(|dim| String::from_utf8_lossy(&dim.denotation))),
    })
}

/// The files that any tensor names, in subgraphs and functions too.
fn external_data(model: &proto::Model) -> BTreeSet<&str> {
    let (mut graphs, mut tensors) = (Vec::from_iter(&model.graph), Vec::new());
    let mut attributes = Vec::new();
    for function in &model.functions {
        attributes.extend(function.node.iter().flat_map(|node| &node.attribute).chain(&function.defaults));
    }
    while let Some(graph) = graphs.pop() {
        tensors.extend(&graph.initializer);
        tensors.extend(graph.sparse_initializer.iter().flat_map(|sparse| sparse.values.iter().chain(&sparse.indices)));
        for attribute in attributes.drain(..).chain(graph.node.iter().flat_map(|node| &node.attribute)) {
            tensors.extend(attribute.t.as_deref());
            graphs.extend(attribute.g.as_deref());
        }
    }
    let entries = tensors.into_iter().flat_map(|tensor| &tensor.external_data);
    entries.filter(|entry| entry.key == "location").map(|entry| entry.value.as_str()).collect()
}
