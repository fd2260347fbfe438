//! Lists a file's subgraphs, signatures, tensors and operators, whatever the operators are.

use bytes::Bytes;
use coco::Result;
use flatbuffers::Vector;
use ops::outline::{Entry, Graph, Node, Outline, Value};

use super::schema::{Operator, SubGraph, Tensor};
use super::{File, entry, numbers, text};

pub fn outline(bytes: Bytes) -> Result<Outline> {
    let file = File::open(&bytes)?;
    let entries = entry::Entry::all(&file)?.into_iter().map(entry);
    let graphs = file.model.subgraphs().iter().enumerate().map(|(number, table)| graph(&file, number, table));
    Ok(Outline {
        format: "tflite",
        version: format!("schema {}", file.model.version()),
        entries: entries.collect::<Result<_>>()?,
        graphs: graphs.collect::<Result<_>>()?,
    })
}

fn entry(entry: entry::Entry) -> Result<Entry> {
    let places = |ports: Vec<(String, i32)>| ports.into_iter().map(|(name, tensor)| (name, tensor as usize)).collect();
    let (inputs, outputs) = (places(entry.inputs()?), places(entry.outputs()?));
    Ok(Entry { name: entry.name, graph: entry.subgraph.number as usize, inputs, outputs })
}

fn graph(file: &File, number: usize, table: SubGraph) -> Result<Graph> {
    file.budget.spend(2 * size_of::<Graph>() + 2 * size_of::<Node>() * table.operators().len())?;
    let values: Vec<_> = table.tensors().iter().map(|tensor| value(file, tensor)).collect::<Result<_>>()?;
    let places = |tensors: Vector<i32>| -> Vec<usize> {
        tensors.iter().filter_map(|number| number.try_into().ok()).filter(|&place| place < values.len()).collect()
    };
    let node = |(number, operator): (usize, Operator)| {
        let (inputs, outputs) = (places(operator.inputs()), places(operator.outputs()));
        let name = outputs.first().map(|&result| values[result].name.clone()).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("#{number}"));
        file.budget.spend(name.len() + size_of::<usize>() * (inputs.len() + outputs.len()))?;
        Ok(Node { operator: file.operator_name(operator)?.0, name, inputs, outputs })
    };
    let nodes = table.operators().iter().enumerate().map(node).collect::<Result<_>>()?;
    Ok(Graph { name: format!("subgraph {number}"), values, nodes })
}

fn value(file: &File, tensor: Tensor) -> Result<Value> {
    let lists = 24 * tensor.shape().len() + 12 * tensor.quantization().scale().len();
    file.budget.spend(2 * size_of::<Value>() + tensor.name().len() + lists)?;
    let ty = tensor.type_name().to_lowercase();
    let short = [("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i")];
    let short = short.iter().find_map(|(long, short)| Some(format!("{short}{}", ty.strip_prefix(long)?)));
    let signature = numbers(tensor.shape_signature());
    let extent = |(axis, extent)| if signature.get(axis) == Some(&-1) { Err("?".into()) } else { Ok(extent) };
    let quantisation = if ty.contains("int") { tensor.quantization() } else { Default::default() };
    Ok(Value {
        name: text(tensor.name()),
        ty: short.or(Some(ty)),
        shape: Some(numbers(tensor.shape()).into_iter().enumerate().map(extent).collect()),
        scales: quantisation.scale().iter().collect(),
        zero_points: quantisation.zero_point().iter().collect(),
        is_constant: file.data(tensor).is_ok_and(|data| !data.is_empty()),
    })
}
