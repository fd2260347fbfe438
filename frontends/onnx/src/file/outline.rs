//! Lists a file's graphs, values and nodes, whatever their operators are.

use std::collections::BTreeMap;

use bytes::Bytes;
use coco::Result;
use ops::limits::Budget;
use ops::outline::{Entry, Graph, Node, Outline, Value};

use super::constants;
use super::decode::{self, damaged};
use super::proto::{self, is_standard};

pub fn outline(bytes: Bytes) -> Result<Outline> {
    let budget = Budget::for_file(&bytes);
    let model = decode::model(bytes, &budget)?;
    let main = model.graph.as_ref().ok_or_else(|| damaged("it has no graph"))?;
    let opset = |opset: &proto::Opset| {
        format!("{} {}", if is_standard(&opset.domain) { "opset" } else { &opset.domain }, opset.version)
    };
    let version = model.opset_import.iter().map(opset).collect::<Vec<_>>().join(", ");
    let mut outline = Outline { format: "onnx", version, ..Outline::default() };
    let mut waiting = vec![("main".to_owned(), main)];
    while let Some((name, graph)) = waiting.pop() {
        let mut values = Values::default();
        let mut ports = |ports: &[proto::ValueInfo]| ports.iter().map(|port| values.port(port)).collect::<Vec<_>>();
        let (mut inputs, outputs) = (ports(&graph.input), ports(&graph.output));
        graph.initializer.iter().for_each(|stored| values.constant(&stored.name, stored));
        inputs.retain(|&(_, value)| !values.list[value].is_constant);
        let names = graph.node.iter().map(|node| node.input.len() + node.output.len());
        budget.spend(names.sum::<usize>() * size_of::<Value>())?;
        let nodes: Vec<_> = graph.node.iter().map(|node| values.node(node)).collect();
        for (node, proto) in nodes.iter().zip(&graph.node).rev() {
            let inner = proto.attribute.iter().filter_map(|each| Some((&each.name, each.g.as_deref()?)));
            for (role, graph) in inner.rev() {
                budget.spend(node.name.len())?;
                waiting.push((format!("{role} of {}", node.name), graph));
            }
        }
        if outline.graphs.is_empty() {
            outline.entries.push(Entry { name: name.clone(), graph: 0, inputs, outputs });
        }
        outline.graphs.push(Graph { name, values: values.list, nodes });
    }
    Ok(outline)
}

fn type_name(code: i32) -> String {
    constants::element_type(code.into()).map_or_else(|_| format!("type {code}"), |ty| ty.to_string())
}

#[derive(Default)]
struct Values {
    list: Vec<Value>,
    places: BTreeMap<String, usize>,
}

impl Values {
    fn place(&mut self, name: &str) -> usize {
        *self.places.entry(name.into()).or_insert_with(|| {
            self.list.push(Value { name: name.into(), ..Value::default() });
            self.list.len() - 1
        })
    }

    fn port(&mut self, port: &proto::ValueInfo) -> (String, usize) {
        let place = self.place(&port.name);
        if let Some(ty) = port.tensor_type() {
            let extent = |dim: &proto::Dimension| {
                let name = || if dim.param.is_empty() { "?".into() } else { dim.param.clone() };
                dim.value.filter(|&extent| extent >= 0).ok_or_else(name)
            };
            self.list[place].ty = Some(type_name(ty.elem_type));
            self.list[place].shape = ty.shape.as_ref().map(|shape| shape.dim.iter().map(extent).collect());
        }
        (port.name.clone(), place)
    }

    fn constant(&mut self, name: &str, stored: &proto::Tensor) {
        let (place, shape) = (self.place(name), Some(stored.dims.iter().copied().map(Ok).collect()));
        let ty = Some(type_name(stored.data_type));
        self.list[place] = Value { name: name.into(), ty, shape, is_constant: true, ..Value::default() };
    }

    fn node(&mut self, node: &proto::Node) -> Node {
        let stored = node.attribute.iter().find_map(|attribute| attribute.t.as_deref());
        if let (Some(stored), "Constant", [result]) = (stored, node.op_type.as_str(), &node.output[..]) {
            self.constant(result, stored);
        }
        let mut places = |names: &[String]| names.iter().filter(|n| !n.is_empty()).map(|n| self.place(n)).collect();
        let name = node.stated_name().unwrap_or_default().into();
        Node { operator: node.operator(), name, inputs: places(&node.input), outputs: places(&node.output) }
    }
}
