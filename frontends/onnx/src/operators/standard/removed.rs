//! Operators that the standard has removed, and old files still use.

use coco::{Index, Op, Result};
use ops::slicing::{self, Slice};
use ops::{Graph, Tensor, activation, elementwise, ensure};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("Affine", |g, n| elementwise::affine(g, n.input(0)?, n.float("alpha", 1.0)?, n.float("beta", 0.0)?)),
    One("Scale", |g, n| elementwise::affine(g, n.input(0)?, n.float("scale", 1.0)?, 0.0)),
    One("ScaledTanh", |g, n| scaled_tanh(g, n.input(0)?, factors(n)?)),
    One("ParametricSoftplus", |g, n| parametric_softplus(g, n.input(0)?, factors(n)?)),
    One("ImageScaler", image_scaler),
    One("Crop", crop),
];

fn factors(node: &Node) -> Result<[f32; 2]> {
    Ok([node.required_float("alpha")?, node.required_float("beta")?])
}

/// `alpha * tanh(beta * x)`
pub fn scaled_tanh(graph: &mut Graph, x: &Tensor, factors: [f32; 2]) -> Result<Tensor> {
    scaled(graph, x, factors, |graph, x| elementwise::unary(graph, Op::Tanh, x))
}

/// `alpha * softplus(beta * x)`
pub fn parametric_softplus(graph: &mut Graph, x: &Tensor, factors: [f32; 2]) -> Result<Tensor> {
    scaled(graph, x, factors, activation::softplus)
}

fn scaled(
    graph: &mut Graph,
    x: &Tensor,
    [alpha, beta]: [f32; 2],
    function: fn(&mut Graph, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let inner = elementwise::affine(graph, x, beta, 0.0)?;
    let result = function(graph, &inner)?;
    elementwise::affine(graph, &result, alpha, 0.0)
}

fn image_scaler(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = elementwise::affine(graph, node.input(0)?.expect_rank(4, "the image")?, node.float("scale", 1.0)?, 0.0)?;
    let Some(bias) = node.floats("bias")?.filter(|bias| !bias.is_empty()) else { return Ok(x) };
    graph.require_equal(&x.shape[1], &(bias.len() as i64).into(), "there is not one bias for each channel")?;
    let values = bias.iter().map(|&value| coco::Scalar::from(value).cast(x.ty));
    let bias = graph.list(x.ty, &[bias.len() as i64, 1, 1], values)?;
    elementwise::binary(graph, Op::Add, &x, &bias)
}

/// `scale` is the size of the result, and overrides the right and the bottom border.
fn crop(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, border) = (node.input(0)?.expect_rank(4, "the image")?, node.required_ints("border")?);
    let size = node.ints("scale")?.filter(|size| !size.is_empty());
    ensure!(border.len() == 4 && size.is_none_or(|size| size.len() == 2), "`border` or `scale` has the wrong length");
    let mut slices: Vec<Slice> = x.shape.iter().map(Slice::whole).collect();
    for (axis, before, after) in [(2, border[1], border[3]), (3, border[0], border[2])] {
        let count = size.map_or(&x.shape[axis] - before - after, |size| Index::from(size[axis - 2]));
        slices[axis] = slicing::check(graph, Slice { start: before.into(), count, step: 1 }, &x.shape[axis])?;
    }
    slicing::slice(graph, x, &slices)
}
