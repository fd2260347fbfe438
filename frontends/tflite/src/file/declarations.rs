//! What a file declares, as JSON, for the Python package's stand-in for LiteRT, whose callers address tensors by the
//! file's own indices and names. No operator need be supported.

use std::collections::BTreeSet;

use bytes::Bytes;
use coco::Result;
use flatbuffers::{ForwardsUOffset, Vector};
use serde_json::{Value, json};

use super::entry::Entry;
use super::schema::{Level, SubGraph, Tensor, TensorMap};
use super::{File, numbers, sparse, text};

/// Each subgraph lists only its inputs and outputs, unless `all_tensors` is set.
pub fn declarations(bytes: Bytes, all_tensors: bool) -> Result<Value> {
    let file = File::open(&bytes)?;
    let subgraph = |subgraph: SubGraph| {
        let ports: BTreeSet<_> = subgraph.inputs().iter().chain(subgraph.outputs()).collect();
        let tensors = (0..).zip(subgraph.tensors()).filter(|(index, _)| all_tensors || ports.contains(index));
        let tensors = tensors.map(|(index, each)| tensor(&file, &bytes, index, each));
        Ok(json!({
            "tensors": tensors.collect::<Result<Value>>()?,
            "results": BTreeSet::from_iter(subgraph.operators().iter().flat_map(|operator| operator.outputs())),
            "outputs_offset": subgraph.outputs_offset(),
        }))
    };
    Ok(json!({
        "format": "tflite",
        "entries": entries(&file)?,
        "signature_keys": Value::from_iter(file.model.signatures().iter().map(|each| text(each.key()))),
        "subgraphs": file.model.subgraphs().iter().map(subgraph).collect::<Result<Value>>()?,
    }))
}

/// The `entries` of the declarations alone, which a library carries in its details: for each function of `import`, its
/// subgraph, its signature, and the index and name of each port's tensor.
pub fn declared_entries(bytes: Bytes) -> Result<Value> {
    entries(&File::open(&bytes)?)
}

fn entries(file: &File) -> Result<Value> {
    let indices = |map: Vector<ForwardsUOffset<TensorMap>>| -> Result<Value> {
        map.iter().map(|port| Ok((file.text(port.name())?, port.tensor_index()))).collect()
    };
    let signature = |index: usize| -> Result<Value> {
        let signature = file.model.signatures().get(index);
        Ok(json!({ "index": index, "inputs": indices(signature.inputs())?, "outputs": indices(signature.outputs())? }))
    };
    let entry = |Entry { subgraph, signature_index, .. }| {
        let port = |index| Ok(json!({ "index": index, "name": file.text(subgraph.tensor(index)?.name())? }));
        let ports = |indices: Vector<i32>| indices.iter().map(port).collect::<Result<Value>>();
        Ok(json!({
            "subgraph": subgraph.number,
            "inputs": ports(subgraph.table.inputs())?,
            "outputs": ports(subgraph.table.outputs())?,
            "signature": signature_index.map(signature).transpose()?,
        }))
    };
    Entry::all(file)?.into_iter().map(entry).collect()
}

fn tensor(file: &File, bytes: &Bytes, index: i32, tensor: Tensor) -> Result<Value> {
    let (quantization, sparsity) = (tensor.quantization(), tensor.sparsity());
    // Any number of tensors may share one table, and JSON takes a `Value` for each key and number.
    let lists = [tensor.shape(), tensor.shape_signature(), sparsity.traversal_order(), sparsity.block_map()];
    let count = lists.iter().map(Vector::len).sum::<usize>() + quantization.scale().len();
    file.budget.spend(size_of::<Value>() * (32 + count + quantization.zero_point().len()))?;
    let level = |level: Level| {
        let (segments, indices) = (sparse::segments(level), sparse::indices(level));
        file.budget.spend(size_of::<Value>() * (32 + segments.len() + indices.len()))?;
        let is_dense = level.format() == sparse::DENSE;
        Ok(json!({ "is_dense": is_dense, "dense_size": level.dense_size(), "segments": segments, "indices": indices }))
    };
    let levels = sparsity.levels().iter().map(level).collect::<Result<Vec<_>>>()?;
    let [shape, shape_signature, traversal_order, block_map] = lists.map(numbers);
    let data = file.data(tensor).ok().filter(|data| !data.is_empty());
    let offset = |pointer: *const u8| pointer.addr() - bytes.as_ptr().addr();
    Ok(json!({
        "index": index,
        "name": file.text(tensor.name())?,
        "type": tensor.type_name().to_lowercase(),
        "shape": shape,
        "shape_signature": shape_signature,
        "scales": Value::from_iter(quantization.scale()),
        "zero_points": Value::from_iter(quantization.zero_point()),
        "quantized_dimension": quantization.quantized_dimension(),
        "sparsity": (!levels.is_empty())
            .then(|| json!({ "traversal_order": traversal_order, "block_map": block_map, "levels": levels })),
        "shape_offset": tensor.shape_offset(),
        "data_range": data.map(|data| [offset(data.as_ptr()), offset(data.as_ptr()) + data.len()]),
    }))
}
