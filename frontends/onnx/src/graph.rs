//! Translates a graph into a function. The stored shapes of its results may be stale, so none is read.

use std::collections::{BTreeMap, BTreeSet};

use coco::{Error, Function, Result};
use ops::{Declared, Entry, Extent, Graph, Input, Missing, Shapes, Tensor, ensure};

use crate::external::External;
use crate::node::Node;
use crate::{operators, proto, tensor};

/// What each name stands for. A value that could not be made is an error only if something uses it.
type Values<'a> = BTreeMap<&'a str, Result<Tensor>>;

/// Refuses a graph with operators that cannot be translated, and lists them all, those of its subgraphs too.
pub fn survey(main: &proto::Graph) -> Result<()> {
    let (mut missing, mut graphs) = (Missing::default(), vec![main]);
    while let Some(graph) = graphs.pop() {
        for node in &graph.node {
            graphs.extend(node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()));
            match operators::find(node) {
                Some(_) => {}
                None if operators::is_standard(&node.domain) => missing.add(node.op_type.clone()),
                None => missing.add(format!("{}.{}", node.domain, node.op_type)),
            }
        }
    }
    missing.check()
}

pub fn translate(main: &proto::Graph, opset: i64, external: &External, shapes: &Shapes) -> Result<Function> {
    if !main.sparse_initializer.is_empty() {
        return Err(Error::unsupported("sparse initializers are not supported"));
    }
    ensure!(!main.output.is_empty(), "the graph has no outputs");
    let stored: BTreeSet<&str> = main.initializer.iter().map(|tensor| tensor.name.as_str()).collect();
    let ports: Vec<_> = main.input.iter().filter(|port| !stored.contains(port.name.as_str())).collect();
    let inputs = ports.iter().map(|port| input(port).map_err(|error| error.within(format!("input {}", port.name))));
    let (mut graph, inputs) =
        shapes.start(&[Entry { name: "main".into(), inputs: inputs.collect::<Result<_>>()? }])?.remove(0);

    let mut values = Values::new();
    for (port, input) in ports.iter().zip(inputs) {
        define(&mut graph, &mut values, &port.name, Ok(input))?;
    }
    for stored in &main.initializer {
        let constant = graph.node("initializer", &stored.name, |graph| tensor::constant(graph, stored, external));
        define(&mut graph, &mut values, &stored.name, constant)?;
    }
    for proto in sorted(&main.node)? {
        graph.node(&proto.op_type, label(proto), |graph| {
            let operand = |name: &String| (!name.is_empty()).then(|| value(&values, name)).transpose();
            let node = Node { proto, opset, external, inputs: proto.input.iter().map(operand).collect::<Result<_>>()? };
            let row = operators::find(proto).ok_or_else(|| Error::bug("the survey missed it"))?;
            let mut results = row.translate(graph, &node)?.into_iter();
            for (n, name) in proto.output.iter().enumerate() {
                let lacking =
                    || Error::unsupported(format!("output {n} of {} {} is not supported", proto.op_type, label(proto)));
                define(graph, &mut values, name, results.next().ok_or_else(lacking))?;
            }
            Ok(())
        })?;
    }
    for port in &main.output {
        let result = graph.node("output", &port.name, |_| value(&values, &port.name))?;
        graph.output(&port.name, &result)?;
    }
    Ok(graph.finish())
}

/// A node's own name, or else its first output's.
fn label(node: &proto::Node) -> &str {
    [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).map_or("without a name", |name| name)
}

fn define<'a>(graph: &mut Graph, values: &mut Values<'a>, name: &'a str, value: Result<Tensor>) -> Result<()> {
    value.iter().for_each(|tensor| graph.name(tensor, name));
    ensure!(name.is_empty() || values.insert(name, value).is_none(), "`{name}` is defined twice");
    Ok(())
}

fn value(values: &Values, name: &str) -> Result<Tensor> {
    values.get(name).cloned().unwrap_or_else(|| Err(Error::invalid(format!("nothing defines `{name}`"))))
}

fn input(port: &proto::ValueInfo) -> Result<Input> {
    let ty = port.ty.as_ref().ok_or_else(|| Error::invalid("it has no type"))?;
    let ty =
        ty.tensor.as_ref().ok_or_else(|| Error::unsupported("only tensors are supported, not sequences or maps"))?;
    let axis = |dimension: &proto::Dimension| match dimension.value {
        Some(extent @ 0..) => Declared { extent: Extent::Fixed(extent), free: false },
        _ => {
            let name = Some(dimension.param.clone()).filter(|name| !matches!(name.as_str(), "" | "?" | "-1"));
            Declared { extent: Extent::Open(name), free: true }
        }
    };
    let axes = ty.shape.as_ref().map(|shape| shape.dim.iter().map(axis).collect());
    Ok(Input { name: port.name.clone(), alias: None, ty: tensor::element_type(ty.elem_type.into())?, axes })
}

/// The nodes in the file's order, except that each comes after those whose results it reads.
fn sorted(nodes: &[proto::Node]) -> Result<Vec<&proto::Node>> {
    let results = nodes.iter().enumerate().flat_map(|(n, node)| node.output.iter().map(move |name| (name, n)));
    let makers: BTreeMap<&String, usize> = results.filter(|(name, _)| !name.is_empty()).collect();
    let (mut waiting, mut readers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (reader, node) in nodes.iter().enumerate() {
        for &maker in node.input.iter().filter_map(|name| makers.get(name)) {
            waiting[reader] += 1;
            readers[maker].push(reader);
        }
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&n| waiting[n] == 0).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_first() {
        order.push(&nodes[next]);
        for &reader in &readers[next] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    match nodes.iter().zip(waiting).find(|(_, waiting)| *waiting > 0) {
        Some((node, _)) => {
            Err(Error::invalid(format!("{} {}: its inputs come from a cycle", node.op_type, label(node))))
        }
        None => Ok(order),
    }
}
