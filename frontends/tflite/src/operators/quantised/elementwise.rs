//! Arithmetic, comparisons and activations.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use coco::{Op, Result, Type};
use ops::integer::functions::{self, Sigmoid, power_of_two};
use ops::integer::{Grid, Quantised, arithmetic, convert};
use ops::{Graph, Numerics, Tensor, activation, elementwise};

use crate::node::{Node, One, Row};
use crate::operators::fused_activation::activated;

pub const ROWS: &[Row] = &[
    One("ADD", |g, n| add(g, n, Op::Add, n.options.add().activation(), n.options.add().by_shifts())),
    One("SUB", |g, n| add(g, n, Op::Sub, n.options.sub().activation(), n.options.sub().by_shifts())),
    One("MUL", |g, n| arithmetic::multiply(g, both(n)?, activated(n.grid()?, n.options.mul().activation())?)),
    One("DIV", |g, n| arithmetic::divide(g, both(n)?, activated(n.grid()?, n.options.div().activation())?)),
    One("SQUARED_DIFFERENCE", |g, n| arithmetic::squared_difference(g, both(n)?, n.grid()?)),
    One("PRELU", |g, n| arithmetic::prelu(g, both(n)?, n.grid()?)),
    One("EQUAL", |g, n| compare(g, n, Op::Eq, [0, 1])),
    One("NOT_EQUAL", |g, n| compare(g, n, Op::Ne, [0, 1])),
    One("LESS", |g, n| compare(g, n, Op::Lt, [0, 1])),
    One("LESS_EQUAL", |g, n| compare(g, n, Op::Le, [0, 1])),
    One("GREATER", |g, n| compare(g, n, Op::Lt, [1, 0])),
    One("GREATER_EQUAL", |g, n| compare(g, n, Op::Le, [1, 0])),
    One("RELU", |g, n| clamp(g, n, 0.0, f32::INFINITY)),
    One("RELU6", |g, n| clamp(g, n, 0.0, 6.0)),
    One("RELU_0_TO_1", |g, n| clamp(g, n, 0.0, 1.0)),
    One("RELU_N1_TO_1", |g, n| clamp(g, n, -1.0, 1.0)),
    One("LEAKY_RELU", |g, n| functions::leaky_relu(g, n.quantised(0)?, n.options.leaky_relu().alpha(), n.grid()?)),
    One("ABS", |g, n| functions::abs(g, n.quantised(0)?, n.grid()?)),
    One("SQRT", |g, n| functions::sqrt(g, n.quantised(0)?, n.grid()?)),
    One("RSQRT", |g, n| functions::rsqrt(g, n.quantised(0)?, n.grid()?)),
    One("LOG", |g, n| {
        let grid = n.grid()?;
        let least = (grid.limits.0 - grid.zero) as f32 * grid.scale;
        functions::real(g, n.quantised(0)?, grid, |x| if x > 0.0 { libm::log(x.into()) as f32 } else { least })
    }),
    One("EXP", |g, n| smooth(g, n, |g, x| elementwise::unary(g, Op::Exp, x), table(exp))),
    One("ELU", |g, n| {
        smooth(g, n, |g, x| activation::elu(g, x, 1.0, 1.0), table(|x| if x < 0.0 { libm::expm1f(x) } else { x }))
    }),
    One("GELU", |g, n| {
        let approximate = n.options.gelu().approximate();
        smooth(g, n, |g, x| activation::gelu(g, x, approximate), table(move |x| gelu(x, approximate)))
    }),
    One("HARD_SWISH", |g, n| smooth(g, n, activation::hard_swish, functions::hard_swish)),
    One("LOGISTIC", |g, n| match n.input(0)?.ty {
        Type::I16 => functions::sigmoid(g, n.quantised(0)?, Sigmoid::Logistic),
        _ => smooth(g, n, activation::sigmoid, table(|x| 1.0 / (1.0 + exp(-x)))),
    }),
    One("TANH", |g, n| match n.input(0)?.ty {
        Type::I16 => functions::sigmoid(g, n.quantised(0)?, Sigmoid::Tanh),
        _ => smooth(g, n, |g, x| elementwise::unary(g, Op::Tanh, x), table(libm::tanhf)),
    }),
];

fn both<'a>(node: &'a Node) -> Result<[Quantised<'a>; 2]> {
    Ok([node.quantised(0)?, node.quantised(1)?])
}

/// The oldest 16-bit form, `by_shifts`, holds where all the scales are powers of two.
fn add(graph: &mut Graph, node: &Node, op: Op, activation: i8, by_shifts: bool) -> Result<Tensor> {
    let (operands, grid) = (both(node)?, activated(node.grid()?, activation)?);
    let bits = |own: Quantised| Some(power_of_two(grid.scale)? - power_of_two(own.grid.scale)?);
    match operands.map(bits) {
        [Some(a), Some(b)] if by_shifts && grid.ty == Type::I16 && a.min(b) == 0 => {
            arithmetic::add_shifted(graph, op, operands, [a, b], grid)
        }
        _ => arithmetic::add(graph, op, operands, grid),
    }
}

/// Elements of 16 bits are ordered as they are stored.
fn compare(graph: &mut Graph, node: &Node, op: Op, [first, second]: [usize; 2]) -> Result<Tensor> {
    match (node.input(first)?.ty.bits(), op) {
        (8, _) | (_, Op::Eq | Op::Ne) => {
            arithmetic::compare(graph, op, [node.quantised(first)?, node.quantised(second)?])
        }
        _ => elementwise::binary(graph, op, node.input(first)?, node.input(second)?),
    }
}

fn clamp(graph: &mut Graph, node: &Node, low: f32, high: f32) -> Result<Tensor> {
    convert::rescale(graph, node.quantised(0)?, node.grid()?.between(low, high))
}

fn exp(x: f32) -> f32 {
    libm::exp(x.into()) as f32
}

fn gelu(x: f32, approximate: bool) -> f32 {
    match approximate {
        true => 0.5 * x * (1.0 + libm::tanhf(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x))),
        false => 0.5 * x * libm::erfcf(-x * FRAC_1_SQRT_2),
    }
}

fn table(function: impl Fn(f32) -> f32) -> impl FnOnce(&mut Graph, Quantised, Grid) -> Result<Tensor> {
    |graph, x, grid| functions::real(graph, x, grid, function)
}

/// A smooth function. It is looked up in a table for exact numerics and for 16 bits, and otherwise computed on floats,
/// which vectorises.
fn smooth(
    graph: &mut Graph,
    node: &Node,
    vectors: impl FnOnce(&mut Graph, &Tensor) -> Result<Tensor>,
    table: impl FnOnce(&mut Graph, Quantised, Grid) -> Result<Tensor>,
) -> Result<Tensor> {
    let (x, grid) = (node.quantised(0)?, node.grid()?);
    if graph.numerics == Numerics::Exact || grid.ty.bits() > 8 {
        return table(graph, x, grid);
    }
    let real = convert::dequantise(graph, x)?;
    let result = vectors(graph, &real)?;
    convert::quantise(graph, &result, grid)
}
