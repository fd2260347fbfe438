//! The attention operators of the `com.microsoft` domain.

use coco::{Error, Index, Op, Result, Type};
use ops::attention::{Attention, Rotation, join_heads, split_heads};
use ops::elementwise::{self, binary};
use ops::padding::{self, Border};
use ops::product::{self, Product};
use ops::{Graph, Tensor, ensure, extents, fixed, patterns, scatter, shape, slicing};

use super::Row::{self, Many, One};
use super::attention::cached;
use crate::node::{Node, required};

pub const ROWS: &[Row] = &[
    Many("Attention", attention),
    Many("MultiHeadAttention", multi_head),
    Many("GroupQueryAttention", group_query),
    One("RotaryEmbedding", rotary_embedding),
];

/// Refuses a node that sets one of these flags, or has an input from `inputs` on.
pub fn refuse(node: &Node, flags: &[&str], inputs: usize) -> Result<()> {
    for flag in flags {
        if node.int(flag, 0)? > 0 {
            return Err(Error::unsupported(format!("`{flag}` is not supported")));
        }
    }
    let extra = (inputs..node.inputs.len()).find(|&n| node.optional(n).is_some());
    extra.map_or(Ok(()), |n| Err(Error::unsupported(format!("its input {n} is not supported"))))
}

fn heads(node: &Node, name: &str) -> Result<i64> {
    let heads = required(node.stated_int(name)?, name)?;
    ensure!(heads > 0, "`{name}` is {heads}");
    Ok(heads)
}

fn scale(node: &Node) -> Result<Option<f32>> {
    Ok(node.stated_float("scale")?.filter(|scale| *scale != 0.0))
}

/// The numbers below `count`, as `I64`.
fn counting(graph: &mut Graph, count: &Index) -> Result<Tensor> {
    let (zero, one) = (graph.scalar(Type::I64, 0.0)?, graph.scalar(Type::I64, 1.0)?);
    let limit = shape::list(graph, Type::I64, std::slice::from_ref(count))?;
    patterns::range(graph, &zero, &limit, &one)
}

/// Which keys count, in a shape that broadcasts to the scores. A list holds each item's end, and may then hold its
/// start; any other mask is positive for the keys that count.
fn counted_keys(graph: &mut Graph, mask: &Tensor, keys: &Tensor) -> Result<Tensor> {
    let (mask, batch) = (elementwise::cast(graph, mask, Type::I64)?, &keys.shape[0]);
    if let 2 | 3 = mask.rank() {
        let zero = graph.scalar(Type::I64, 0.0)?;
        let counted = binary(graph, Op::Lt, &zero, &mask)?;
        return shape::unsqueeze(graph, &counted, &[1, 2][..4 - mask.rank()]);
    }
    let parts = match &mask.shape[..] {
        [count] if graph.equal(count, &(batch * 2)) => 2,
        [_] => 1,
        _ => return Err(Error::unsupported(format!("a mask of shape {:?} is not supported", mask.shape))),
    };
    let bounds = shape::unsqueeze(graph, &mask, &[1, 2, 3])?;
    let (bounds, places) =
        (slicing::split(graph, &bounds, 0, &vec![batch.clone(); parts])?, counting(graph, &keys.shape[2])?);
    let early = binary(graph, Op::Lt, &places, &bounds[0])?;
    let Some(starts) = bounds.get(1) else { return Ok(early) };
    let late = binary(graph, Op::Le, starts, &places)?;
    binary(graph, Op::And, &early, &late)
}

/// The numbers are those of the inputs that mask the keys and that add to the scores.
fn attend(
    graph: &mut Graph,
    node: &Node,
    [q, k, v]: [&Tensor; 3],
    past: Index,
    [mask, bias]: [usize; 2],
) -> Result<Tensor> {
    let mut terms: Vec<Tensor> = node.optional(bias).into_iter().cloned().collect();
    if let Some(mask) = node.optional(mask) {
        let counted = counted_keys(graph, mask, k)?;
        let (zero, filter) = (graph.scalar(q.ty, 0.0)?, node.float("mask_filter_value", -10000.0)?);
        let filter = graph.scalar(q.ty, filter.into())?;
        let shape = [&counted.shape[..3], &k.shape[2..3]].concat();
        let counted = ops::broadcast::to(graph, &counted, &shape)?;
        terms.push(elementwise::select(graph, &counted, &zero, &filter)?);
    }
    let mask = (!terms.is_empty())
        .then(|| elementwise::fold(graph, Op::Add, &terms.iter().collect::<Vec<_>>()))
        .transpose()?;
    let reach = [None, node.flag("unidirectional")?.then_some(0)];
    let attention = Attention { scale: scale(node)?, mask: mask.as_ref(), past, reach, ..Attention::default() };
    let (result, _) = attention.apply(graph, q, k, v)?;
    join_heads(graph, &result)
}

