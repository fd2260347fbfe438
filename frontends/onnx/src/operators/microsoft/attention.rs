//! The attention operators of the `com.microsoft` domain whose items all have as many keys, and its rotation.

use coco::{Error, Index, Op, Result, Type};
use ops::attention::{Attention, Rotation, join_heads, split_heads};
use ops::elementwise::{self, binary};
use ops::key_masks::KeyMask;
use ops::matmul::{self, Product};
use ops::{Graph, Tensor, ensure, extents, fixed, iota, shape, slicing, unsupported_if};

use crate::node::{Many, Node, One, Row};
use crate::operators::standard::attention::{cached, linear_attention};

pub const ROWS: &[Row] = &[
    Many("Attention", attention),
    Many("MultiHeadAttention", multi_head),
    Many("LinearAttention", |g, n| n.refuse(&["state_window"]).and_then(|()| linear_attention(g, n))),
    One("RotaryEmbedding", rotary_embedding),
];

pub fn heads(node: &Node, name: &str) -> Result<i64> {
    let heads = node.required_int(name)?;
    ensure!(heads > 0, "`{name}` is {heads}");
    Ok(heads)
}

pub fn scale(node: &Node) -> Result<Option<f32>> {
    Ok(node.stated_float("scale")?.filter(|scale| *scale != 0.0))
}

/// The numbers are those of the inputs that mask the keys and that add to the scores.
fn attend(
    graph: &mut Graph,
    node: &Node,
    [q, k, v]: [&Tensor; 3],
    past: Index,
    [mask, bias]: [usize; 2],
) -> Result<Tensor> {
    let (causal, filter) = (node.int("unidirectional", 0)? == 1, node.float("mask_filter_value", -10000.0)?);
    let keys = KeyMask { mask: node.optional(mask), filter, past: &past, causal };
    let bias = node.optional(bias).map(|bias| elementwise::cast(graph, bias, q.ty.computed())).transpose()?;
    // With nothing else that hides a key, and a key for each query, the causal mask is the usual one.
    let usual = keys.mask.is_none() && bias.is_none() && graph.equal(&k.shape[2], &(&past + &q.shape[2]));
    let addend = (keys.mask.is_some() || causal && !usual).then(|| keys.addend(graph, q, k)).transpose()?;
    let terms: Vec<&Tensor> = bias.iter().chain(&addend).collect();
    let mask = (!terms.is_empty()).then(|| elementwise::fold(graph, Op::Add, &terms)).transpose()?;
    let reach = [None, (causal && usual).then_some(0)];
    let attention = Attention { scale: scale(node)?, mask: mask.as_ref(), past, reach, ..Attention::default() };
    let (result, _) = attention.apply(graph, q, k, v)?;
    join_heads(graph, &result)
}

fn attention(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, weights) = (node.input(0)?.expect_rank(3, "the input")?, node.input(1)?.expect_rank(2, "the weights")?);
    let all = matmul::mat_mul(graph, x, weights, Product { addend: node.optional(2), ..Product::default() })?;
    projected(graph, node, &all, [3, 4, 5])
}

/// `all` holds the queries, keys and values side by side. The numbers are those of the node's optional inputs.
pub fn projected(graph: &mut Graph, node: &Node, all: &Tensor, [mask, cache, bias]: [usize; 3]) -> Result<Vec<Tensor>> {
    node.refuse(&["do_rotary"])?;
    if node.flag("past_present_share_buffer")? && node.optional(cache).is_some() {
        return Err(Error::unsupported("`past_present_share_buffer` is not supported"));
    }
    let width = &all.expect_rank(3, "the input")?.shape[2];
    let sizes = node.ints("qkv_hidden_sizes")?.map_or_else(|| vec![width / 3; 3], extents);
    ensure!(sizes.len() == 3, "`qkv_hidden_sizes` has {} numbers, not 3", sizes.len());
    let (parts, count) = (slicing::split(graph, all, 2, &sizes)?, heads(node, "num_heads")?);
    let mut parts = parts.iter().map(|part| split_heads(graph, part, count)).collect::<Result<Vec<_>>>()?;
    let mut past = Index::ZERO;
    if let Some(cache) = node.optional(cache) {
        past = cache.expect_rank(5, "the cache")?.shape[3].clone();
        for (half, part) in slicing::split(graph, cache, 0, &[Index::ONE, Index::ONE])?.iter().zip(&mut parts[1..]) {
            let half = shape::squeeze(graph, half, Some(&[0]))?;
            *part = cached(graph, Some(&half), part.clone())?;
        }
    }
    let mut results = vec![attend(graph, node, [&parts[0], &parts[1], &parts[2]], past, [mask, bias])?];
    if node.wants(1) {
        results.push(slicing::stack(graph, &parts[1..], 0)?);
    }
    Ok(results)
}

