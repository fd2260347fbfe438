//! The 8-bit operators of the `com.microsoft` domain. Most are a standard operator between dequantising and quantising.

use coco::{Result, Type};
use ops::matmul::{self, Product};
use ops::qdq::{self, Factors, QParams, QTensor};
use ops::{Granularity, Graph, Tensor, dynamic_range, elementwise, ensure, shape, slicing};

use super::{attention, fused};
use crate::node::{Many, Node, One, Row};
use crate::operators::standard::quantised::{self, COLUMNS_OF, ROWS_OF, in_tensor, operand, operand_at, result};
use crate::operators::standard::{recurrent, standard};

pub const ROWS: &[Row] = &[
    One("QuantizeLinear", quantised::quantize),
    One("DequantizeLinear", quantised::dequantize),
    One("QLinearAdd", |g, n| qlinear(g, n, "Add", 2)),
    One("QLinearMul", |g, n| qlinear(g, n, "Mul", 2)),
    One("QLinearSigmoid", |g, n| qlinear(g, n, "Sigmoid", 1)),
    One("QLinearLeakyRelu", |g, n| qlinear(g, n, "LeakyRelu", 1)),
    One("QLinearReduceMean", |g, n| qlinear(g, n, "ReduceMean", 1)),
    One("QLinearSoftmax", |g, n| {
        let opset = n.required_int("opset")?;
        qlinear(g, &Node { opset, ..n.with(n.inputs.clone()) }, "Softmax", 1)
    }),
    One("QLinearAveragePool", |g, n| in_stated_layout(g, n, |g, n| qlinear(g, n, "AveragePool", 1))),
    One("QLinearGlobalAveragePool", |g, n| in_stated_layout(g, n, |g, n| qlinear(g, n, "GlobalAveragePool", 1))),
    One("QLinearConv", |g, n| in_stated_layout(g, n, quantised::convolve)),
    One("NhwcMaxPool", |g, n| channels_last(g, n, |g, n| standard(g, "MaxPool", n))),
    One("QLinearConcat", concat),
    One("QLinearWhere", |g, n| {
        let mut choice = |at: usize| real(g, n, at).and_then(|x| result(g, n, &x, 7, n.input(at)?.ty));
        let (yes, no) = (choice(1)?, choice(4)?);
        elementwise::select(g, n.input(0)?, &yes, &no).inspect(|y| g.share_quantisation(&yes, y))
    }),
    One("QGemm", gemm),
    One("MatMulInteger16", |g, n| {
        let ty = if n.input(0)?.ty.is_unsigned() && n.input(1)?.ty.is_unsigned() { Type::U32 } else { Type::I32 };
        let (a, b) = (elementwise::cast(g, n.input(0)?, ty)?, elementwise::cast(g, n.input(1)?, ty)?);
        matmul::mat_mul(g, &a, &b, Product::default())
    }),
    One("MatMulIntegerToFloat", |g, n| {
        let (a, b) = (operand_at(g, n, [0, 2, 4], ROWS_OF)?, operand_at(g, n, [1, 3, 5], COLUMNS_OF)?);
        to_floats(g, &a, &b, n.optional(6))
    }),
    One("DynamicQuantizeMatMul", |g, n| {
        let (a, b) = (dynamic(g, n.input(0)?)?, operand(g, n, 1, COLUMNS_OF)?);
        to_floats(g, &a, &b, n.optional(4))
    }),
    Many("QAttention", |g, n| {
        let (x, weights) = (operand_at(g, n, [0, 3, 6], ROWS_OF)?, operand_at(g, n, [1, 4, 7], COLUMNS_OF)?);
        let all = to_floats(g, &x, &weights, n.optional(2))?;
        attention::projected(g, n, &all, [5, 8, 9])
    }),
    Many("QEmbedLayerNormalization", embed),
    Many("DynamicQuantizeLSTM", lstm),
];

/// Input `n` as floats, by the one scale and zero point that follow it.
fn real(graph: &mut Graph, node: &Node, n: usize) -> Result<Tensor> {
    real_at(graph, node, [n, n + 1, n + 2])
}

fn real_at(graph: &mut Graph, node: &Node, inputs: [usize; 3]) -> Result<Tensor> {
    let single = inputs[1..].iter().filter_map(|&n| node.optional(n)).all(|each| each.elements().is(1));
    in_tensor(node.proto.input.get(inputs[0]), quantised::expect_single(single))?;
    operand_at(graph, node, inputs, Granularity::Axis(0))?.dequantise(graph, Type::F32)
}

/// The standard operator of this name on so many operands. The result's scale and zero point follow theirs.
fn qlinear(graph: &mut Graph, node: &Node, name: &str, count: usize) -> Result<Tensor> {
    let operands: Vec<Tensor> = (0..count).map(|n| real(graph, node, 3 * n)).collect::<Result<_>>()?;
    let y = standard(graph, name, &node.with(operands.into_iter().map(Some)))?;
    result(graph, node, &y, 3 * count, node.input(0)?.ty)
}

type Translate = fn(&mut Graph, &Node) -> Result<Tensor>;

