//! Sums and their kin: matrix products, reductions and softmax.

use coco::{Op, Result};
use ops::matmul::{self, Product};
use ops::reduction::{self, Reduction};
use ops::{Graph, Tensor, einsum, pooling, scan};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("MatMul", |g, n| matmul::mat_mul(g, n.input(0)?, n.input(1)?, Product::default())),
    One("Gemm", gemm),
    One("ReduceSum", |g, n| reduce(g, n, Reduction::Fold(Op::Add))),
    One("ReduceProd", |g, n| reduce(g, n, Reduction::Fold(Op::Mul))),
    One("ReduceMax", |g, n| reduce(g, n, Reduction::Fold(Op::Max))),
    One("ReduceMin", |g, n| reduce(g, n, Reduction::Fold(Op::Min))),
    One("ReduceMean", |g, n| reduce(g, n, Reduction::MeanOrZero)),
    One("ReduceL1", |g, n| reduce(g, n, Reduction::L1)),
    One("ReduceL2", |g, n| reduce(g, n, Reduction::L2)),
    One("ReduceSumSquare", |g, n| reduce(g, n, Reduction::SumOfSquares)),
    One("ReduceLogSum", |g, n| reduce(g, n, Reduction::LogSum)),
    One("GlobalAveragePool", |g, n| global_pool(g, n.input(0)?, Reduction::Mean)),
    One("GlobalMaxPool", |g, n| global_pool(g, n.input(0)?, Reduction::Fold(Op::Max))),
    One("Softmax", |g, n| reduction::softmax(g, n.input(0)?, &softmax_axes(n)?, 1.0)),
    One("LogSoftmax", |g, n| reduction::log_softmax(g, n.input(0)?, &softmax_axes(n)?)),
    One("ReduceLogSumExp", |g, n| {
        let axes = reduced_axes(g, n)?;
        reduction::log_sum_exp(g, n.input(0)?, &axes, keeps(n)?)
    }),
    One("LogCumSumExp", |g, n| scan::log_cum_sum_exp(g, n.input(0)?, n.axis("axis", 0)?)),
    One("GlobalLpPool", |g, n| global_lp_pool(g, n, n.int("p", 2)?)),
    One("Einsum", |g, n| einsum::einsum(g, &n.required_text("equation")?, &n.all()?)),
    One("GroupedMatMul", |g, n| {
        matmul::grouped(g, n.input(0)?, (n.input(1)?, n.flag("transB")?), n.input(2)?, n.optional(3))
    }),
];

pub fn gemm_product<'a>(node: &'a Node) -> Result<Product<'a>> {
    Ok(Product {
        transposed: [node.flag("transA")?, node.flag("transB")?],
        alpha: node.float("alpha", 1.0)?,
        beta: node.float("beta", 1.0)?,
        addend: node.optional(2),
    })
}

pub fn gemm(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    matmul::mat_mul(graph, node.input(0)?, node.input(1)?.expect_rank(2, "B")?, gemm_product(node)?)
}

pub fn reduced_axes(graph: &Graph, node: &Node) -> Result<Vec<usize>> {
    let (x, axes) = (node.input(0)?, node.integers(graph, "axes", 1)?.unwrap_or_default());
    match !node.flag("noop_with_empty_axes")? && axes.is_empty() {
        true => Ok((0..x.rank()).collect()),
        false => axes.into_iter().map(|axis| x.axis(axis)).collect(),
    }
}

pub fn keeps(node: &Node) -> Result<bool> {
    Ok(node.int("keepdims", 1)? != 0)
}

fn reduce(graph: &mut Graph, node: &Node, kind: Reduction) -> Result<Tensor> {
    let axes = reduced_axes(graph, node)?;
    reduction::reduce(graph, node.input(0)?, kind, &axes, keeps(node)?)
}

fn global_pool(graph: &mut Graph, x: &Tensor, kind: Reduction) -> Result<Tensor> {
    reduction::reduce(graph, x, kind, &(2..x.rank()).collect::<Vec<_>>(), true)
}

pub fn global_lp_pool(graph: &mut Graph, node: &Node, power: i64) -> Result<Tensor> {
    pooling::norm(graph, node.input(0)?, power, |graph, x| global_pool(graph, x, Reduction::Fold(Op::Add)))
}

/// Before opset 13, the axes from `axis` on count as one.
pub fn softmax_axes(node: &Node) -> Result<Vec<usize>> {
    let rank = node.input(0)?.rank();
    Ok(if node.opset < 13 { (node.axis("axis", 1)?..rank).collect() } else { vec![node.axis("axis", -1)?] })
}
