//! Operators that write at positions which come from data.

use coco::{Op, Result, Scalar, Type};
use ops::scatter::{self, Combine, Scatter};
use ops::{Graph, Tensor};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("SCATTER_ND", |g, n| {
        let (updates, shape) = (n.input(1)?, g.indices(n.input(2)?, "the shape")?);
        let zeros = g.filled(&shape, Scalar::zero(updates.ty))?;
        Scatter::new(&zeros, updates, Combine::With(Op::Add)).slices(g, n.input(0)?, false)
    }),
    One("SPARSE_TO_DENSE", |g, n| {
        scatter::dense(g, &g.indices(n.input(1)?, "the shape")?, n.input(0)?, n.input(2)?, n.input(3)?)
    }),
    One("SEGMENT_SUM", |g, n| {
        let (data, numbers) = (n.input(0)?, n.input(1)?.expect_rank(1, "the segments")?);
        let count = scatter::segment_count(g, numbers)?;
        scatter::segments(g, data, numbers, &count, (Op::Add, Scalar::zero(data.ty)))
    }),
    One("UNSORTED_SEGMENT_SUM", |g, n| segments(g, n, Op::Add, Scalar::zero)),
    One("UNSORTED_SEGMENT_PROD", |g, n| segments(g, n, Op::Mul, Scalar::one)),
    One("UNSORTED_SEGMENT_MAX", |g, n| {
        segments(g, n, Op::Max, |ty| if ty == Type::F32 { f32::MIN.into() } else { Scalar::lowest(ty) })
    }),
    One("UNSORTED_SEGMENT_MIN", |g, n| {
        segments(g, n, Op::Min, |ty| if ty == Type::F32 { f32::MAX.into() } else { Scalar::highest(ty) })
    }),
];

/// `empty` gives the value of a segment without members, which is finite.
fn segments(graph: &mut Graph, node: &Node, op: Op, empty: fn(Type) -> Scalar) -> Result<Tensor> {
    let (data, count) = (node.input(0)?, graph.index(node.input(2)?, "the number of segments")?);
    scatter::segments(graph, data, node.input(1)?, &count, (op, empty(data.ty)))
}
