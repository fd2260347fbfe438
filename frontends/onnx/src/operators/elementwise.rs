//! Arithmetic, comparisons and activations.

use coco::{Error, Op, Result};
use ops::{Graph, Tensor, activation, elementwise, ensure};

use super::Row::{self, One};
use crate::node::{Node, required};
use crate::tensor::element_type;

pub const ROWS: &[Row] = &[
    One("Dropout", dropout),
    One("Cast", |g, n| elementwise::cast(g, n.input(0)?, element_type(required(n.stated_int("to")?, "to")?)?)),
    One("Abs", |g, n| unary(g, n, Op::Abs)),
    One("Ceil", |g, n| unary(g, n, Op::Ceil)),
    One("Cos", |g, n| unary(g, n, Op::Cos)),
    One("Erf", |g, n| unary(g, n, Op::Erf)),
    One("Exp", |g, n| unary(g, n, Op::Exp)),
    One("Floor", |g, n| unary(g, n, Op::Floor)),
    One("Log", |g, n| unary(g, n, Op::Log)),
    One("Neg", |g, n| unary(g, n, Op::Neg)),
    One("Not", |g, n| unary(g, n, Op::Not)),
    One("Round", |g, n| unary(g, n, Op::Round)),
    One("Sin", |g, n| unary(g, n, Op::Sin)),
    One("Sqrt", |g, n| unary(g, n, Op::Sqrt)),
    One("Tanh", |g, n| unary(g, n, Op::Tanh)),
    One("Reciprocal", |g, n| elementwise::reciprocal(g, n.input(0)?)),
    One("Sign", |g, n| elementwise::sign(g, n.input(0)?)),
    One("Add", |g, n| binary(g, n, Op::Add)),
    One("Sub", |g, n| binary(g, n, Op::Sub)),
    One("Mul", |g, n| binary(g, n, Op::Mul)),
    One("Div", |g, n| binary(g, n, Op::Div)),
    One("And", |g, n| binary(g, n, Op::And)),
    One("Or", |g, n| binary(g, n, Op::Or)),
    One("Xor", |g, n| binary(g, n, Op::Xor)),
    One("Equal", |g, n| binary(g, n, Op::Eq)),
    One("Less", |g, n| binary(g, n, Op::Lt)),
    One("LessOrEqual", |g, n| binary(g, n, Op::Le)),
    One("Greater", |g, n| elementwise::binary(g, Op::Lt, n.input(1)?, n.input(0)?)),
    One("GreaterOrEqual", |g, n| elementwise::binary(g, Op::Le, n.input(1)?, n.input(0)?)),
    One("Pow", |g, n| elementwise::pow(g, n.input(0)?, n.input(1)?)),
    One("Max", |g, n| elementwise::fold(g, Op::Max, &n.all()?)),
    One("Min", |g, n| elementwise::fold(g, Op::Min, &n.all()?)),
    One("Sum", |g, n| elementwise::fold(g, Op::Add, &n.all()?)),
    One("Mean", |g, n| elementwise::mean(g, &n.all()?)),
    One("Where", |g, n| elementwise::select(g, n.input(0)?, n.input(1)?, n.input(2)?)),
    One("Clip", clip),
    One("Relu", |g, n| activation::relu(g, n.input(0)?)),
    One("LeakyRelu", |g, n| activation::leaky_relu(g, n.input(0)?, n.float("alpha", 0.01)?)),
    One("PRelu", |g, n| activation::prelu(g, n.input(0)?, n.input(1)?)),
    One("Elu", |g, n| activation::elu(g, n.input(0)?, n.float("alpha", 1.0)?, 1.0)),
    One("Selu", |g, n| activation::elu(g, n.input(0)?, n.float("alpha", 1.673_263_2)?, n.float("gamma", 1.050_701)?)),
    One("Gelu", |g, n| activation::gelu(g, n.input(0)?, n.choice("approximate", &[("none", false), ("tanh", true)])?)),
    One("Sigmoid", |g, n| activation::sigmoid(g, n.input(0)?)),
    One("HardSigmoid", |g, n| activation::hard_sigmoid(g, n.input(0)?, n.float("alpha", 0.2)?, n.float("beta", 0.5)?)),
    One("HardSwish", |g, n| activation::hard_swish(g, n.input(0)?)),
    One("Mish", |g, n| activation::mish(g, n.input(0)?)),
    One("Softplus", |g, n| activation::softplus(g, n.input(0)?)),
    One("Softsign", |g, n| activation::softsign(g, n.input(0)?)),
];

fn unary(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    elementwise::unary(graph, op, node.input(0)?)
}

fn binary(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    elementwise::binary(graph, op, node.input(0)?, node.input(1)?)
}

fn dropout(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let training = node.optional(2).map(|mode| graph.numbers(mode, "`training_mode`")).transpose()?;
    if training.iter().flatten().any(|mode| mode.bits() != 0) {
        return Err(Error::unsupported("training mode is not supported; export the model for inference"));
    }
    node.input(0).cloned()
}

fn clip(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let mut x = node.input(0)?.clone();
    if node.opset < 11 {
        return activation::clamp(graph, &x, node.float("min", f32::MIN)?.into(), node.float("max", f32::MAX)?.into());
    }
    for (op, bound) in [(Op::Max, node.optional(1)), (Op::Min, node.optional(2))] {
        if let Some(bound) = bound {
            ensure!(bound.elements().is(1), "a bound has shape {:?}", bound.shape);
            let bound = ops::shape::squeeze(graph, bound, None)?;
            x = elementwise::binary(graph, op, &x, &bound)?;
        }
    }
    Ok(x)
}
