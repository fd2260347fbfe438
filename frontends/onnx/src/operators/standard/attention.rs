//! Attention, and the rotation of queries and keys.

use coco::{Index, Result};
use ops::attention::{self, Attention, Rotation};
use ops::linear_attention::LinearAttention;
use ops::{Graph, Tensor, elementwise, ensure, slicing};

use crate::file::decode::required;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    Many("Attention", attention),
    One("RotaryEmbedding", rotary_embedding),
    Many("LinearAttention", linear_attention),
];

/// Input `n` with an axis for the heads, which the attribute counts if it has none.
fn with_heads(graph: &mut Graph, node: &Node, n: usize, heads: &str) -> Result<Tensor> {
    match node.input(n)? {
        x if x.rank() == 3 => attention::split_heads(graph, x, required(node.stated_int(heads)?, heads)?),
        x => x.expect_rank(4, "an operand").cloned(),
    }
}

/// Gives the result the rank of the first input.
fn like_input(graph: &mut Graph, node: &Node, result: Tensor) -> Result<Tensor> {
    if node.input(0)?.rank() == 3 { attention::join_heads(graph, &result) } else { Ok(result) }
}

/// The cached keys or values, followed by the new ones.
pub fn cached(graph: &mut Graph, past: Option<&Tensor>, new: Tensor) -> Result<Tensor> {
    match past {
        Some(past) => slicing::concat(graph, &[past.expect_rank(4, "the cache")?, &new], 2),
        None => Ok(new),
    }
}

fn attention(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let q = with_heads(graph, node, 0, "q_num_heads")?;
    let (k, v) = (with_heads(graph, node, 1, "kv_num_heads")?, with_heads(graph, node, 2, "kv_num_heads")?);
    let (k, v) = (cached(graph, node.optional(4), k)?, cached(graph, node.optional(5), v)?);
    ensure!(node.optional(4).is_none() || node.optional(6).is_none(), "it has both a cache and `nonpad_kv_seqlen`");
    let reach = |name| node.int(name, -1).map(|size| Some(size).filter(|size| *size >= 0));
    let after = if node.flag("is_causal")? { Some(0) } else { reach("right_window_size")? };
    let mask = node.optional(3).map(|mask| attention::lowest_to_infinity(graph, mask)).transpose()?;
    let attention = Attention {
        scale: node.stated_float("scale")?,
        cap: node.float("softcap", 0.0)?,
        mask: mask.as_ref(),
        lengths: node.optional(6),
        past: node.optional(4).map_or(Index::ZERO, |past| past.shape[2].clone()),
        reach: [reach("left_window_size")?, after],
        ..Attention::default()
    };
    let (result, mut stages) = attention.apply(graph, &q, &k, &v)?;
    let stage = node.int("qk_matmul_output_mode", 0)?;
    ensure!((0..4).contains(&stage), "there is no `qk_matmul_output_mode` {stage}");
    // The scores show the mask as it is stated.
    if node.wants(3) && stage == 2 {
        (_, stages) = Attention { mask: node.optional(3), ..attention }.apply(graph, &q, &k, &v)?;
    }
    Ok(vec![like_input(graph, node, result)?, k, v, elementwise::cast(graph, &stages[stage as usize], q.ty)?])
}

fn rotary_embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = with_heads(graph, node, 0, "num_heads")?;
    let rotation = Rotation {
        tables: [node.input(1)?, node.input(2)?],
        positions: node.optional(3),
        interleaved: node.flag("interleaved")?,
        features: node.int("rotary_embedding_dim", 0)?,
    };
    let result = rotation.apply(graph, &x)?;
    like_input(graph, node, result)
}

pub fn linear_attention(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let heads = |name| node.required_int(name);
    let (queries, keys) = (heads("q_num_heads")?, heads("kv_num_heads")?);
    let values = node.stated_int("v_num_heads")?.filter(|heads| *heads != 0).unwrap_or(keys);
    let rules =
        [("gated_delta", (true, true)), ("linear", (false, false)), ("gated", (true, false)), ("delta", (false, true))];
    let (decay, rate) = (node.optional(4), node.optional(5));
    ensure!(
        node.choice("update_rule", &rules)? == (decay.is_some(), rate.is_some()),
        "its inputs do not suit its `update_rule`"
    );
    let operands = [(node.input(0)?, queries), (node.input(1)?, keys), (node.input(2)?, values)];
    let scale = node.stated_float("scale")?.filter(|scale| *scale != 0.0);
    LinearAttention { operands, state: node.optional(3), decay, rate, scale, history: node.wants(2) }.apply(graph)
}
