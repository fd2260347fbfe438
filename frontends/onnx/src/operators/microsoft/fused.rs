//! The fused float operators of the `com.microsoft` domain, other than attention.

use coco::{Error, Index, Op, Result, Type};
use ops::matmul::{self, Product};
use ops::normalisation::Norm;
use ops::reduction::{self, Reduction};
use ops::{Graph, Tensor, activation, elementwise, ensure, qdq, shape, slicing};

use crate::file::decode::required;
use crate::node::{Many, Node, One, Row};
use crate::operators::standard::reduction::gemm;
use crate::operators::standard::removed::{parametric_softplus, scaled_tanh};
use crate::operators::standard::sampling::grid_sample;
use crate::operators::standard::window::{self, conv};

pub const ROWS: &[Row] = &[
    One("Gelu", |g, n| activation::gelu(g, n.input(0)?, false)),
    One("BiasGelu", |g, n| sum(g, n, &[0, 1]).and_then(|x| activation::gelu(g, &x, false))),
    One("FastGelu", |g, n| sum(g, n, &[0, 1]).and_then(|x| activation::gelu(g, &x, true))),
    One("QuickGelu", |g, n| activation::swish(g, n.input(0)?, n.float("alpha", 1.702)?)),
    One("FusedMatMul", mat_mul),
    One("TransposeMatMul", mat_mul),
    One("FusedGemm", |g, n| {
        let [alpha, beta, gamma] =
            ["activation_alpha", "activation_beta", "activation_gamma"].map(|name| n.stated_float(name));
        gemm(g, n).and_then(|x| activate(g, n, &x, [alpha?, beta?, gamma?]))
    }),
    One("FusedConv", |g, n| {
        let x = conv(g, n)?;
        let x = elementwise::fold(g, Op::Add, &[&x].into_iter().chain(n.optional(3)).collect::<Vec<_>>())?;
        let parameters = n.floats("activation_params")?.unwrap_or_default();
        activate(g, n, &x, [0, 1, 2].map(|place| parameters.get(place).copied()))
    }),
    Many("SkipLayerNormalization", |g, n| {
        let x = sum(g, n, &[0, 1, 4])?;
        let [y, mean, factor] = norm(n, 2, n.optional(3))?.layer(g, &x, x.axis(-1)?)?;
        Ok(vec![y, mean, factor, x])
    }),
    Many("SkipSimplifiedLayerNormalization", |g, n| {
        let x = sum(g, n, &[0, 1, 3])?;
        let [y, factor] = norm(n, 2, None)?.root_mean_square(g, &x, x.axis(-1)?)?;
        Ok(vec![y, g.filled(&factor.shape, coco::Scalar::zero(factor.ty))?, factor, x])
    }),
    Many("EmbedLayerNormalization", embed),
    One("GridSample", grid_sample),
    Many("CausalConvWithState", causal_conv),
];

/// The scale is input `n`.
fn norm<'a>(node: &'a Node, n: usize, bias: Option<&'a Tensor>) -> Result<Norm<'a>> {
    Ok(Norm { scale: node.input(n)?, bias, epsilon: node.float("epsilon", 1e-12)? })
}

/// The sum of those of these inputs that are present.
fn sum(graph: &mut Graph, node: &Node, inputs: &[usize]) -> Result<Tensor> {
    elementwise::fold(graph, Op::Add, &inputs.iter().filter_map(|&n| node.optional(n)).collect::<Vec<_>>())
}

fn activate(graph: &mut Graph, node: &Node, x: &Tensor, parameters: [Option<f32>; 3]) -> Result<Tensor> {
    let parameter = |n: usize| required(parameters[n], "a parameter of the activation");
    match node.text("activation")?.unwrap_or_default().as_str() {
        "" => Ok(x.clone()),
        "Relu" => activation::relu(graph, x),
        "Tanh" => elementwise::unary(graph, Op::Tanh, x),
        "Sigmoid" => activation::sigmoid(graph, x),
        "Softplus" => activation::softplus(graph, x),
        "Softsign" => activation::softsign(graph, x),
        "HardSwish" => activation::hard_swish(graph, x),
        "LeakyRelu" => activation::leaky_relu(graph, x, parameter(0)?),
        "Elu" => activation::elu(graph, x, parameter(0)?, 1.0),
        "Selu" => activation::elu(graph, x, parameter(0)?, parameter(2)?),
        "Celu" => activation::celu(graph, x, parameter(0)?),
        "ScaledTanh" => scaled_tanh(graph, x, [parameter(0)?, parameter(1)?]),
        "ParametricSoftplus" => parametric_softplus(graph, x, [parameter(0)?, parameter(1)?]),
        "ThresholdedRelu" => activation::thresholded_relu(graph, x, parameter(0)?),
        "HardSigmoid" => activation::hard_sigmoid(graph, x, parameter(0)?, parameter(1)?),
        "Clip" => activation::clamp(graph, x, parameter(0)?.into(), parameter(1)?.into()),
        other => Err(Error::unsupported(format!("`activation` = `{other}` is not supported"))),
    }
}

