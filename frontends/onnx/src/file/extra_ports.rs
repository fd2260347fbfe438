//! Gives a model's main graph further ports, and leaves every other byte as it is. `modelc diff` uses it to make
//! another runtime show inner tensors, or take them as given.

use coco::{Result, Type};
use prost::Message;
use prost::encoding::{self, DecodeContext, WireType};

use super::decode::damaged;
use super::proto;

/// The numbers of a model's graph, and of a graph's nodes.
const GRAPH: u32 = 7;
const NODE: u32 = 1;

/// The `inputs` take the place of the nodes that make them. Both lists follow the graph's own ports.
pub fn rewire(model: &[u8], inputs: &[(String, Type)], outputs: &[String]) -> Result<Vec<u8>> {
    let is_given = |name: &String| inputs.iter().any(|(input, _)| input == name);
    let mut model = edit(model, GRAPH, |graph| {
        let node = |node: &[u8]| {
            let is_kept = !proto::Node::decode(node).map_err(damaged)?.output.iter().any(is_given);
            Ok(is_kept.then(|| node.to_vec()))
        };
        edit(graph, NODE, node).map(Some)
    })?;
    let input = |(name, ty): &(String, Type)| {
        let tensor = Some(proto::TensorType { elem_type: ty.code(), shape: None });
        proto::ValueInfo { name: name.clone(), ty: Some(proto::ValueType { tensor }) }
    };
    let output = outputs.iter().map(|name| proto::ValueInfo { name: name.clone(), ty: None }).collect();
    // A second graph merges with the first.
    let ports = proto::Graph { input: inputs.iter().map(input).collect(), output, ..Default::default() };
    encoding::message::encode(GRAPH, &ports, &mut model);
    Ok(model)
}

/// The message, with what `change` makes of each of its messages that has this number.
fn edit(mut message: &[u8], number: u32, change: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>) -> Result<Vec<u8>> {
    let mut edited = Vec::with_capacity(message.len());
    while !message.is_empty() {
        let start = message;
        let (tag, wire) = encoding::decode_key(&mut message).map_err(damaged)?;
        let mut value = message;
        encoding::skip_field(wire, tag, &mut message, DecodeContext::default()).map_err(damaged)?;
        if (tag, wire) != (number, WireType::LengthDelimited) {
            edited.extend(&start[..start.len() - message.len()]);
            continue;
        }
        let length = encoding::decode_varint(&mut value).map_err(damaged)? as usize;
        if let Some(changed) = change(&value[..length])? {
            encoding::bytes::encode(number, &changed, &mut edited);
        }
    }
    Ok(edited)
}
