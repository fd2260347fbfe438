//! Conversions, arithmetic and activations.

use coco::{Op, Result};
use ops::integer::{Coded, arithmetic, convert, functions};
use ops::{Graph, Numerics, Tensor, activation, elementwise};

use super::Row::{self, One};
use super::activated;
use crate::node::Node;

pub const ROWS: &[Row] = &[
    One("QUANTIZE", quantize),
    One("DEQUANTIZE", |g, n| {
        let real = convert::dequantise(g, n.coded(0)?)?;
        elementwise::cast(g, &real, n.result_type)
    }),
    One("ADD", |g, n| arithmetic::add(g, Op::Add, both(n)?, activated(n.grid()?, n.options.add().activation())?)),
    One("SUB", |g, n| arithmetic::add(g, Op::Sub, both(n)?, activated(n.grid()?, n.options.sub().activation())?)),
    One("MUL", |g, n| arithmetic::multiply(g, both(n)?, activated(n.grid()?, n.options.mul().activation())?)),
    One("LOGISTIC", |g, n| smooth(g, n, activation::sigmoid, |x| 1.0 / (1.0 + exp(-x)))),
];

fn both<'a>(node: &'a Node) -> Result<[Coded<'a>; 2]> {
    Ok([node.coded(0)?, node.coded(1)?])
}

fn exp(x: f32) -> f32 {
    libm::exp(x.into()) as f32
}

pub fn quantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    if node.input(0)?.ty.is_float() {
        return convert::quantise(graph, node.input(0)?, node.grid()?);
    }
    let (x, grid) = (node.coded(0)?, node.grid()?);
    convert::rescale(graph, x, f64::from(x.grid.scale) / f64::from(grid.scale), grid)
}

/// A function that is a table where it must be exact, and otherwise its equivalent on vectors of floats.
fn smooth(
    graph: &mut Graph,
    node: &Node,
    vectors: impl FnOnce(&mut Graph, &Tensor) -> Result<Tensor>,
    entry: impl Fn(f32) -> f32,
) -> Result<Tensor> {
    let (x, grid) = (node.coded(0)?, node.grid()?);
    if graph.numerics == Numerics::Exact || grid.ty.bits() > 8 {
        return functions::real(graph, x, grid, entry);
    }
    let real = convert::dequantise(graph, x)?;
    let result = vectors(graph, &real)?;
    convert::quantise(graph, &result, grid)
}
