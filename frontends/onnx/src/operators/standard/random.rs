//! Random operators. Each node is a stream of its own, which advances whenever it runs.

use coco::{Index, Result, Type};
use ops::random::Draw;
use ops::{Graph, Tensor, extents};

use super::indexing::stated_type;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("RandomNormal", |g, n| normal(g, n, Type::F32, &stated_shape(n)?)),
    One("RandomNormalLike", |g, n| normal(g, n, n.input(0)?.ty, &n.input(0)?.shape)),
    One("RandomUniform", |g, n| uniform(g, n, Type::F32, &stated_shape(n)?)),
    One("RandomUniformLike", |g, n| uniform(g, n, n.input(0)?.ty, &n.input(0)?.shape)),
    One("Bernoulli", |g, n| draw(g, n)?.bernoulli(g, n.input(0)?, stated_type(n, n.input(0)?.ty)?)),
    One("Multinomial", |g, n| {
        draw(g, n)?.multinomial(g, n.input(0)?, &n.int("sample_size", 1)?.into(), stated_type(n, Type::I32)?)
    }),
];

fn draw(graph: &mut Graph, node: &Node) -> Result<Draw> {
    Draw::next(graph, &node.proto.output.concat(), node.stated_float("seed")?.map(|seed| seed.to_bits().into()))
}

fn stated_shape(node: &Node) -> Result<Vec<Index>> {
    node.required_ints("shape").map(extents)
}

fn normal(graph: &mut Graph, node: &Node, ty: Type, shape: &[Index]) -> Result<Tensor> {
    draw(graph, node)?.normal(graph, stated_type(node, ty)?, shape, node.float("mean", 0.0)?, node.float("scale", 1.0)?)
}

fn uniform(graph: &mut Graph, node: &Node, ty: Type, shape: &[Index]) -> Result<Tensor> {
    draw(graph, node)?.uniform(graph, stated_type(node, ty)?, shape, node.float("low", 0.0)?, node.float("high", 1.0)?)
}
