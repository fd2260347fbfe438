//! Operators that look elements up, and those whose elements follow from positions.

use coco::{Op, Result, Scalar, Type};
use ops::table_lookup::{self, Divisor};
use ops::{Graph, Tensor, argmax, bits, elementwise, ensure, indexing, iota, slicing};

use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("GATHER_ND", |g, n| indexing::gather_nd(g, n.input(0)?, n.input(1)?, 0, false)),
    One("EMBEDDING_LOOKUP", |g, n| rows(g, n.input(1)?, n.input(0)?)),
    One("EMBEDDING_LOOKUP_SPARSE", sparse_embedding),
    Many("HASHTABLE_LOOKUP", |g, n| {
        let [values, hits] = table_lookup::find(g, n.input(0)?, n.input(1)?, n.input(2)?)?;
        Ok(vec![values, elementwise::cast(g, &hits, Type::U8)?])
    }),
    One("BUCKETIZE", bucketize),
    One("LSH_PROJECTION", |g, n| {
        let kind = n.options.lsh_projection().kind();
        ensure!(matches!(kind, 1 | 2), "there is no projection {kind}");
        bits::lsh_projection(g, n.input(0)?, n.input(1)?, n.optional(2), kind == 1)
    }),
    One("REVERSE_SEQUENCE", |g, n| {
        let (options, x) = (n.options.reverse_sequence(), n.input(0)?);
        let (batch, time) = (x.axis(options.batch_dim().into())?, x.axis(options.seq_dim().into())?);
        indexing::reverse_sequence(g, x, n.input(1)?, batch, time)
    }),
    One("ARG_MAX", |g, n| position(g, n, Op::Max, n.options.arg_max().output_type())),
    One("ARG_MIN", |g, n| position(g, n, Op::Min, n.options.arg_min().output_type())),
    One("ONE_HOT", |g, n| {
        let (depth, axis) = (g.index(n.input(1)?, "the depth")?, n.options.one_hot().axis().into());
        indexing::one_hot(g, n.input(0)?, &depth, axis, [n.input(3)?, n.input(2)?], false)
    }),
    One("RANGE", |g, n| iota::range(g, n.input(0)?, n.input(1)?, n.input(2)?)),
    One("MATRIX_DIAG", |g, n| {
        let values = n.input(0)?;
        let shape = [&values.shape, &values.shape[values.axis(-1)?..]].concat();
        let zeros = g.filled(&shape, Scalar::zero(values.ty))?;
        iota::set_diagonal(g, &zeros, values)
    }),
    One("MATRIX_SET_DIAG", |g, n| iota::set_diagonal(g, n.input(0)?, n.input(1)?)),
];

pub fn rows(graph: &mut Graph, table: &Tensor, numbers: &Tensor) -> Result<Tensor> {
    slicing::gather(graph, table, table.axis(0)?, numbers.expect_rank(1, "the list of rows")?, 0, false)
}

fn sparse_embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (mut grid, combiner) =
        (graph.indices(node.input(2)?, "the dense shape")?, node.options.embedding_lookup_sparse().combiner());
    ensure!(grid.pop().is_some(), "the dense shape has no axes");
    ensure!((0..3).contains(&combiner), "there is no combiner {combiner}");
    let (rows, divisors) =
        (rows(graph, node.input(4)?, node.input(0)?)?, [Divisor::One, Divisor::Total, Divisor::Length]);
    table_lookup::embedding_bag(graph, &rows, node.input(3)?, node.input(1)?, &grid, divisors[combiner as usize])
}

fn bucketize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, boundaries) = (node.input(0)?, node.options.bucketize().boundaries());
    ensure!(boundaries.iter().is_sorted(), "its boundaries are not in order");
    // Integers are compared as C++ compares them with floats.
    let ty = if x.ty == Type::F64 { x.ty } else { Type::F32 };
    let values = boundaries.iter().map(|value| Scalar::from_f64(ty, value.into()));
    let (x, boundaries) = (elementwise::cast(graph, x, ty)?, graph.list(ty, &[boundaries.len() as i64], values)?);
    table_lookup::bucketize(graph, &x, &boundaries, Type::I32)
}

fn position(graph: &mut Graph, node: &Node, op: Op, ty: i8) -> Result<Tensor> {
    let x = node.input(0)?;
    let axis = x.axis(graph.integer(node.input(1)?, "the axis")?)?;
    argmax::find(graph, x, op, axis, false, false, node.index_type(ty))
}
