//! Arithmetic, comparisons and activations.

use coco::{Error, Index, Op, Result};
use ops::{Graph, Tensor, activation, bits, elementwise, extents, fake_quant, shape, special, unsupported_if};

use super::fused_activation::fused;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("ABS", |g, n| unary(g, n, Op::Abs)),
    One("CEIL", |g, n| unary(g, n, Op::Ceil)),
    One("COS", |g, n| unary(g, n, Op::Cos)),
    One("EXP", |g, n| unary(g, n, Op::Exp)),
    One("FLOOR", |g, n| unary(g, n, Op::Floor)),
    One("LOG", |g, n| unary(g, n, Op::Log)),
    One("LOGICAL_NOT", |g, n| unary(g, n, Op::Not)),
    One("NEG", |g, n| unary(g, n, Op::Neg)),
    One("ROUND", |g, n| unary(g, n, Op::Round)),
    One("SIN", |g, n| unary(g, n, Op::Sin)),
    One("SQRT", |g, n| unary(g, n, Op::Sqrt)),
    One("TANH", |g, n| unary(g, n, Op::Tanh)),
    One("RSQRT", |g, n| elementwise::rsqrt(g, n.input(0)?)),
    One("SIGN", |g, n| elementwise::sign(g, n.input(0)?)),
    One("SQUARE", |g, n| elementwise::square(g, n.input(0)?)),
    One("CAST", |g, n| elementwise::convert(g, n.input(0)?, n.result_type)),
    One("BITCAST", |g, n| bits::reinterpret(g, n.input(0)?, n.result_type)),
    One("DEQUANTIZE", dequantize),
    One("FAKE_QUANT", |g, n| {
        let options = n.options.fake_quant();
        unsupported_if!(options.narrow_range(), "`narrow_range` is not supported");
        fake_quant::quantise_dequantise(g, n.input(0)?, options.min(), options.max(), options.bits())
    }),
    One("ADD", |g, n| binary(g, n, Op::Add).and_then(|x| fused(g, x, n.options.add().activation()))),
    One("SUB", |g, n| binary(g, n, Op::Sub).and_then(|x| fused(g, x, n.options.sub().activation()))),
    One("MUL", |g, n| binary(g, n, Op::Mul).and_then(|x| fused(g, x, n.options.mul().activation()))),
    One("DIV", |g, n| binary(g, n, Op::Div).and_then(|x| fused(g, x, n.options.div().activation()))),
    One("FLOOR_DIV", floor_div),
    One("FLOOR_MOD", |g, n| elementwise::modulo(g, n.input(0)?, n.input(1)?)),
    One("ATAN2", |g, n| special::atan2(g, n.input(0)?, n.input(1)?)),
    One("BITWISE_XOR", |g, n| binary(g, n, Op::Xor)),
    One("RIGHT_SHIFT", right_shift),
    One("MAXIMUM", |g, n| binary(g, n, Op::Max)),
    One("MINIMUM", |g, n| binary(g, n, Op::Min)),
    One("LOGICAL_AND", |g, n| binary(g, n, Op::And)),
    One("LOGICAL_OR", |g, n| binary(g, n, Op::Or)),
    One("EQUAL", |g, n| binary(g, n, Op::Eq)),
    One("NOT_EQUAL", |g, n| binary(g, n, Op::Ne)),
    One("LESS", |g, n| binary(g, n, Op::Lt)),
    One("LESS_EQUAL", |g, n| binary(g, n, Op::Le)),
    One("GREATER", |g, n| elementwise::binary(g, Op::Lt, n.input(1)?, n.input(0)?)),
    One("GREATER_EQUAL", |g, n| elementwise::binary(g, Op::Le, n.input(1)?, n.input(0)?)),
    One("POW", |g, n| elementwise::pow(g, n.input(0)?, n.input(1)?)),
    One("SQUARED_DIFFERENCE", |g, n| elementwise::squared_difference(g, n.input(0)?, n.input(1)?)),
    One("ADD_N", |g, n| elementwise::fold(g, Op::Add, &n.all()?)),
    One("SELECT", select),
    One("SELECT_V2", |g, n| choose(g, n, n.input(0)?)),
    One("RELU", |g, n| activation::relu(g, n.input(0)?)),
    One("RELU6", |g, n| activation::clamp(g, n.input(0)?, 0.0, 6.0)),
    One("RELU_0_TO_1", |g, n| activation::clamp(g, n.input(0)?, 0.0, 1.0)),
    One("RELU_N1_TO_1", |g, n| activation::clamp(g, n.input(0)?, -1.0, 1.0)),
    One("LEAKY_RELU", |g, n| activation::leaky_relu(g, n.input(0)?, n.options.leaky_relu().alpha())),
    One("PRELU", |g, n| activation::prelu(g, n.input(0)?, n.input(1)?)),
    One("ELU", |g, n| activation::elu(g, n.input(0)?, 1.0, 1.0)),
    One("GELU", |g, n| activation::gelu(g, n.input(0)?, n.options.gelu().approximate())),
    One("HARD_SWISH", |g, n| activation::hard_swish(g, n.input(0)?)),
    One("LOGISTIC", |g, n| activation::sigmoid(g, n.input(0)?)),
];

fn unary(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    elementwise::unary(graph, op, node.input(0)?)
}

fn binary(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    elementwise::binary(graph, op, node.input(0)?, node.input(1)?)
}

fn floor_div(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    if node.input(0)?.ty.is_integer() {
        return binary(graph, node, Op::FloorDiv);
    }
    let quotient = binary(graph, node, Op::Div)?;
    elementwise::unary(graph, Op::Floor, &quotient)
}

/// The count is clamped to the bits that there are.
fn right_shift(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let count = activation::clamp(graph, node.input(1)?, 0.0, (x.ty.bits() - 1).into())?;
    elementwise::binary(graph, Op::Shr, x, &count)
}

/// A condition with one axis chooses along the first.
fn select(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (mut condition, yes) = (node.input(0)?.clone(), node.input(1)?);
    if condition.rank() == 1 && yes.rank() > 1 {
        let shape = [condition.shape.clone(), vec![Index::ONE; yes.rank() - 1]].concat();
        condition = shape::reshape(graph, &condition, &shape)?;
    }
    choose(graph, node, &condition)
}

/// LiteRT gives a result of one element whichever shape of one element the file states.
fn choose(graph: &mut Graph, node: &Node, condition: &Tensor) -> Result<Tensor> {
    let chosen = elementwise::select(graph, condition, node.input(1)?, node.input(2)?)?;
    let stated = extents(&node.result(0)?.stored_shape());
    if chosen.shape.iter().chain(&stated).all(|extent| extent.is(1)) {
        return shape::reshape(graph, &chosen, &stated);
    }
    Ok(chosen)
}

fn dequantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    if !x.ty.is_float() || !node.result_type.is_float() {
        return Err(Error::unsupported(format!("it is not supported from {} to {}", x.ty, node.result_type)));
    }
    elementwise::cast(graph, x, node.result_type)
}
