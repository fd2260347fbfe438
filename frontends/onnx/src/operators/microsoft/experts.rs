//! The mixtures of experts of the `com.microsoft` domain, in the forms that ONNX Runtime runs on a CPU.

use coco::{Error, Index, Result, Type};
use ops::experts::{self, Layer, Route, Weights};
use ops::qdq::packed::Codes;
use ops::{Graph, Tensor, activation, ensure, shape};

use super::block_quantised::{bits, middle, unpack};
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[One("MoE", floats), One("QMoE", quantised)];

/// The experts, outputs and inputs of each layer. Older files state the weights' last two extents the other way round,
/// for the same bytes, so these come from the input and from the size of the second layer's weights.
fn extents(node: &Node, second: &Tensor, per_element: i64) -> Result<[[Index; 3]; 2]> {
    let (x, experts) = (node.input(0)?, &node.input(1)?.expect_rank(2, "the router's result")?.shape[1]);
    let (hidden, second) = (&x.shape[x.axis(-1)?], &second.expect_rank(3, "a stack of weights")?.shape);
    let inner = &second[1] * &second[2] * per_element / hidden.greater(1);
    let gated = node.text("activation_type")?.is_some_and(|name| name == "swiglu");
    Ok([[experts.clone(), &inner * (1 + i64::from(gated)), hidden.clone()], [experts.clone(), hidden.clone(), inner]])
}

fn bias(graph: &mut Graph, node: &Node, n: usize, shape: &[Index; 3]) -> Result<Option<Tensor>> {
    node.optional(n).map(|bias| shape::reshape(graph, bias, &shape[..2])).transpose()
}

fn floats(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (activate, [first, second]) = (activation(node)?, extents(node, node.input(4)?, 1)?);
    let [first, second] = [(2, first), (4, second)].map(|(n, shape)| {
        let weights = Weights::Floats(shape::reshape(graph, node.input(n)?, &shape)?);
        Ok::<_, Error>(Layer { weights, bias: bias(graph, node, n + 1, &shape)? })
    });
    let route = Route::choose(graph, node.input(1)?, None, node.int("k", 1)?, node.flag("normalize_routing_weights")?)?;
    mix(graph, node, &route, [&first?, &second?], activate)
}

fn quantised(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    node.choice("quant_type", &[("int", ())])?;
    node.refuse(&["weights_prepacked"])?;
    let (activate, shared) = (activation(node)?, node.int("expert_weight_bits", 4)?);
    let widths = [bits(node, "fc1_expert_weight_bits", shared)?, bits(node, "fc2_expert_weight_bits", shared)?];
    let [first, second] = extents(node, node.input(5)?, 8 / widths[1])?;
    let (first, second) =
        (packed(graph, node, [2, 11], widths[0], &first)?, packed(graph, node, [5, 12], widths[1], &second)?);
    // ONNX Runtime takes the softmax of the chosen logits alone, whatever the attribute says.
    let weights = node.optional(14);
    let normalise = node.flag("normalize_routing_weights")? || weights.is_none();
    let route = Route::choose(graph, node.input(1)?, weights, node.int("k", 1)?, normalise)?;
    mix(graph, node, &route, [&first, &second], activate)
}

/// The scales and the bias follow input `n`, which has the codes.
fn packed(graph: &mut Graph, node: &Node, [n, zeros]: [usize; 2], bits: i64, shape: &[Index; 3]) -> Result<Layer> {
    let ([experts, outputs, inputs], size) = (shape.clone(), node.int("block_size", 0)?);
    let grid = [experts.clone(), outputs.clone(), if size > 0 { &inputs / size } else { Index::ONE }];
    let bytes = shape::reshape(graph, node.input(n)?, &[experts, outputs, inputs / (8 / bits)])?;
    ensure!(bytes.ty == Type::U8 && !grid[2].is(0), "its input {n} is not blocks of bytes");
    let zeros = match node.optional(zeros) {
        Some(zeros) => {
            let zeros = unpack(graph, zeros.clone(), bits, &grid[if size > 0 { 2 } else { 1 }])?;
            shape::reshape(graph, &zeros, &grid)?
        }
        None => middle(graph, bits)?,
    };
    let (codes, scales) =
        (Codes { bytes, bits, axis: 2, is_signed: false }, shape::reshape(graph, node.input(n + 1)?, &grid)?);
    Ok(Layer { weights: Weights::Packed { codes, scales, zeros }, bias: bias(graph, node, n + 2, shape)? })
}

type Activate = fn(&mut Graph, &Node, &Tensor) -> Result<Tensor>;

fn activation(node: &Node) -> Result<Activate> {
    node.refuse(&["swiglu_limit_after_activation"])?;
    if node.text("activation_type")?.is_some_and(|name| name == "swiglu") && node.int("swiglu_fusion", 0)? != 1 {
        return Err(Error::unsupported("only `swiglu_fusion` = 1 is supported"));
    }
    let choices: [(&str, Activate); 5] = [
        ("relu", |g, _, x| activation::relu(g, x)),
        ("gelu", |g, _, x| activation::gelu(g, x, true)),
        ("silu", |g, _, x| activation::swish(g, x, 1.0)),
        ("identity", |_, _, x| Ok(x.clone())),
        ("swiglu", |g, n, x| {
            let (alpha, beta) = (n.float("activation_alpha", 1.0)?, n.float("activation_beta", 0.0)?);
            experts::interleaved_swiglu(g, x, [alpha, beta, n.float("swiglu_limit", f32::INFINITY)?])
        }),
    ];
    node.choice("activation_type", &choices)
}

fn mix(graph: &mut Graph, node: &Node, route: &Route, layers: [&Layer; 2], activate: Activate) -> Result<Tensor> {
    let x = node.input(0)?;
    let (tokens, hidden) = x.shape.split_at(x.axis(-1)?);
    let rows = shape::reshape(graph, x, &[Index::product(tokens), hidden[0].clone()])?;
    let result = route.mix(graph, &rows, layers, |graph, x| activate(graph, node, x))?;
    shape::reshape(graph, &result, &x.shape)
}
