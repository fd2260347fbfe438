//! The operators of the `com.microsoft` domain whose weights have a few bits, and a scale for each block.

use coco::{Error, Index, Op, Result, Type};
use ops::qdq::packed::{self, Codes};
use ops::qdq::packed_products::{Matrix, multiply_by_table};
use ops::qdq::{self, QParams};
use ops::{Granularity, Graph, Tensor, elementwise, ensure, extents, shape, slicing};

use crate::node::{Node, One, Row};
use crate::operators::standard::quantised::{in_tensor, operand_at};

pub const ROWS: &[Row] =
    &[One("MatMulNBits", mat_mul), One("GatherBlockQuantized", gather), One("MatMulBnb4", mat_mul_by_table)];

/// The `accuracy_level` that lets the activations be rounded to 8 bits.
const EIGHT_BITS: i64 = 4;

/// The positive numbers of bitsandbytes' 4-bit float. The high bit of a code is the sign.
const FLOATS: [f32; 8] = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25];

/// Its quantiles of the normal distribution.
const QUANTILES: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

fn size(node: &Node, name: &str) -> Result<i64> {
    let size = node.required_int(name)?;
    ensure!((1..1 << 31).contains(&size), "`{name}` is {size}");
    Ok(size)
}

pub fn bits(node: &Node, name: &str, default: i64) -> Result<i64> {
    match node.int(name, default)? {
        bits @ (2 | 4 | 8) => Ok(bits),
        bits => Err(Error::unsupported(format!("weights of {bits} bits are not supported"))),
    }
}

/// The first `count` codes along the last axis.
pub fn unpack(graph: &mut Graph, bytes: Tensor, bits: i64, count: &Index) -> Result<Tensor> {
    Codes { axis: bytes.axis(-1)?, bytes, bits, is_signed: false }.unpack(graph, count, Type::U8)
}

/// The zero point of unsigned codes that state none.
pub fn middle(graph: &mut Graph, bits: i64) -> Result<Tensor> {
    graph.scalar(Type::U8, f64::from(1 << (bits - 1)))
}

fn mat_mul(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let ([columns, depth, block], bits) =
        ([size(node, "N")?, size(node, "K")?, size(node, "block_size")?], bits(node, "bits", 4)?);
    ensure!((16..=1 << 16).contains(&block) && block.count_ones() == 1, "`block_size` is {block}");
    if node.optional(4).is_some() || node.flag("weight_prepacked")? {
        return Err(Error::unsupported("weights that are reordered or packed for a GPU are not supported"));
    }
    let blocks = (depth + block - 1) / block;
    let mut product = || {
        let mut rows = |x: &Tensor, length: i64| shape::reshape(graph, x, &extents(&[columns, length]));
        let (bytes, scale) = (rows(node.input(1)?, blocks * block * bits / 8)?, rows(node.input(2)?, blocks)?);
        let zero = match node.optional(3) {
            Some(zero) if zero.ty.is_float() => rows(zero, blocks)?,
            Some(zero) => {
                rows(zero, (blocks * bits + 7) / 8).and_then(|zero| unpack(graph, zero, bits, &blocks.into()))?
            }
            None => middle(graph, bits)?,
        };
        let params = QParams { scale, zero: Some(zero), granularity: Granularity::Blocks { axis: 1, size: block } };
        let matrix = Matrix::new(graph, Codes { bytes, bits, axis: 1, is_signed: false }, [columns, depth], &params)?;
        match node.int("accuracy_level", 0)? == EIGHT_BITS && node.rounds_activations {
            true => matrix.multiply_rounded(graph, node.input(0)?),
            false => matrix.multiply(graph, node.input(0)?),
        }
    };
    let y = in_tensor(node.proto.input.get(1), product())?;
    elementwise::fold(graph, Op::Add, &[&y].into_iter().chain(node.optional(5)).collect::<Vec<_>>())
}

fn gather(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (table, positions, ty) = (node.input(0)?, node.input(1)?, node.input(2)?.ty);
    let (axis, along) = (table.axis(node.int("gather_axis", 0)?)?, node.int("quantize_axis", 1)?);
    let size = node.int("block_size", 128)?;
    if packed::are_nibbles(graph, table) {
        let table =
            operand_at(graph, node, [0, 2, 3], Granularity::Blocks { axis: along, size })?.dequantise(graph, ty)?;
        return qdq::gather(graph, &table, axis, positions, true);
    }
    ensure!(
        axis == 0 && table.axis(along)? + 1 == table.rank() && table.rank() > 1,
        "its bytes are not rows of blocks"
    );
    let (bits, scales) = (bits(node, "bits", 4)?, node.input(2)?.expect_rank(table.rank(), "the scales")?);
    let mut pick = |x: &Tensor| {
        graph.require_equal(&x.shape[x.axis(0)?], &table.shape[0], "the scales or zero points do not fit the data")?;
        slicing::gather(graph, x, 0, positions, 0, true)
    };
    let (bytes, scale, zero) = (pick(table)?, pick(scales)?, node.optional(3).map(pick).transpose()?);
    let codes = unpack(graph, bytes, bits, &(&table.shape[table.rank() - 1] * (8 / bits)))?;
    let zero = match zero {
        Some(zero) => unpack(graph, zero, bits, &scales.shape[table.rank() - 1])?,
        None => middle(graph, bits)?,
    };
    let params = QParams { scale, zero: Some(zero), granularity: Granularity::Blocks { axis: -1, size } };
    in_tensor(node.proto.input.first(), params.dequantise(graph, &codes, ty))
}

fn mat_mul_by_table(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let shape = [size(node, "N")?, size(node, "K")?];
    if node.int("transB", 1)? == 0 || shape[1] % 2 == 1 {
        return Err(Error::unsupported("only transposed weights with an even `K` are supported"));
    }
    let values = match node.required_int("quant_type")? {
        0 => std::array::from_fn(|code| if code < 8 { FLOATS[code] } else { -FLOATS[code - 8] }),
        1 => QUANTILES,
        other => return Err(Error::invalid(format!("`quant_type` is {other}"))),
    };
    let scales = (node.input(2)?, size(node, "block_size")?);
    multiply_by_table(graph, node.input(0)?, (node.input(1)?, &values), shape, scales)
}
