//! Operators that read no elements: constants and shapes.

use coco::{Error, Index, Result, Type};
use ops::slicing::Slice;
use ops::{Graph, Tensor, broadcast, shape};

use crate::file::decode::required;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("Constant", constant),
    One("ConstantOfShape", constant_of_shape),
    One("Shape", shape_of),
    One("Size", |g, n| shape::size(g, Type::I64, n.input(0)?)),
];

fn constant(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    if let Some(tensor) = node.tensor(graph, "value")? {
        Ok(tensor)
    } else if let Some(value) = node.stated_float("value_float")? {
        graph.list(Type::F32, &[], [value.into()])
    } else if let Some(value) = node.stated_int("value_int")? {
        graph.list(Type::I64, &[], [value.into()])
    } else if let Some(values) = node.floats("value_floats")? {
        graph.list(Type::F32, &[values.len() as i64], values.iter().map(|&value| value.into()))
    } else if let Some(values) = node.ints("value_ints")? {
        graph.list(Type::I64, &[values.len() as i64], values.iter().map(|&value| value.into()))
    } else {
        let name = &required(node.proto.attribute.first(), "value")?.name;
        Err(Error::unsupported(format!("`{name}` is not supported; only dense numeric constants are")))
    }
}

fn constant_of_shape(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let value = match node.tensor(graph, "value")? {
        Some(value) => shape::reshape(graph, &value, &[])?,
        None => graph.scalar(Type::F32, 0.0)?,
    };
    broadcast::to(graph, &value, &graph.indices(node.input(0)?, "the shape")?)
}

fn shape_of(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let (start, end) = (node.stated_int("start")?.map(Index::from), node.stated_int("end")?.map(Index::from));
    let axes = Slice::between(&(x.rank() as i64).into(), start.as_ref(), end.as_ref(), 1)?;
    shape::list(graph, Type::I64, &x.shape[axes.start.constant() as usize..][..axes.count.constant() as usize])
}
