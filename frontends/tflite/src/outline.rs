//! Lists a file's subgraphs, signatures, tensors and operators, whatever the operators are.

use bytes::Bytes;
use coco::Result;
use flatbuffers::{ForwardsUOffset, Vector};
use ops::outline::{Entry, Graph, Node, Outline, Value};

use crate::file::{File, item, numbers, text};
use crate::names;
use crate::schema::{Operator, Signature, SubGraph, Tensor, TensorMap};

pub fn outline(bytes: Bytes) -> Result<Outline> {
    let file = File::open(&bytes)?;
    let mut signatures: Vec<Signature> = file.model.signatures().iter().collect();
    let main = signatures.iter().position(|signature| signature.subgraph_index() == 0);
    let main = main.map(|main| signatures.remove(main)).unwrap_or_default();
    let entries = [main].into_iter().chain(signatures).map(|signature| entry(&file, signature));
    let graphs = file.model.subgraphs().iter().enumerate().map(|(number, table)| graph(&file, number, table));
    Ok(Outline {
        format: "tflite",
        version: format!("schema {}", file.model.version()),
        entries: entries.collect::<Result<_>>()?,
        graphs: graphs.collect::<Result<_>>()?,
    })
}

fn entry<'a>(file: &File<'a>, signature: Signature<'a>) -> Result<Entry> {
    let table = item(file.model.subgraphs(), signature.subgraph_index(), "subgraph")?;
    let ports = |ports: Vector<i32>, map: Vector<'a, ForwardsUOffset<TensorMap<'a>>>, kind: &str| {
        let port = |(position, number): (usize, i32)| {
            let named = map.iter().filter(|port| port.tensor_index() == number as u32).map(TensorMap::name);
            let mut names = named.chain([item(table.tensors(), number, "tensor")?.name()]).map(text);
            Ok((names.find(|name| !name.is_empty()).unwrap_or_else(|| format!("{kind}_{position}")), number as usize))
        };
        ports.iter().enumerate().map(port).collect::<Result<_>>()
    };
    Ok(Entry {
        name: Some(text(signature.key())).filter(|key| !key.is_empty()).unwrap_or_else(|| "main".into()),
        graph: signature.subgraph_index() as usize,
        inputs: ports(table.inputs(), signature.inputs(), "input")?,
        outputs: ports(table.outputs(), signature.outputs(), "output")?,
    })
}

fn graph(file: &File, number: usize, table: SubGraph) -> Result<Graph> {
    let values: Vec<_> = table.tensors().iter().map(|tensor| value(file, tensor)).collect();
    let places = |tensors: Vector<i32>| -> Vec<usize> {
        tensors.iter().filter_map(|number| number.try_into().ok()).filter(|&place| place < values.len()).collect()
    };
    let node = |(number, operator): (usize, Operator)| {
        let (inputs, outputs) = (places(operator.inputs()), places(operator.outputs()));
        let name = outputs.first().map(|&result| values[result].name.clone()).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("#{number}"));
        Ok(Node { operator: file.operator_name(operator)?.0, name, inputs, outputs })
    };
    let nodes = table.operators().iter().enumerate().map(node).collect::<Result<_>>()?;
    Ok(Graph { name: format!("subgraph {number}"), values, nodes })
}

fn value(file: &File, tensor: Tensor) -> Value {
    let ty = names::element_type(tensor.ty()).unwrap_or("unknown").to_lowercase();
    let short = [("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i")];
    let short = short.iter().find_map(|(long, short)| Some(format!("{short}{}", ty.strip_prefix(long)?)));
    let signature = numbers(tensor.shape_signature());
    let extent = |(axis, extent)| if signature.get(axis) == Some(&-1) { Err("?".into()) } else { Ok(extent) };
    let quantisation = if ty.contains("int") { tensor.quantization() } else { Default::default() };
    Value {
        name: text(tensor.name()),
        ty: short.or(Some(ty)),
        shape: Some(numbers(tensor.shape()).into_iter().enumerate().map(extent).collect()),
        scales: quantisation.scale().iter().collect(),
        zero_points: quantisation.zero_point().iter().collect(),
        is_constant: file.data(tensor).is_ok_and(|data| !data.is_empty()),
    }
}
