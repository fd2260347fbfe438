//! Translates the main graph into a function.

pub mod catalogue;
mod declared_ranks;
pub mod keep;
pub mod precheck;
pub mod scope;

use coco::{Error, Function, Result};

use ops::qdq::packed;
use ops::{Entry, Extent, Input, InputAxis, Numerics, PortFlags, ensure};

use self::scope::{Model, Scope};
use crate::file::{constants, proto};
use crate::node::value::Value;

pub fn translate(main: &proto::Graph, model: &Model, flags: &PortFlags, numerics: Numerics) -> Result<Function> {
    ensure!(!main.output.is_empty(), "the graph has no outputs");
    let ports = main.ports();
    let inputs = ports.iter().map(|port| input(port).map_err(|error| error.within(format!("input {}", port.name))));
    let (graph, inputs) = flags
        .start(&[Entry { name: "main".into(), inputs: inputs.collect::<Result<_>>()? }], numerics, model.budget)?
        .remove(0);
    graph.trace(&inputs, |graph, inputs| {
        let mut scope = Scope::main(model);
        for (port, input) in ports.iter().zip(inputs) {
            scope.define(graph, &port.name, Ok(Value::Tensor(input)))?;
        }
        scope.translate(graph, main)?;
        for port in &main.output {
            let result = graph.node("output", &port.name, |graph| match scope.value(&port.name)? {
                Value::Tensor(tensor) if packed::are_nibbles(graph, &tensor) || declares_nibbles(port) => {
                    Err(Error::unsupported("a port cannot hold 4-bit integers"))
                }
                Value::Tensor(tensor) => Ok(tensor),
                _ => Err(Error::unsupported("only tensors are supported, not sequences or optionals")),
            })?;
            graph.output(&port.name, &result)?;
        }
        Ok(())
    })
}

fn declares_nibbles(port: &proto::ValueInfo) -> bool {
    port.tensor_type().is_some_and(|ty| constants::nibble_type(ty.elem_type.into()).is_some())
}

fn input(port: &proto::ValueInfo) -> Result<Input> {
    let ty = port.ty.as_ref().ok_or_else(|| Error::invalid("it has no type"))?;
    let ty =
        ty.tensor.as_ref().ok_or_else(|| Error::unsupported("only tensors are supported, not sequences or maps"))?;
    let axis = |dimension: &proto::Dimension| match dimension.value {
        Some(extent @ 0..) => InputAxis { extent: Extent::Fixed(extent), free: false },
        _ => {
            let name = Some(dimension.param.clone()).filter(|name| !matches!(name.as_str(), "" | "?" | "-1"));
            InputAxis { extent: Extent::Open(name), free: true }
        }
    };
    let axes = ty.shape.as_ref().map(|shape| shape.dim.iter().map(axis).collect());
    Ok(Input { name: port.name.clone(), alias: None, ty: constants::element_type(ty.elem_type.into())?, axes })
}
