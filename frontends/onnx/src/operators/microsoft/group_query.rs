//! `GroupQueryAttention`. Each item's cache has its own length, and the new keys and values go right after that.

use coco::{Index, Op, Result, Type};
use ops::attention::{Attention, join_heads, split_heads};
use ops::elementwise::{self, binary};
use ops::scatter::{Combine, Scatter};
use ops::{Graph, Tensor, extents, indexing, padding, shape, slicing};

use super::attention::{following, heads, rotation, scale};
use crate::node::{Many, Node, Row};

pub const ROWS: &[Row] = &[Many("GroupQueryAttention", group_query)];

fn group_query(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    node.refuse(&["sliding_window_cache", "kv_cache_bit_width"])?;
    ["k_quant_type", "v_quant_type"].iter().try_for_each(|name| node.choice(name, &[("NONE", ())]))?;
    let [mut q, mut k, v] = operands(graph, node)?;
    let (count, total) = (q.shape[2].clone(), graph.index(node.input(6)?, "the total length")?);
    let [lengths, starts] = spans(graph, node, &q)?;
    // A layer that shares another's cache brings no keys of its own.
    let shares = k.shape[2].is(0);
    if node.flag("do_rotary")? {
        let positions = positions(graph, node, &starts, &count, &total)?;
        let rotation = rotation([node.input(7)?, node.input(8)?], &positions, node.flag("rotary_interleaved")?, 0)?;
        q = rotation.apply(graph, &q)?;
        k = if shares { k } else { rotation.apply(graph, &k)? };
    }
    let mut append = |n: usize, new: &Tensor| {
        let Some(past) = node.optional(n) else { return Ok(new.clone()) };
        let capacity = &past.expect_rank(4, "the cache")?.shape[2];
        graph.note_capacity(capacity);
        let lacking = (&total - capacity).greater(0);
        if shares {
            return padding::extend(graph, past, 2, lacking);
        }
        let scatter = Scatter { room: Some((2, &(capacity + lacking))), ..Scatter::new(past, new, Combine::Replace) };
        scatter.along(graph, 2, Some(&starts), false)
    };
    let (k, v) = (append(3, &k)?, append(4, &v)?);
    // The rest of a cache is spare room.
    let used = if node.optional(3).is_some() { total.clone() } else { k.shape[2].clone() };
    let (keys, values) = (slicing::prefix(graph, &k, 2, &used)?, slicing::prefix(graph, &v, 2, &used)?);
    let lengths = indexing::at_most(graph, &lengths, &total)?;
    let window = node.stated_int("local_window_size")?.filter(|size| *size >= 0);
    let smooth = (node.int("smooth_softmax", 0)? == 1).then(|| graph.scalar(q.ty, 0.0)).transpose()?;
    let attention = Attention {
        scale: scale(node)?,
        cap: node.float("softcap", 0.0)?,
        mask: node.optional(10),
        lengths: Some(&lengths),
        starts: Some(&starts),
        reach: [window.map(|size| size - 1), (node.int("causal", 1)? != 0).then_some(0)],
        sinks: node.optional(11).or(smooth.as_ref()),
        ..Attention::default()
    };
    let (result, _) = attention.apply(graph, &q, &keys, &values)?;
    Ok(vec![join_heads(graph, &result)?, k, v])
}

/// The queries, the keys and the values, which may come side by side in the first input.
fn operands(graph: &mut Graph, node: &Node) -> Result<[Tensor; 3]> {
    let (own, shared) = (heads(node, "num_heads")?, heads(node, "kv_num_heads")?);
    if node.optional(1).is_some() {
        let [q, k, v] =
            [(0, own), (1, shared), (2, shared)].map(|(n, heads)| split_heads(graph, node.input(n)?, heads));
        return Ok([q?, k?, v?]);
    }
    let all = split_heads(graph, node.input(0)?, own.saturating_add(shared.saturating_mul(2)))?;
    let parts = slicing::split(graph, &all, 1, &extents(&[own, shared, shared]))?;
    Ok(std::array::from_fn(|n| parts[n].clone()))
}

/// How many tokens each item has after this step, and how many it had before. Rows past its own are padding.
fn spans(graph: &mut Graph, node: &Node, q: &Tensor) -> Result<[Tensor; 2]> {
    let mut each = |x: &Tensor| {
        let x = elementwise::cast(graph, x, Type::I64)?;
        shape::reshape(graph, &x, &q.shape[..1])
    };
    let (last, stated) = (each(node.input(5)?)?, node.optional(16).map(each).transpose()?);
    let (one, rows) = (graph.scalar(Type::I64, 1.0)?, shape::list(graph, Type::I64, &q.shape[2..3])?);
    let lengths = binary(graph, Op::Add, &last, &one)?;
    let new = stated.map_or_else(|| binary(graph, Op::Min, &lengths, &rows), Ok)?;
    let starts = binary(graph, Op::Sub, &lengths, &new)?;
    Ok([lengths, starts])
}

/// The position of each token. In a first prompt, every item counts on from the very first of the stated ones.
fn positions(graph: &mut Graph, node: &Node, starts: &Tensor, count: &Index, total: &Index) -> Result<Tensor> {
    let Some(stated) = node.optional(9) else { return following(graph, starts, count) };
    let stated = elementwise::cast(graph, stated.expect_rank(2, "`position_ids`")?, Type::I64)?;
    if node.optional(16).is_some() {
        return Ok(stated);
    }
    let (all, zero) = (shape::reshape(graph, &stated, &[stated.elements()])?, graph.scalar(Type::I64, 0.0)?);
    let first = slicing::gather(graph, &all, 0, &zero, 0, false)?;
    let (counted, earlier) = (following(graph, &first, count)?, shape::list(graph, Type::I64, &[total - count])?);
    let is_first = binary(graph, Op::Eq, &earlier, &zero)?;
    elementwise::select(graph, &is_first, &counted, &stated)
}
