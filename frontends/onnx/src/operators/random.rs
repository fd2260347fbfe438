//! Random operators. Each node gives the same numbers in every run.

use coco::{Index, Result, Type};
use ops::random::Seed;
use ops::{Graph, Tensor, extents};

use super::Row::{self, One};
use super::indexing::stated_type;
use crate::node::{Node, required};

pub const ROWS: &[Row] = &[
    One("RandomNormal", |g, n| normal(g, n, Type::F32, &stated_shape(n)?)),
    One("RandomNormalLike", |g, n| normal(g, n, n.input(0)?.ty, &n.input(0)?.shape)),
    One("RandomUniform", |g, n| uniform(g, n, Type::F32, &stated_shape(n)?)),
    One("RandomUniformLike", |g, n| uniform(g, n, n.input(0)?.ty, &n.input(0)?.shape)),
    One("Bernoulli", |g, n| seed(n)?.bernoulli(g, n.input(0)?, stated_type(n, n.input(0)?.ty)?)),
    One("Multinomial", |g, n| {
        seed(n)?.multinomial(g, n.input(0)?, &n.int("sample_size", 1)?.into(), stated_type(n, Type::I32)?)
    }),
];

/// A node without a seed takes the FNV hash of its result's name, so that no two such nodes are alike.
fn seed(node: &Node) -> Result<Seed> {
    let name = node.proto.output.iter().flat_map(|name| name.bytes());
    let hash =
        name.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    Ok(Seed(node.stated_float("seed")?.map_or(hash, |seed| seed.to_bits().into())))
}

fn stated_shape(node: &Node) -> Result<Vec<Index>> {
    required(node.ints("shape")?, "shape").map(extents)
}

fn normal(graph: &mut Graph, node: &Node, ty: Type, shape: &[Index]) -> Result<Tensor> {
    seed(node)?.normal(graph, stated_type(node, ty)?, shape, node.float("mean", 0.0)?, node.float("scale", 1.0)?)
}

fn uniform(graph: &mut Graph, node: &Node, ty: Type, shape: &[Index]) -> Result<Tensor> {
    seed(node)?.uniform(graph, stated_type(node, ty)?, shape, node.float("low", 0.0)?, node.float("high", 1.0)?)
}