fn mat_mul(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    // This moves the first axis behind the others of the batch.
    let mut operand = |n: usize, flag: &str| {
        let (x, last) = (node.input(n)?, node.input(n)?.rank() as i64 - 1);
        if node.flag(flag)? {
            shape::transpose(graph, x, &(1..last).chain([0, last]).collect::<Vec<_>>())
        } else {
            Ok(x.clone())
        }
    };
    let (a, b) = (operand(0, "transBatchA")?, operand(1, "transBatchB")?);
    let transposed = [node.flag("transA")?, node.flag("transB")?];
    matmul::mat_mul(graph, &a, &b, Product { transposed, alpha: node.float("alpha", 1.0)?, ..Product::default() })
}

/// With `channels_last`, every axis after the positions counts channels, in the state too.
fn causal_conv(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    node.refuse(&["state_window", "state_length", "state_update_capacity", "input_channel_offset", "input_channels"])?;
    let last = node.flag("channels_last")?;
    if node.int("ndim", 1)? != 1 || ![-1, last.into()].contains(&node.int("state_channels_last", -1)?) {
        return Err(Error::unsupported("`ndim` other than 1, and `state_channels_last`, are not supported"));
    }
    if !last {
        return window::causal_conv(graph, node);
    }
    let (channels, mut moved) = (&node.input(0)?.shape[node.input(0)?.axis(2)?..], node.with(node.inputs.clone()));
    for n in [0, 3] {
        let Some(x) = node.optional(n) else { continue };
        let flat = shape::reshape(graph, x, &[&x.shape[..x.axis(2)?], &[Index::product(channels)]].concat())?;
        moved.inputs[n] = Some(shape::transpose(graph, &flat, &[0, 2, 1])?);
    }
    let results = window::causal_conv(graph, &moved)?;
    let back = |y: &Tensor| {
        let y = shape::transpose(graph, y, &[0, 2, 1])?;
        shape::reshape(graph, &y, &[&y.shape[..2], channels].concat())
    };
    results.iter().map(back).collect()
}

/// Returns the result, the number of tokens that the mask leaves in each row, and the sum of the embeddings.
pub fn embed(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (tokens, places) = (node.input(0)?.expect_rank(2, "`input_ids`")?, node.input(3)?.expect_rank(2, "a table")?);
    ensure!(
        node.optional(1).is_some() == node.optional(4).is_some(),
        "it has only one of the segments and their table"
    );
    let mut terms = vec![qdq::gather(graph, node.input(2)?.expect_rank(2, "a table")?, 0, tokens, false)?];
    terms.push(match node.optional(8) {
        Some(positions) => qdq::gather(graph, places, 0, positions, false)?,
        None => slicing::prefix(graph, places, 0, &tokens.shape[1])?,
    });
    if let Some(segments) = node.optional(1) {
        terms.push(qdq::gather(graph, node.input(4)?.expect_rank(2, "a table")?, 0, segments, false)?);
    }
    let x = elementwise::fold(graph, Op::Add, &terms.iter().collect::<Vec<_>>())?;
    let [y, ..] = norm(node, 5, node.optional(6))?.layer(graph, &x, 2)?;
    let counts = match node.optional(7) {
        Some(mask) => {
            let one = graph.scalar(mask.expect_rank(2, "the mask")?.ty, 1.0)?;
            let kept = elementwise::binary(graph, Op::Eq, mask, &one)?;
            let kept = elementwise::cast(graph, &kept, Type::I32)?;
            reduction::reduce(graph, &kept, Reduction::Fold(Op::Add), &[1], false)?
        }
        None => graph.filled(&tokens.shape[..1], coco::Scalar::zero(Type::I32))?,
    };
    Ok(vec![y, counts, x])
}
