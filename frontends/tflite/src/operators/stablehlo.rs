//! The StableHLO operators that LiteRT has kernels for, and the builtins that came with them.

use coco::{Error, Op, Result};
use flatbuffers::Vector;
use ops::dynamic_slice::{self, DimensionNumbers};
use ops::elementwise::{self, logical_on_bool};
use ops::scatter::{Combine, Scatter};
use ops::{Graph, Tensor, dilation, ensure};

use crate::file::subgraph::Subgraph;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("STABLEHLO_ADD", |g, n| binary(g, n, Op::Add)),
    One("STABLEHLO_MULTIPLY", |g, n| binary(g, n, Op::Mul)),
    One("STABLEHLO_MAXIMUM", |g, n| binary(g, n, Op::Max)),
    One("STABLEHLO_MINIMUM", |g, n| binary(g, n, Op::Min)),
    One("STABLEHLO_AND", |g, n| binary(g, n, Op::And)),
    One("STABLEHLO_SHIFT_LEFT", |g, n| binary(g, n, Op::Shl)),
    One("STABLEHLO_GATHER", gather),
    One("STABLEHLO_SCATTER", scatter),
    One("STABLEHLO_PAD", pad),
    One("STABLEHLO_REDUCE_WINDOW", reduce_padded_window),
    One("REDUCE_WINDOW", reduce_window),
    One("DILATE", |g, n| {
        dilation::dilate_and_pad(g, n.input(0)?, &g.integers(n.input(1)?, "the dilations")?, &[], n.input(2)?)
    }),
    One("DYNAMIC_UPDATE_SLICE", |g, n| dynamic_slice::update(g, n.input(0)?, n.input(1)?, n.input(2)?)),
];

fn list(values: Vector<i64>) -> Vec<i64> {
    values.iter().collect()
}

fn binary(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    elementwise::binary(graph, logical_on_bool(op, node.input(0)?.ty), node.input(0)?, node.input(1)?)
}

/// What a subgraph that combines two elements does. As in LiteRT, it has one operator at most.
fn combination(node: &Node, subgraph: i32) -> Result<Option<Op>> {
    let Subgraph { file, table, .. } = Subgraph::new(node.subgraph.file, subgraph.into())?;
    let names = table.operators().iter().map(|operator| Ok(file.operator_name(operator)?.0));
    let names = names.collect::<Result<Vec<_>>>()?.join(", ");
    let op = match names.strip_prefix("STABLEHLO_").unwrap_or(&names) {
        "" => return Ok(None),
        "ADD" => Op::Add,
        "MULTIPLY" | "MUL" => Op::Mul,
        "MAXIMUM" => Op::Max,
        "MINIMUM" => Op::Min,
        "AND" | "LOGICAL_AND" => Op::And,
        "OR" | "LOGICAL_OR" => Op::Or,
        _ => return Err(Error::unsupported(format!("it cannot combine elements with {names}"))),
    };
    Ok(Some(logical_on_bool(op, node.input(0)?.ty)))
}

fn gather(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.hlo_gather();
    let [offset_dims, collapsed_dims, start_index_map] =
        [options.offset_dims(), options.collapsed_dims(), options.start_index_map()].map(list);
    let dims =
        DimensionNumbers { offset_dims, collapsed_dims, start_index_map, index_vector_dim: options.index_vector_dim() };
    dims.gather(graph, node.input(0)?, node.input(1)?, &list(options.sizes()))
}

fn scatter(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.hlo_scatter();
    let [offset_dims, collapsed_dims, start_index_map] =
        [options.update_window_dims(), options.inserted_window_dims(), options.operand_dims()].map(list);
    let dims =
        DimensionNumbers { offset_dims, collapsed_dims, start_index_map, index_vector_dim: options.index_vector_dim() };
    let combine = combination(node, options.body())?.map_or(Combine::Replace, Combine::With);
    dims.scatter(graph, Scatter::new(node.input(0)?, node.input(2)?, combine), node.input(1)?)
}

fn pad(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.hlo_pad();
    let steps: Vec<i64> = options.interior().iter().map(|gap| gap.saturating_add(1)).collect();
    let pads: Vec<_> = options.low().iter().zip(options.high()).collect();
    dilation::dilate_and_pad(graph, node.input(0)?, &steps, &pads, node.input(1)?)
}

fn reduce_padded_window(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, x, start) = (node.options.hlo_reduce_window(), node.input(0)?, node.input(1)?);
    let or_ones = |values: Vector<i64>| if values.is_empty() { vec![1; x.rank()] } else { list(values) };
    let pads: Vec<_> = list(options.padding()).as_chunks().0.iter().map(|&[low, high]| (low, high)).collect();
    let x = dilation::dilate_and_pad(graph, x, &or_ones(options.base_dilations()), &pads, start)?;
    let op = combination(node, options.body())?.ok_or_else(|| Error::invalid("its body has no operator"))?;
    let [sizes, strides, dilations] = [options.sizes(), options.strides(), options.dilations()].map(or_ones);
    dilation::reduce_windows(graph, &x, [&sizes, &strides, &dilations], op, start)
}

fn reduce_window(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, function) = (node.input(0)?, node.options.reduce_window().function());
    ensure!((1..=6).contains(&function), "there is no function {function}");
    let op = logical_on_bool([Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or][function as usize - 1], x.ty);
    let [sizes, strides, dilations] = [2, 3, 4].map(|n| graph.integers(node.input(n)?, "the window"));
    dilation::reduce_windows(graph, x, [&sizes?, &strides?, &dilations?], op, node.input(1)?)
}
