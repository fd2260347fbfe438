//! Quantised and packed integers.

use coco::{Error, Result, Type};
use ops::gguf::FORMATS;
use ops::matmul::{self, Product};
use ops::packing::Packing;
use ops::qdq::{self, Factors, QParams, QTensor, packed};
use ops::{Granularity, Graph, Tensor, dynamic_range, ensure, extents};

use super::window::conv;
use crate::file::constants::{element_type, nibble_type};
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("QuantizeLinear", quantize),
    One("DequantizeLinear", dequantize),
    Many("DynamicQuantizeLinear", |g, n| dynamic_range::quantise(g, n.input(0)?).map(Vec::from)),
    One("MatMulInteger", |g, n| mat_mul(g, n, [0, 2, 1, 3])),
    One("QLinearMatMul", |g, n| {
        let (sums, a, b) = (mat_mul(g, n, [0, 2, 3, 5])?, operand(g, n, 0, ROWS_OF)?, operand(g, n, 3, COLUMNS_OF)?);
        let scales = [(&a.params.scale, ROWS_OF), (&b.params.scale, COLUMNS_OF)];
        let y = qdq::scale_sums(g, &sums, scales, Factors::plain(Type::F32))?;
        result(g, n, &y, 6, n.input(7)?.ty)
    }),
    One("ConvInteger", |g, n| {
        let (x, weights) = (centre(g, n, [0, 2], Granularity::Axis(1))?, centre(g, n, [1, 3], Granularity::Axis(0))?);
        conv(g, &n.with([Some(x), Some(weights)]))
    }),
    One("QLinearConv", convolve),
    One("Pack", |g, n| packing(n)?.pack(g, n.input(0)?, n.axis("axis", -1)?, stated_type(n, "output_type", Type::U8)?)),
    One("Unpack", |g, n| {
        let count = g.index(n.input(1)?, "the count")?;
        packing(n)?.unpack(g, n.input(0)?, n.axis("axis", -1)?, &count)
    }),
    One("DequantizePacked", dequantize_packed),
];

pub const ROWS_OF: Granularity = Granularity::Axis(-2);
pub const COLUMNS_OF: Granularity = Granularity::Axis(-1);

/// The type that an attribute names, where 0 names none.
fn stated_type(node: &Node, name: &str, default: Type) -> Result<Type> {
    node.stated_int(name)?.filter(|code| *code != 0).map_or(Ok(default), element_type)
}

fn granularity(node: &Node) -> Result<Granularity> {
    let (axis, size) = (node.int("axis", 1)?, node.int("block_size", 0)?);
    Ok(if size == 0 { Granularity::Axis(axis) } else { Granularity::Blocks { axis, size } })
}

/// Puts the name of a quantised tensor before an error in its scales or zero points.
pub fn in_tensor<T>(name: Option<&String>, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.within(format!("tensor `{}`", name.map_or("", String::as_str))))
}

/// Input `n`, whose scale and zero point are the next two.
pub fn operand(graph: &mut Graph, node: &Node, n: usize, granularity: Granularity) -> Result<QTensor> {
    operand_at(graph, node, [n, n + 1, n + 2], granularity)
}

pub fn operand_at(graph: &mut Graph, node: &Node, inputs: [usize; 3], granularity: Granularity) -> Result<QTensor> {
    let [x, scale, zero] = inputs;
    let params = QParams { scale: node.input(scale)?.clone(), zero: node.optional(zero).cloned(), granularity };
    in_tensor(node.proto.input.get(x), QTensor::new(graph, node.input(x)?.clone(), params))
}

pub fn expect_single(single: bool) -> Result<()> {
    ensure!(single, "it has more than one scale or zero point");
    Ok(())
}

