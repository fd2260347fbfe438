//! Operators that take positions, find them, or make elements of them.

use coco::{Dim, Index, Op, Result, Type};
use ops::{Graph, Tensor, argmax, elementwise, indexing, iota, shape, slicing};

use crate::file::constants::element_type;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("GatherElements", |g, n| indexing::gather_elements(g, n.input(0)?, n.axis("axis", 0)?, n.input(1)?, true)),
    One("GatherND", |g, n| indexing::gather_nd(g, n.input(0)?, n.input(1)?, n.int("batch_dims", 0)? as usize, true)),
    One("ReverseSequence", |g, n| {
        indexing::reverse_sequence(g, n.input(0)?, n.input(1)?, n.axis("batch_axis", 1)?, n.axis("time_axis", 0)?)
    }),
    One("OneHot", one_hot),
    One("ArgMax", |g, n| position(g, n, Op::Max)),
    One("ArgMin", |g, n| position(g, n, Op::Min)),
    One("Hardmax", hardmax),
    One("Range", |g, n| iota::range(g, n.input(0)?, n.input(1)?, n.input(2)?)),
    One("EyeLike", |g, n| iota::eye(g, stated_type(n, n.input(0)?.ty)?, &n.input(0)?.shape, n.int("k", 0)?)),
    One("Trilu", |g, n| iota::triangle(g, n.input(0)?, n.optional(1), n.int("upper", 1)? != 0)),
];

/// The type that the attribute `dtype` names.
pub fn stated_type(node: &Node, default: Type) -> Result<Type> {
    node.stated_int("dtype")?.map_or(Ok(default), element_type)
}

fn one_hot(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let depth = elementwise::cast(graph, node.input(1)?, Type::I64)?;
    let depth = graph.define_one(&depth, 0, Dim::LIMIT)?;
    let values = slicing::split(graph, node.input(2)?.expect_rank(1, "`values`")?, 0, &[Index::ONE, Index::ONE])?;
    indexing::one_hot(graph, node.input(0)?, &depth, node.int("axis", -1)?, [&values[0], &values[1]], true)
}

fn position(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    let (keep, last) = (node.int("keepdims", 1)? != 0, node.flag("select_last_index")?);
    argmax::find(graph, node.input(0)?, op, node.axis("axis", 0)?, keep, last, Type::I64)
}

/// Before opset 13, the axes from `axis` on count as one.
fn hardmax(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    if node.opset >= 13 {
        return argmax::hardmax(graph, x, node.axis("axis", -1)?);
    }
    let (outer, inner) = x.shape.split_at(node.axis("axis", 1)?);
    let rows = shape::reshape(graph, x, &[Index::product(outer), Index::product(inner)])?;
    let result = argmax::hardmax(graph, &rows, 1)?;
    shape::reshape(graph, &result, &x.shape)
}
