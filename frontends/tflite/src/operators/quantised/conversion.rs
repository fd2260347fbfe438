//! Operators that move values between floats and grids, or from one grid to another.

use coco::{Error, Index, Result, Scalar, Type};
use ops::integer::convert;
use ops::padding::Border;
use ops::qdq::QParams;
use ops::{Granularity, Graph, Tensor, broadcast, elementwise, ensure, shape, slicing};

use crate::file::numbers;
use crate::file::schema::Blocks;
use crate::node::{Many, Node, One, Row};
use crate::operators::fused_activation::refuse_activation;
use crate::operators::hybrid_weights::signed;
use crate::operators::{detection, lookup, movement};

pub const ROWS: &[Row] = &[
    One("QUANTIZE", quantize),
    One("DEQUANTIZE", |g, n| real(g, n, 0).and_then(|x| elementwise::cast(g, &x, n.result_type))),
    One("EMBEDDING_LOOKUP", embedding),
    One("CONCATENATION", concatenation),
    One("PAD", pad),
    One("PADV2", pad),
    One("SPACE_TO_BATCH_ND", |g, n| zero(g, n).and_then(|zero| movement::space_to_batch(g, n, Some(&zero)))),
    Many("TFLite_Detection_PostProcess", |g, n| {
        let mut floats = n.clone();
        floats.inputs = (0..n.inputs.len()).map(|number| real(g, n, number).map(Some)).collect::<Result<_>>()?;
        detection::post_process(g, &floats)
    }),
];

pub fn quantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, stated) = (node.input(0)?, node.result(0)?.required_quantisation()?);
    if x.ty.is_float() && stated.scales.len() > 1 {
        return convert::quantise_along(graph, x, &stated, node.result_type);
    }
    if x.ty.is_float() {
        return convert::quantise(graph, x, node.grid()?);
    }
    convert::rescale(graph, node.quantised(0)?, node.grid()?)
}

/// An operand's scales and zero points, as tensors.
fn params(graph: &mut Graph, node: &Node, n: usize) -> Result<QParams> {
    let (x, stated) = (node.input(n)?, node.operand(n)?);
    if !stated.is_blocked() {
        let own = stated.required_quantisation()?;
        let shape = [own.scales.len() as i64];
        let zeros = own.zero_points.iter().map(|&zero| Scalar::from_int(x.ty, zero.into()));
        let shifted = own.zero_points.iter().any(|&zero| zero != 0);
        return Ok(QParams {
            scale: graph.list(Type::F32, &shape, own.scales.iter().map(|&scale| scale.into()))?,
            zero: shifted.then(|| graph.list(x.ty, &shape, zeros)).transpose()?,
            granularity: Granularity::Axis(own.axis as i64),
        });
    }
    block_params(graph, node, x, stated.quantization().blocks())
        .map_err(|error| stated.named(error.within("its scales by blocks")))
}

/// Each row along the last axis gets scales of its own, though a block may span several.
fn block_params(graph: &mut Graph, node: &Node, x: &Tensor, blocks: Blocks) -> Result<QParams> {
    let (last, mut block) = (x.axis(-1)?, numbers(blocks.shape()));
    // Writers of the form without a shape leave the number of the zero points at 0 for none.
    let shifted = blocks.zero_points() >= i32::from(block.is_empty());
    if block.is_empty() {
        block = [vec![1; last], vec![blocks.size().into()]].concat();
    }
    ensure!(block.len() == x.rank() && block.iter().all(|size| *size > 0), "a block has shape {block:?}");
    let grid: Vec<Index> = x.shape.iter().zip(&block).map(|(extent, &size)| extent.div_ceil(size)).collect();
    let mut read = |number: i32| {
        let values = node.subgraph.constant(graph, node.subgraph.tensor(number)?)?;
        let mut values = match graph.equal(&values.elements(), &Index::product(&grid)) {
            true => shape::reshape(graph, &values, &grid)?,
            false => broadcast::to(graph, &values, &grid)?,
        };
        for axis in (0..last).filter(|&axis| block[axis] > 1) {
            values = slicing::repeat_each(graph, &values, axis, block[axis], &x.shape[axis])?;
        }
        Ok::<_, Error>(values)
    };
    let (scales, zeros) = (read(blocks.scales())?, shifted.then(|| read(blocks.zero_points())).transpose()?);
    let zeros = zeros.map(|zeros| elementwise::cast(graph, &zeros, x.ty)).transpose()?;
    Ok(QParams { scale: scales, zero: zeros, granularity: Granularity::Blocks { axis: -1, size: block[last] } })
}

/// The real values of an input, which may be floats already.
pub fn real(graph: &mut Graph, node: &Node, n: usize) -> Result<Tensor> {
    match node.input(n)? {
        x if x.ty.is_float() => Ok(x.clone()),
        x => params(graph, node, n)?.dequantise(graph, x, Type::F32),
    }
}

/// Only the rows that are looked up become floats.
fn embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (numbers, rows) = (node.input(0)?, lookup::rows(graph, node.input(1)?, node.input(0)?)?);
    if !node.result_type.is_float() {
        return Ok(rows);
    }
    let mut own = params(graph, node, 1)?;
    if !own.scale.elements().is(1) && matches!(own.granularity, Granularity::Axis(0) | Granularity::Blocks { .. }) {
        own.scale = lookup::rows(graph, &own.scale, numbers)?;
        own.zero = own.zero.map(|zeros| lookup::rows(graph, &zeros, numbers)).transpose()?;
    }
    let rows = if own.zero.is_none() && !node.operand(1)?.is_blocked() { signed(graph, &rows)? } else { rows };
    let real = own.dequantise(graph, &rows, Type::F32)?;
    elementwise::cast(graph, &real, node.result_type)
}

/// Operands of 8 bits move to the result's grid.
fn concatenation(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (mut moved, stated) = (node.clone(), node.result(0)?);
    for (n, input) in moved.inputs.iter_mut().enumerate() {
        let own = node.operand(n)?;
        if node.result_type.bits() > 8
            || !stated.is_quantised()
            || !own.is_quantised()
            || own.quantisation()? == stated.quantisation()?
        {
            continue;
        }
        *input = Some(convert::regrid(graph, node.quantised(n)?, node.grid()?)?);
    }
    refuse_activation(node.options.concatenation().activation())?;
    slicing::concat(graph, &moved.all()?, node.options.concatenation().axis().into())
}

/// What stands for zero in the result.
fn zero(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let stated = node.result(0)?.quantisation()?;
    graph.scalar(node.input(0)?.ty, stated.map_or(0.0, |own| own.zero_points[0] as f64))
}

fn pad(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let zero = zero(graph, node)?;
    movement::pad(graph, node, Border::Constant(node.optional(2).or(Some(&zero))))
}
