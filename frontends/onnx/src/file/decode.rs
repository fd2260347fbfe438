//! Decodes a file, once a count of its parts shows that it is within the limits. Two bytes can make a whole node, so
//! the size of the file says too little.

use bytes::Bytes;
use coco::{Error, Result};
use ops::limits::{Budget, check_depth, check_nodes};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::proto;

/// The version of the format whose fields [`Part::last_field`] counts.
const NEWEST_IR_VERSION: i64 = 14;

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the ONNX file is truncated or damaged: {cause}"))
}

/// What an operator cannot do without.
pub fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
}

pub fn model(bytes: Bytes, budget: &Budget) -> Result<proto::Model> {
    PartCounter { budget, nodes: 0, strict: false }.visit(Part::Model, &bytes, 0)?;
    proto::Model::decode(bytes).map_err(damaged)
}

/// Refuses a file of a later version of the format whose nodes or tensors have fields that came with it. In other files
/// such a field is its writer's own, and ONNX Runtime ignores it.
pub fn check_fields(model: &proto::Model, bytes: &Bytes) -> Result<()> {
    if model.ir_version <= NEWEST_IR_VERSION {
        return Ok(());
    }
    PartCounter { budget: &Budget::for_file(bytes), nodes: 0, strict: true }.visit(Part::Model, bytes, 0)
}

/// The messages of [`proto`] that take memory of their own, or hold others that do.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
    Port,
    Type,
    TensorType,
    Shape,
    /// An item of a list that holds no message, such as a name or a dimension.
    Item,
}

impl Part {
    fn field(self, tag: u32) -> Option<Part> {
        use Part::*;
        Some(match (self, tag) {
            (Model, 25) => Function,
            (Model, 7) | (Attribute, 6) => Graph,
            (Graph, 1) | (Function, 7) => Node,
            (Node, 5) | (Function, 11) => Attribute,
            (Graph, 15) => Sparse,
            (Graph | Attribute, 5) | (Sparse, 1 | 2) => Tensor,
            (Graph, 11..=13) => Port,
            (Port, 2) => Type,
            (Type, 1) => TensorType,
            (TensorType, 2) => Shape,
            (Model, 8 | 14) | (Function, 4 | 5 | 9) | (Node, 1 | 2) | (Attribute, 9) | (Tensor, 13) | (Shape, 1) => {
                Item
            }
            _ => return None,
        })
    }

    /// The greatest number of a field, and what to call the part, where a further field might change a result.
    fn last_field(self) -> Option<(u32, &'static str)> {
        match self {
            Part::Node => Some((10, "a node")),
            Part::Attribute => Some((23, "an attribute")),
            Part::Tensor => Some((16, "a tensor")),
            _ => None,
        }
    }

    fn size(self) -> usize {
        match self {
            Part::Function => size_of::<proto::Function>(),
            Part::Graph => size_of::<proto::Graph>(),
            Part::Node => size_of::<proto::Node>(),
            Part::Attribute => size_of::<proto::Attribute>(),
            Part::Tensor => size_of::<proto::Tensor>(),
            Part::Sparse => size_of::<proto::Sparse>(),
            Part::Port => size_of::<proto::ValueInfo>(),
            Part::Item => size_of::<proto::Pair>(),
            Part::Model | Part::Type | Part::TensorType | Part::Shape => 0,
        }
    }
}

struct PartCounter<'a> {
    budget: &'a Budget,
    nodes: usize,
    /// Whether to refuse fields past the last.
    strict: bool,
}

impl PartCounter<'_> {
    /// The message lies in `graphs` graphs.
    fn visit(&mut self, part: Part, mut bytes: &[u8], graphs: usize) -> Result<()> {
        self.nodes += usize::from(part == Part::Node);
        check_nodes(self.nodes)?;
        // A list that grows has room for up to twice its items.
        self.budget.spend(2 * part.size())?;
        if part == Part::Graph {
            check_depth(graphs)?;
        }
        while part != Part::Item && !bytes.is_empty() {
            let (tag, wire) = decode_key(&mut bytes).map_err(damaged)?;
            if let Some((_, what)) = part.last_field().filter(|(last, _)| self.strict && tag > *last) {
                return Err(Error::unsupported(format!("field {tag} of {what} is newer than modelc")));
            }
            let Some(inner) = part.field(tag).filter(|_| wire == WireType::LengthDelimited) else {
                skip_field(wire, tag, &mut bytes, DecodeContext::default()).map_err(damaged)?;
                continue;
            };
            let length = decode_varint(&mut bytes).map_err(damaged)? as usize;
            let own = bytes.split_off(..length).ok_or_else(|| damaged("a part runs past the end"))?;
            self.visit(inner, own, graphs + usize::from(part == Part::Graph))?;
        }
        Ok(())
    }
}