fn attention(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    refuse(node, &["do_rotary", "past_present_share_buffer"], 6)?;
    let (x, weights) = (node.input(0)?.expect_rank(3, "the input")?, node.input(1)?.expect_rank(2, "the weights")?);
    let all = product::mat_mul(graph, x, weights, Product { addend: node.optional(2), ..Product::default() })?;
    projected(graph, node, &all, [3, 4, 5])
}

/// `all` holds the queries, keys and values side by side. The numbers are those of the node's optional inputs.
pub fn projected(graph: &mut Graph, node: &Node, all: &Tensor, [mask, cache, bias]: [usize; 3]) -> Result<Vec<Tensor>> {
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
        let (k, v) = (shape::unsqueeze(graph, &parts[1], &[0])?, shape::unsqueeze(graph, &parts[2], &[0])?);
        results.push(slicing::concat(graph, &[&k, &v], 0)?);
    }
    Ok(results)
}

fn multi_head(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    refuse(node, &[], 8)?;
    if node.optional(2).is_none() {
        return Err(Error::unsupported("packed queries, keys and values are not supported"));
    }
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
fn following(graph: &mut Graph, starts: &Tensor, count: &Index) -> Result<Tensor> {
    let (starts, steps) = (shape::reshape(graph, starts, &[starts.elements(), Index::ONE])?, counting(graph, count)?);
    binary(graph, Op::Add, &starts, &steps)
}

/// Each item's cache has its own length, and the new keys and values go right after that.
fn group_query(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    refuse(node, &["smooth_softmax", "qk_output"], 11)?;
    let (own, shared) = (heads(node, "num_heads")?, heads(node, "kv_num_heads")?);
    let [mut q, mut k, v] = if node.optional(1).is_some() {
        let [q, k, v] =
            [(0, own), (1, shared), (2, shared)].map(|(n, heads)| split_heads(graph, node.input(n)?, heads));
        [q?, k?, v?]
    } else {
        let all = split_heads(graph, node.input(0)?, own.saturating_add(shared.saturating_mul(2)))?;
        let parts = slicing::split(graph, &all, 1, &extents(&[own, shared, shared]))?;
        std::array::from_fn(|n| parts[n].clone())
    };
    let (count, last) = (q.shape[2].clone(), elementwise::cast(graph, node.input(5)?, Type::I64)?);
    let (last, fresh) =
        (shape::reshape(graph, &last, &q.shape[..1])?, shape::list(graph, Type::I64, std::slice::from_ref(&count))?);
    let one = graph.scalar(Type::I64, 1.0)?;
    // A first prompt may be padded, and so be longer than the stated length.
    let lengths = binary(graph, Op::Add, &last, &one)?;
    let lengths = binary(graph, Op::Max, &lengths, &fresh)?;
    let starts = binary(graph, Op::Sub, &lengths, &fresh)?;
    if node.flag("do_rotary")? {
        let positions = node.optional(9).cloned().map_or_else(|| following(graph, &starts, &count), Ok)?;
        let rotation = rotation([node.input(7)?, node.input(8)?], &positions, node.flag("rotary_interleaved")?, 0)?;
        (q, k) = (rotation.apply(graph, &q)?, rotation.apply(graph, &k)?);
    }
    let total = graph.index(node.input(6)?, "the total length")?;
    let mut append = |n: usize, new: &Tensor| {
        let Some(past) = node.optional(n) else { return Ok(new.clone()) };
        let mut pads = vec![(Index::ZERO, Index::ZERO); 4];
        pads[2].1 = (&total - &past.expect_rank(4, "the cache")?.shape[2]).greater(0);
        let room = padding::pad(graph, past, &pads, Border::Constant(None))?;
        scatter::stretches(graph, &room, 2, Some(&starts), new, false)
    };
    let (k, v) = (append(3, &k)?, append(4, &v)?);
    let window = node.stated_int("local_window_size")?.filter(|size| *size > 0);
    let attention = Attention {
        scale: scale(node)?,
        cap: node.float("softcap", 0.0)?,
        mask: node.optional(10),
        lengths: Some(&lengths),
        past: Index::ZERO,
        reach: [window.map(|size| size - 1), (node.int("causal", 1)? != 0).then_some(0)],
    };
    let (result, _) = attention.apply(graph, &q, &k, &v)?;
    Ok(vec![join_heads(graph, &result)?, k, v])
}

/// Unless a number of features is stated, as many turn as the tables have angles for.
fn rotation<'a>(
    tables: [&'a Tensor; 2],
    positions: &'a Tensor,
    interleaved: bool,
    features: i64,
) -> Result<Rotation<'a>> {
    let pairs = fixed(&tables[0].expect_rank(2, "a table of angles")?.shape[1], "the number of angles")?;
    Ok(Rotation {
        tables,
        positions: Some(positions),
        interleaved,
        features: if features == 0 { pairs * 2 } else { features },
    })
}

fn rotary_embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    refuse(node, &["is_packed_batching"], 4)?;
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
