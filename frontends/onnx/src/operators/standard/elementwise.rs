//! Arithmetic, comparisons and activations.

use coco::{Op, Result, Type};
use ops::special::{self, Special};
use ops::{Graph, Tensor, activation, broadcast, elementwise, ensure};

use super::normalisation::refuse_training;
use crate::file::constants::element_type;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    Many("Dropout", dropout),
    One("CastLike", |g, n| elementwise::convert(g, n.input(0)?, n.input(1)?.ty)),
    One("BitCast", |g, n| elementwise::bitcast(g, n.input(0)?, element_type(n.required_int("to")?)?)),
    One("Cast", |g, n| elementwise::convert(g, n.input(0)?, element_type(n.required_int("to")?)?)),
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
    One("Tan", |g, n| Special::Tan.apply(g, n.input(0)?)),
    One("Asin", |g, n| Special::Asin.apply(g, n.input(0)?)),
    One("Acos", |g, n| Special::Acos.apply(g, n.input(0)?)),
    One("Atan", |g, n| Special::Atan.apply(g, n.input(0)?)),
    One("Sinh", |g, n| Special::Sinh.apply(g, n.input(0)?)),
    One("Cosh", |g, n| Special::Cosh.apply(g, n.input(0)?)),
    One("Asinh", |g, n| Special::Asinh.apply(g, n.input(0)?)),
    One("Acosh", |g, n| Special::Acosh.apply(g, n.input(0)?)),
    One("Atanh", |g, n| Special::Atanh.apply(g, n.input(0)?)),
    One("Log1p", |g, n| Special::Log1p.apply(g, n.input(0)?)),
    One("Expm1", |g, n| Special::Expm1.apply(g, n.input(0)?)),
    One("IsNaN", |g, n| special::is_nan(g, n.input(0)?)),
    One("IsInf", |g, n| {
        special::is_infinite(g, n.input(0)?, n.int("detect_negative", 1)? != 0, n.int("detect_positive", 1)? != 0)
    }),
    One("BitwiseNot", |g, n| unary(g, n, Op::Not)),
    One("Reciprocal", |g, n| elementwise::reciprocal(g, n.input(0)?)),
    One("Sign", |g, n| elementwise::sign(g, n.input(0)?)),
    One("Add", |g, n| binary(g, n, Op::Add)),
    One("Sub", |g, n| binary(g, n, Op::Sub)),
    One("Mul", |g, n| binary(g, n, Op::Mul)),
    One("Div", |g, n| binary(g, n, Op::Div)),
    One("And", |g, n| binary(g, n, Op::And)),
    One("Or", |g, n| binary(g, n, Op::Or)),
    One("Xor", |g, n| binary(g, n, Op::Xor)),
    One("BitwiseAnd", |g, n| binary(g, n, Op::And)),
    One("BitwiseOr", |g, n| binary(g, n, Op::Or)),
    One("BitwiseXor", |g, n| binary(g, n, Op::Xor)),
    One("BitShift", |g, n| {
        n.required_text("direction")?;
        binary(g, n, n.choice("direction", &[("LEFT", Op::Shl), ("RIGHT", Op::Shr)])?)
    }),
    One(
        "Mod",
        |g, n| if n.flag("fmod")? { binary(g, n, Op::Rem) } else { elementwise::modulo(g, n.input(0)?, n.input(1)?) },
    ),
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
    One("Gelu", |g, n| activation::gelu(g, n.input(0)?, approximate(n)?)),
    One("Sigmoid", |g, n| activation::sigmoid(g, n.input(0)?)),
    One("HardSigmoid", |g, n| activation::hard_sigmoid(g, n.input(0)?, n.float("alpha", 0.2)?, n.float("beta", 0.5)?)),
    One("HardSwish", |g, n| activation::hard_swish(g, n.input(0)?)),
    One("Celu", |g, n| activation::celu(g, n.input(0)?, n.float("alpha", 1.0)?)),
    One("ThresholdedRelu", |g, n| activation::thresholded_relu(g, n.input(0)?, n.float("alpha", 1.0)?)),
    One("Shrink", |g, n| activation::shrink(g, n.input(0)?, n.float("lambd", 0.5)?, n.float("bias", 0.0)?)),
    One("Swish", |g, n| activation::swish(g, n.input(0)?, n.float("alpha", 1.0)?)),
    One("SwiGLU", |g, n| gated(g, n, |g, x| activation::swish(g, x, n.float("alpha", 1.0)?))),
    One("GeGLU", |g, n| gated(g, n, |g, x| activation::gelu(g, x, approximate(n)?))),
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

fn approximate(node: &Node) -> Result<bool> {
    node.choice("approximate", &[("none", false), ("tanh", true)])
}

/// The gate of the first input, times the second.
fn gated(graph: &mut Graph, node: &Node, gate: impl FnOnce(&mut Graph, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let ty = node.input(0)?.ty;
    let a = elementwise::cast(graph, node.input(0)?, ty.computed())?;
    let (a, b) = (gate(graph, &a)?, elementwise::cast(graph, node.input(1)?, ty.computed())?);
    let product = elementwise::binary(graph, Op::Mul, &a, &b)?;
    elementwise::cast(graph, &product, ty)
}

fn dropout(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let training = node.optional(2).map(|mode| graph.numbers(mode, "`training_mode`")).transpose()?;
    refuse_training(training.iter().flatten().any(|mode| mode.bits() != 0))?;
    let mut results = vec![node.input(0)?.clone()];
    if node.wants(1) {
        let kept = graph.scalar(if node.opset < 10 { results[0].ty } else { Type::Bool }, 1.0)?;
        results.push(broadcast::to(graph, &kept, &results[0].shape)?);
    }
    Ok(results)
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