fn multi_head(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    unsupported_if!(node.optional(8).is_some(), "`past_sequence_length` is not supported");
    unsupported_if!(node.optional(2).is_none(), "packed queries, keys and values are not supported");
    let (count, width) = (heads(node, "num_heads")?, &node.input(0)?.expect_rank(3, "the query")?.shape[2]);
    let biases = node.optional(3).map(|bias| {
        let rest = &bias.expect_rank(1, "the bias")?.shape[0] - width * 2;
        slicing::split(graph, bias, 0, &[width.clone(), width.clone(), rest])
    });
    let biases = biases.transpose()?.unwrap_or_default();
    // Keys and values that already have heads have had their bias.
    let mut operand = |n: usize| match node.input(n)? {
        x if x.rank() == 4 => Ok(x.clone()),
        x => {
            let x = elementwise::fold(graph, Op::Add, &[x].into_iter().chain(biases.get(n)).collect::<Vec<_>>())?;
            split_heads(graph, &x, count)
        }
    };
    let (q, k, v) = (operand(0)?, operand(1)?, operand(2)?);
    let (k, v) = (cached(graph, node.optional(6), k)?, cached(graph, node.optional(7), v)?);
    let past = node.optional(6).map_or(Index::ZERO, |past| past.shape[2].clone());
    Ok(vec![attend(graph, node, [&q, &k, &v], past, [4, 5])?, k, v])
}

/// The positions of `count` tokens in each row, which follow `starts`.
pub fn following(graph: &mut Graph, starts: &Tensor, count: &Index) -> Result<Tensor> {
    let (zero, one) = (graph.scalar(Type::I64, 0.0)?, graph.scalar(Type::I64, 1.0)?);
    let limit = shape::list(graph, Type::I64, std::slice::from_ref(count))?;
    let steps = iota::range(graph, &zero, &limit, &one)?;
    let starts = shape::reshape(graph, starts, &[starts.elements(), Index::ONE])?;
    binary(graph, Op::Add, &starts, &steps)
}

/// Unless a number of features is stated, as many turn as the tables have angles for.
pub fn rotation<'a>(
    tables: [&'a Tensor; 2],
    positions: &'a Tensor,
    interleaved: bool,
    features: i64,
) -> Result<Rotation<'a>> {
    let pairs = fixed(&tables[0].expect_rank(2, "a table of angles")?.shape[1], "the number of angles")?;
    let features = if features == 0 { pairs * 2 } else { features };
    Ok(Rotation { tables, positions: Some(positions), interleaved, features })
}

fn rotary_embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, positions) = (node.input(0)?, node.input(1)?);
    let (tables, interleaved) = ([node.input(2)?, node.input(3)?], node.flag("interleaved")?);
    let stated = rotation(tables, positions, interleaved, node.int("rotary_embedding_dim", 0)?)?;
    let split = match (x.rank(), node.int("num_heads", 0)?) {
        (3, 0) => split_heads(graph, x, fixed(&(&x.shape[2] / stated.features), "the number of heads")?)?,
        (3, heads) => split_heads(graph, x, heads)?,
        _ => x.expect_rank(4, "the input")?.clone(),
    };
    // One position is that of the first token.
    let positions =
        if positions.rank() < 2 { following(graph, positions, &split.shape[2])? } else { positions.clone() };
    let result = Rotation { positions: Some(&positions), ..stated }.apply(graph, &split)?;
    if x.rank() == 3 { join_heads(graph, &result) } else { Ok(result) }
}
