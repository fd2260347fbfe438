//! Sums and their kin: matrix products, reductions, softmax and normalisation.

use coco::{Op, Result};
use ops::matmul::{self, Product};
use ops::reduction::{self, Reduction};
use ops::{Graph, Tensor, ensure, normalisation, shape, unsupported_if};

use super::fused_activation::fused;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("FULLY_CONNECTED", |g, n| {
        fully_connected(g, n).and_then(|x| fused(g, x, n.options.fully_connected().activation()))
    }),
    One("BATCH_MATMUL", batch_mat_mul),
    One("MEAN", |g, n| reduce(g, n, Reduction::Mean)),
    One("SUM", |g, n| reduce(g, n, Reduction::Fold(Op::Add))),
    One("REDUCE_MAX", |g, n| reduce(g, n, Reduction::Fold(Op::Max))),
    One("REDUCE_MIN", |g, n| reduce(g, n, Reduction::Fold(Op::Min))),
    One("REDUCE_PROD", |g, n| reduce(g, n, Reduction::Fold(Op::Mul))),
    One("REDUCE_ANY", |g, n| reduce(g, n, Reduction::Fold(Op::Or))),
    One("REDUCE_ALL", |g, n| reduce(g, n, Reduction::Fold(Op::And))),
    One("SOFTMAX", |g, n| reduction::softmax(g, n.input(0)?, &[n.input(0)?.axis(-1)?], n.options.softmax().beta())),
    One("LOG_SOFTMAX", |g, n| reduction::log_softmax(g, n.input(0)?, &[n.input(0)?.axis(-1)?])),
    One("L2_NORMALIZATION", l2_normalization),
    One("LOCAL_RESPONSE_NORMALIZATION", |g, n| {
        let (options, x) = (n.options.local_response(), n.input(0)?);
        let factors = [options.bias(), options.alpha(), options.beta()];
        normalisation::local_response(g, x, x.axis(-1)?, [options.radius().into(); 2], factors)
    }),
];

/// The input of a dense layer, with rows as long as those of the weights.
pub fn dense_rows(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, x) = (node.options.fully_connected(), node.input(0)?);
    unsupported_if!(options.weights_format() != 0, "shuffled weights are not supported");
    unsupported_if!(!options.quant_spec().is_empty(), "`quant_spec` is not supported");
    let depth = &node.input(1)?.expect_rank(2, "the weights")?.shape[1];
    let ready = options.keep_num_dims() || x.rank() == 2 && x.shape[1] == *depth;
    if ready { Ok(x.clone()) } else { shape::reshape(graph, x, &[(-1).into(), depth.clone()]) }
}

pub fn fully_connected(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, weights) = (dense_rows(graph, node)?, node.input(1)?);
    let product = Product { transposed: [false, true], addend: node.optional(2), ..Product::default() };
    matmul::mat_mul(graph, &x, weights, product)
}

pub fn batch_mat_mul(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, a, b) = (node.options.batch_mat_mul(), node.input(0)?, node.input(1)?);
    ensure!(a.rank().min(b.rank()) >= 2, "an operand has fewer than 2 axes");
    matmul::mat_mul(graph, a, b, Product { transposed: [options.adj_x(), options.adj_y()], ..Product::default() })
}

/// An axis may be named twice.
pub fn axes(graph: &Graph, node: &Node) -> Result<Vec<usize>> {
    graph.integers(node.input(1)?, "the axes")?.into_iter().map(|axis| node.input(0)?.axis(axis)).collect()
}

fn reduce(graph: &mut Graph, node: &Node, kind: Reduction) -> Result<Tensor> {
    reduction::reduce(graph, node.input(0)?, kind, &axes(graph, node)?, node.options.reducer().keep_dims())
}

fn l2_normalization(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let result = normalisation::l2(graph, x, x.axis(-1)?, 1e-6)?;
    fused(graph, result, node.options.l2_norm().activation())
}