fn in_stated_layout(graph: &mut Graph, node: &Node, translate: Translate) -> Result<Tensor> {
    if node.flag("channels_last")? { channels_last(graph, node, translate) } else { translate(graph, node) }
}

/// Runs an operator that takes and gives its channels first on an image that has them last.
fn channels_last(graph: &mut Graph, node: &Node, translate: Translate) -> Result<Tensor> {
    let (x, mut node) = (node.input(0)?, node.with(node.inputs.clone()));
    ensure!(x.rank() > 2, "the input is not a batch of images");
    node.inputs[0] = Some(shape::move_axis(graph, x, x.rank() - 1, 1)?);
    graph.share_quantisation(x, node.input(0)?);
    let y = translate(graph, &node)?;
    let result = shape::move_axis(graph, &y, 1, x.rank() - 1)?;
    graph.share_quantisation(node.input(0)?, x);
    graph.share_quantisation(&y, &result);
    Ok(result)
}

fn concat(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let parts: Vec<Tensor> = (2..node.inputs.len()).step_by(3).map(|n| real(graph, node, n)).collect::<Result<_>>()?;
    let y = standard(graph, "Concat", &node.with(parts.into_iter().map(Some)))?;
    result(graph, node, &y, 0, node.input(2)?.ty)
}

fn gemm(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let transposed = [node.flag("transA")?, node.flag("transB")?];
    let a = operand(graph, node, 0, Granularity::Axis(transposed[0].into()))?;
    let b = operand(graph, node, 3, Granularity::Axis((!transposed[1]).into()))?;
    let (left, right) = (a.centre(graph)?, b.centre(graph)?);
    let product = Product { transposed, addend: node.optional(6), ..Product::default() };
    let sums = matmul::mat_mul(graph, left.expect_rank(2, "A")?, right.expect_rank(2, "B")?, product)?;
    let factors = Factors { alpha: node.float("alpha", 1.0)?, ..Factors::plain(Type::F32) };
    let y = qdq::scale_sums(graph, &sums, [(&a.params.scale, ROWS_OF), (&b.params.scale, COLUMNS_OF)], factors)?;
    match node.optional(7) {
        Some(_) => result(graph, node, &y, 7, node.optional(8).map_or(a.integers.ty, |zero| zero.ty)),
        None => Ok(y),
    }
}

fn dynamic(graph: &mut Graph, x: &Tensor) -> Result<QTensor> {
    let [integers, scale, zero] = dynamic_range::quantise(graph, x)?;
    Ok(QTensor { integers, params: QParams { scale, zero: Some(zero), granularity: ROWS_OF } })
}

/// The product of two matrices plus a bias, in the type of the scales.
fn to_floats(graph: &mut Graph, a: &QTensor, b: &QTensor, addend: Option<&Tensor>) -> Result<Tensor> {
    let (left, right, ty) = (a.centre(graph)?, b.centre(graph)?, a.params.scale.ty);
    ensure!(ty.is_float(), "a scale is of {ty}");
    let sums = matmul::mat_mul(graph, &left, &right, Product::default())?;
    let scales = [(&a.params.scale, ROWS_OF), (&b.params.scale, COLUMNS_OF)];
    qdq::scale_sums(graph, &sums, scales, Factors { addend, ..Factors::plain(ty) })
}

/// Inputs 2 to 6 are quantised. Their scales start at input 8, and their zero points at 13.
fn embed(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let input = |n: usize| match node.optional(n) {
        Some(_) if (2..7).contains(&n) => real_at(graph, node, [n, n + 6, n + 11]).map(Some),
        other => Ok(other.cloned()),
    };
    let inputs: Vec<Option<Tensor>> = (0..8).map(input).collect::<Result<_>>()?;
    fused::embed(graph, &node.with(inputs))
}

/// The inputs of all steps are quantised together, and the state at each step. Weights are `[directions, inputs,
/// gates]`.
fn lstm(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let mut plain = node.with((0..8).map(|n| node.optional(n).cloned()));
    for n in [1, 2] {
        plain.inputs[n] = Some(shape::transpose(graph, node.input(n)?.expect_rank(3, "a weight")?, &[0, 2, 1])?);
    }
    let multiply = |graph: &mut Graph, [n, direction]: [usize; 2], x: &Tensor, addend: Option<&Tensor>| {
        let mut own = |n: usize| {
            let (all, direction) = (node.input(n)?, direction as i64);
            let count = &all.shape[all.axis(0)?];
            ensure!(count.fixed().is_some_and(|count| direction < count), "input {n} lacks a direction");
            slicing::pick(graph, all, 0, direction.into())
        };
        let (integers, params) =
            (own(n)?, QParams { scale: own(6 + 2 * n)?, zero: Some(own(7 + 2 * n)?), granularity: COLUMNS_OF });
        let (weights, x) =
            (in_tensor(node.proto.input.get(n), QTensor::new(graph, integers, params))?, dynamic(graph, x)?);
        to_floats(graph, &x, &weights, addend)
    };
    recurrent::layer(graph, &plain, recurrent::Kind::Lstm, Some(&multiply))
}