/// Quantises the node's result, whose scale is input `n` and whose zero point is the next.
pub fn result(graph: &mut Graph, node: &Node, y: &Tensor, n: usize, ty: Type) -> Result<Tensor> {
    let (scale, zero) = (node.input(n)?.clone(), node.optional(n + 1).cloned());
    let single = [&scale].into_iter().chain(&zero).all(|each| each.elements().is(1));
    let params = QParams { scale, zero, granularity: Granularity::Axis(0) };
    let result = expect_single(single).and_then(|()| qdq::quantise(graph, y, &params, Type::F32, ty));
    in_tensor(node.proto.output.first(), result)
}

pub fn quantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, scale, zero) = (node.input(0)?, node.input(1)?.clone(), node.optional(2).cloned());
    let narrow = nibble_type(node.int("output_dtype", 0)?);
    let narrow = narrow.or(zero.as_ref().filter(|zero| packed::are_nibbles(graph, zero)).map(|zero| zero.ty));
    let ty =
        narrow.map_or_else(|| stated_type(node, "output_dtype", zero.as_ref().map_or(Type::U8, |zero| zero.ty)), Ok)?;
    ensure!(zero.as_ref().is_none_or(|zero| zero.ty == ty), "the zero point does not have the result's type");
    let precision = stated_type(node, "precision", if scale.ty.is_float() { scale.ty } else { Type::F64 })?;
    let params = QParams { scale, zero, granularity: granularity(node)? };
    let y = in_tensor(node.proto.output.first(), qdq::quantise(graph, x, &params, precision, ty))?;
    if narrow.is_some() { packed::to_nibbles(graph, &y) } else { Ok(y) }
}

pub fn dequantize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let ty = stated_type(node, "output_dtype", node.input(1)?.ty)?;
    operand(graph, node, 0, granularity(node)?)?.dequantise(graph, ty)
}

/// The numbers are those of the inputs: an operand and its zero point.
pub fn centre(graph: &mut Graph, node: &Node, [x, zero]: [usize; 2], granularity: Granularity) -> Result<Tensor> {
    in_tensor(node.proto.input.get(x), granularity.centre(graph, node.input(x)?, node.optional(zero)))
}

fn mat_mul(graph: &mut Graph, node: &Node, [a, a_zero, b, b_zero]: [usize; 4]) -> Result<Tensor> {
    let (a, b) = (centre(graph, node, [a, a_zero], ROWS_OF)?, centre(graph, node, [b, b_zero], COLUMNS_OF)?);
    matmul::mat_mul(graph, &a, &b, Product::default())
}

pub fn convolve(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let channels = Granularity::Axis(1);
    let (x, weights) = (operand(graph, node, 0, channels)?, operand(graph, node, 3, Granularity::Axis(0))?);
    in_tensor(node.proto.input.first(), expect_single(x.params.scale.elements().is(1)))?;
    let inputs = [Some(x.centre(graph)?), Some(weights.centre(graph)?), node.optional(8).cloned()];
    let sums = conv(graph, &node.with(inputs))?;
    let scales = [(&x.params.scale, channels), (&weights.params.scale, channels)];
    let y = qdq::scale_sums(graph, &sums, scales, Factors::plain(Type::F32))?;
    result(graph, node, &y, 6, node.input(7)?.ty)
}

fn packing(node: &Node) -> Result<Packing> {
    match (node.stated_int("bits")?, node.stated_int("radix")?, node.stated_int("group_size")?) {
        (Some(bits), None, None) => Packing::bits(bits),
        (None, Some(radix), Some(group)) => Packing::new(radix, group),
        _ => Err(Error::invalid("it needs either `bits`, or `radix` and `group_size`")),
    }
}

fn dequantize_packed(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let name = node.required_text("format")?;
    let found = FORMATS.iter().find(|(known, _)| name.strip_prefix("gguf:") == Some(known));
    let (_, format) = found.ok_or_else(|| Error::unsupported(format!("`format` = `{name}` is not supported")))?;
    let shape = extents(node.required_ints("shape")?);
    format.decode(graph, node.input(0)?, &shape, stated_type(node, "output_dtype", Type::F32)?)
}
