//! Quantised and packed integers.

use coco::{Error, Result, Type};
use ops::block_formats::FORMATS;
use ops::convolution::{Convolution, Filter};
use ops::packing::Packing;
use ops::product::{self, Product};
use ops::quantised::{self, Sharing};
use ops::{Graph, Tensor, ensure, extents};

use super::Row::{self, Many, One};
use super::indexing::axis;
use super::window::convolution;
use crate::node::{Node, required};
use crate::tensor::element_type;

pub const ROWS: &[Row] = &[
    One("QuantizeLinear", quantize),
    One("DequantizeLinear", |g, n| {
        let ty = stated_type(n, "output_dtype", n.input(1)?.ty)?;
        sharing(n)?.dequantise(g, n.input(0)?, n.input(1)?, n.optional(2), ty)
    }),
    Many("DynamicQuantizeLinear", |g, n| quantised::dynamic(g, n.input(0)?).map(Vec::from)),
    One("MatMulInteger", |g, n| mat_mul(g, n, [0, 2, 1, 3])),
    One("QLinearMatMul", |g, n| {
        let sums = mat_mul(g, n, [0, 2, 3, 5])?;
        quantised::requantise(g, &sums, [(n.input(1)?, ROWS_OF), (n.input(4)?, COLUMNS_OF)], n.input(6)?, n.input(7)?)
    }),
    One("ConvInteger", |g, n| convolve(g, n, [0, 2, 1, 3], None)),
    One("QLinearConv", |g, n| {
        let (sums, channels) = (convolve(g, n, [0, 2, 3, 5], n.optional(8))?, Sharing::Axis(1));
        ensure!(n.input(1)?.elements().is(1), "the input has more than one scale");
        quantised::requantise(g, &sums, [(n.input(1)?, channels), (n.input(4)?, channels)], n.input(6)?, n.input(7)?)
    }),
    One("Pack", |g, n| {
        packing(n)?.pack(g, n.input(0)?, axis(n, "axis", -1)?, stated_type(n, "output_type", Type::U8)?)
    }),
    One("Unpack", |g, n| {
        ensure!(n.input(1)?.elements().is(1), "the count is not one number");
        let count = g.indices(n.input(1)?, "the count")?.remove(0);
        packing(n)?.unpack(g, n.input(0)?, axis(n, "axis", -1)?, &count)
    }),
    One("DequantizePacked", dequantize_packed),
];

const ROWS_OF: Sharing = Sharing::Axis(-2);
const COLUMNS_OF: Sharing = Sharing::Axis(-1);

/// The type that an attribute names, where 0 names none.
fn stated_type(node: &Node, name: &str, default: Type) -> Result<Type> {
    node.stated_int(name)?.filter(|code| *code != 0).map_or(Ok(default), element_type)
}

fn sharing(node: &Node) -> Result<Sharing> {
    let (axis, size) = (node.int("axis", 1)?, node.int("block_size", 0)?);
    Ok(if size == 0 { Sharing::Axis(axis) } else { Sharing::Blocks { axis, size } })
}

fn quantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (scale, zero) = (node.input(1)?, node.optional(2));
    let ty = stated_type(node, "output_dtype", zero.map_or(Type::U8, |zero| zero.ty))?;
    ensure!(zero.is_none_or(|zero| zero.ty == ty), "the zero point does not have the result's type");
    let precision = stated_type(node, "precision", if scale.ty.is_float() { scale.ty } else { Type::F64 })?;
    sharing(node)?.quantise(graph, node.input(0)?, (scale, zero), precision, ty)
}

/// The numbers are those of the inputs: each operand, and then its zero point.
fn mat_mul(graph: &mut Graph, node: &Node, [a, a_zero, b, b_zero]: [usize; 4]) -> Result<Tensor> {
    let a = ROWS_OF.centre(graph, node.input(a)?, node.optional(a_zero))?;
    let b = COLUMNS_OF.centre(graph, node.input(b)?, node.optional(b_zero))?;
    product::mat_mul(graph, &a, &b, Product::default())
}

fn convolve(
    graph: &mut Graph,
    node: &Node,
    [x, x_zero, w, w_zero]: [usize; 4],
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let x = Sharing::Axis(1).centre(graph, node.input(x)?, node.optional(x_zero))?;
    let weights = Sharing::Axis(0).centre(graph, node.input(w)?, node.optional(w_zero))?;
    let (conv, windows) = convolution(node, &x, &weights, Filter::OutputsFirst)?;
    Convolution { bias, ..conv }.plain(graph, &windows)
}

fn packing(node: &Node) -> Result<Packing> {
    match (node.stated_int("bits")?, node.stated_int("radix")?, node.stated_int("group_size")?) {
        (Some(bits), None, None) => Packing::bits(bits),
        (None, Some(radix), Some(group)) => Packing::new(radix, group),
        _ => Err(Error::invalid("it needs either `bits`, or `radix` and `group_size`")),
    }
}

fn dequantize_packed(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let name = required(node.text("format")?, "format")?;
    let found = FORMATS.iter().find(|(known, _)| name.strip_prefix("gguf:") == Some(known));
    let (_, format) = found.ok_or_else(|| Error::unsupported(format!("`format` = `{name}` is not supported")))?;
    let shape = extents(required(node.ints("shape")?, "shape")?);
    format.decode(graph, node.input(0)?, &shape, stated_type(node, "output_dtype", Type::F32)?)
}
