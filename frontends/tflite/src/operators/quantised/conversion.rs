//! Operators that move values between floats and grids, or from one grid to another.

use coco::{Error, Index, Result, Scalar, Type};
use ops::integer::convert;
use ops::padding::Border;
use ops::qdq::QParams;
use ops::qdq::packed::Codes;
use ops::qdq::packed_products::Matrix;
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

/// An operand's integers as the file packs them, if it is a dense constant matrix whose rows are whole bytes.
fn codes(graph: &mut Graph, node: &Node, n: usize) -> Result<Option<Codes>> {
    let (x, stated) = (node.input(n)?, node.operand(n)?);
    let (data, shape) = (node.subgraph.file.data(stated)?, numbers(stated.shape()));
    let is_dense = !data.is_empty() && stated.sparsity().traversal_order().is_empty() && !stated.is_variable();
    let (Some(bits @ 2..), &[rows, depth], true) = (stated.packed_bits().map(i64::from), &shape[..], is_dense) else {
        return Ok(None);
    };
    let bytes = (depth * bits % 8 == 0).then(|| graph.constant(Type::U8, &[rows, depth * bits / 8], data));
    Ok(bytes.transpose()?.map(|bytes| Codes { bytes, bits, axis: 1, is_signed: x.ty.is_signed() }))
}

/// Such an operand as the weights of a product, if its rows are whole blocks of whole bytes.
pub fn matrix(graph: &mut Graph, node: &Node, n: usize) -> Result<Option<Matrix>> {
    let Some(codes) = codes(graph, node, n)?.filter(|codes| codes.is_signed) else { return Ok(None) };
    let (mut own, shape) = (params(graph, node, n)?, numbers(node.operand(n)?.shape()));
    match own.granularity {
        Granularity::Blocks { size, .. } if shape[1] % size != 0 || size * codes.bits % 8 != 0 => return Ok(None),
        Granularity::Blocks { .. } => {}
        // Kernels for floats ignore the zero points of such weights.
        Granularity::Axis(_) => own.zero = node.operand(n)?.scales_along(0).map(|_| None)?,
    }
    Matrix::new(graph, codes, [shape[0], shape[1]], &own).map(Some)
}

/// Only the rows that are looked up become floats.
fn embedding(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (numbers, table) = (node.input(0)?, node.input(1)?);
    let rows = match codes(graph, node, 1)? {
        Some(codes) => {
            let bytes = lookup::rows(graph, &codes.bytes, numbers)?;
            Codes { bytes, ..codes }.unpack(graph, &table.shape[1], table.ty)?
        }
        None => lookup::rows(graph, table, numbers)?,
    };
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
