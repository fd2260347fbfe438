//! Sums and their kin: matrix products, reductions, softmax and normalisation.

use coco::{Error, Op, Result};
use ops::product::{self, Product};
use ops::reduction::{self, Reduction};
use ops::{Graph, Tensor, normalisation};

use super::Row::{self, One};
use crate::node::Node;

pub const ROWS: &[Row] = &[
    One("MatMul", |g, n| product::mat_mul(g, n.input(0)?, n.input(1)?, Product::default())),
    One("Gemm", gemm),
    One("ReduceSum", |g, n| reduce(g, n, Reduction::Fold(Op::Add))),
    One("ReduceProd", |g, n| reduce(g, n, Reduction::Fold(Op::Mul))),
    One("ReduceMax", |g, n| reduce(g, n, Reduction::Fold(Op::Max))),
    One("ReduceMin", |g, n| reduce(g, n, Reduction::Fold(Op::Min))),
    One("ReduceMean", |g, n| reduce(g, n, Reduction::Mean)),
    One("ReduceL1", |g, n| reduce(g, n, Reduction::L1)),
    One("ReduceL2", |g, n| reduce(g, n, Reduction::L2)),
    One("ReduceSumSquare", |g, n| reduce(g, n, Reduction::SumOfSquares)),
    One("ReduceLogSum", |g, n| reduce(g, n, Reduction::LogSum)),
    One("LRN", lrn),
    One("GlobalAveragePool", |g, n| global_pool(g, n, Reduction::Mean)),
    One("GlobalMaxPool", |g, n| global_pool(g, n, Reduction::Fold(Op::Max))),
    One("Softmax", |g, n| reduction::softmax(g, n.input(0)?, &softmax_axes(n)?, 1.0)),
    One("LogSoftmax", |g, n| reduction::log_softmax(g, n.input(0)?, &softmax_axes(n)?)),
    One("BatchNormalization", batch_normalization),
    One("InstanceNormalization", |g, n| normalisation::instance(g, n.input(0)?, n.input(1)?, n.input(2)?, epsilon(n)?)),
    One("LayerNormalization", |g, n| {
        let first = n.input(0)?.axis(n.int("axis", -1)?)?;
        normalisation::layer(g, n.input(0)?, first, n.input(1)?, n.optional(2), epsilon(n)?)
    }),
];

fn gemm(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let product = Product {
        transposed: [node.flag("transA")?, node.flag("transB")?],
        alpha: node.float("alpha", 1.0)?,
        beta: node.float("beta", 1.0)?,
        addend: node.optional(2),
    };
    product::mat_mul(graph, node.input(0)?, node.input(1)?.expect_rank(2, "B")?, product)
}

fn reduce(graph: &mut Graph, node: &Node, kind: Reduction) -> Result<Tensor> {
    let (x, axes) = (node.input(0)?, node.integers(graph, "axes", 1)?.unwrap_or_default());
    let axes: Vec<usize> = match axes.is_empty() && !node.flag("noop_with_empty_axes")? {
        true => (0..x.rank()).collect(),
        false => axes.into_iter().map(|axis| x.axis(axis)).collect::<Result<_>>()?,
    };
    reduction::reduce(graph, x, kind, &axes, node.int("keepdims", 1)? != 0)
}

fn global_pool(graph: &mut Graph, node: &Node, kind: Reduction) -> Result<Tensor> {
    let x = node.input(0)?;
    reduction::reduce(graph, x, kind, &(2..x.rank()).collect::<Vec<_>>(), true)
}

/// Before opset 13, the axes from `axis` on count as one.
fn softmax_axes(node: &Node) -> Result<Vec<usize>> {
    let x = node.input(0)?;
    Ok(if node.opset < 13 {
        (x.axis(node.int("axis", 1)?)?..x.rank()).collect()
    } else {
        vec![x.axis(node.int("axis", -1)?)?]
    })
}

fn epsilon(node: &Node) -> Result<f32> {
    node.float("epsilon", 1e-5)
}

fn batch_normalization(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    // Before opset 14, asking for the statistics is what selects training.
    if node.flag("training_mode")? || node.proto.output.iter().skip(1).any(|name| !name.is_empty()) {
        return Err(Error::unsupported("training mode is not supported; export the model for inference"));
    }
    let parameters = [node.input(1)?, node.input(2)?, node.input(3)?, node.input(4)?];
    normalisation::batch(graph, node.input(0)?, parameters, epsilon(node)?)
}

fn lrn(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, size) = (node.input(0)?, crate::node::required(node.stated_int("size")?, "size")?);
    ops::ensure!(size > 0, "`size` is {size}");
    let factors = [node.float("bias", 1.0)?, node.float("alpha", 1e-4)? / size as f32, node.float("beta", 0.75)?];
    normalisation::local_response(graph, x, x.axis(1)?, [(size - 1) / 2, size / 2], factors)
}
