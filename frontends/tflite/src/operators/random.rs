//! Random operators. With a seed they give LiteRT's numbers, run after run.

use coco::{Index, Op, Result, Scalar, Type};
use ops::philox::{self, Generator};
use ops::{Graph, Tensor, bits, elementwise, ensure, extents, shape};

use crate::node::{Many, Node, One, Row};
use crate::state::Key;

pub const ROWS: &[Row] = &[
    One("RANDOM_UNIFORM", |g, n| {
        let shape = g.indices(n.input(0)?, "the shape")?;
        draw(g, n, |g, state| philox::uniform(g, state, &shape))
    }),
    One("RANDOM_STANDARD_NORMAL", |g, n| {
        let shape = g.indices(n.input(0)?, "the shape")?;
        draw(g, n, |g, state| philox::normal(g, state, &shape))
    }),
    One("MULTINOMIAL", |g, n| {
        let count = g.index(n.input(1)?, "the number of samples")?;
        draw(g, n, |g, state| philox::classes(g, state, n.input(0)?, &count, n.result_type))
    }),
    Many("STABLEHLO_RNG_BIT_GENERATOR", random_bits),
];

/// The operator's generator starts from its seeds, and how far it has come is state.
fn draw(graph: &mut Graph, node: &Node, from: impl Fn(&mut Graph, &Tensor) -> Result<[Tensor; 2]>) -> Result<Tensor> {
    let (subgraph, operator) = (node.subgraph.number, node.number);
    // LiteRT keeps 32 bits of each seed.
    let seeds = [node.options.random().seed(), node.options.random().seed2()].map(|seed| i64::from(seed as i32));
    // Without them the session's seed serves, and the operator's place keeps the streams apart.
    let [key, rest] = if seeds == [0, 0] { [subgraph, operator as i64] } else { seeds };
    let mut first =
        graph.list(Type::U64, &[3], [key, 0, rest].map(|seed| Scalar::from_bits(Type::U64, seed as u64)))?;
    if seeds == [0, 0] {
        let session = ops::random::session_key(graph)?;
        first = elementwise::binary(graph, Op::Add, &first, &session)?;
    }
    let variable = node.state.variable(graph, Key::Generator { subgraph, operator }, (Type::U64, &[3]), 0)?;
    let progress = graph.current(&variable)?;
    let before = elementwise::binary(graph, Op::Add, &first, &progress)?;
    let [values, after] = from(graph, &before)?;
    let progress = elementwise::binary(graph, Op::Sub, &after, &first)?;
    graph.assign(&variable, &progress)?;
    elementwise::cast(graph, &values, node.result_type)
}

fn random_bits(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    const THREEFRY: i8 = 2;
    let (ty, stated) = (node.result(1)?.element_type()?, extents(&node.result(1)?.stored_shape()));
    ensure!(ty.is_integer() && ty.bits() >= 32, "it does not make {ty} elements");
    let generator =
        if node.options.hlo_random_bits().algorithm() == THREEFRY { Generator::Threefry } else { Generator::Philox };
    let shape = [&stated[..], &[(i64::from(ty.bits()) / 32).into()]].concat();
    let [words, state] = generator.draw(graph, node.input(0)?, &Index::product(&shape))?;
    let words = shape::reshape(graph, &words, if ty.bits() == 32 { &stated } else { &shape })?;
    Ok(vec![state, bits::reinterpret(graph, &words, ty)?])
}
