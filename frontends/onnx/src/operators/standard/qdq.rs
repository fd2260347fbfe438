//! QDQ models: a float operator whose operands come from `DequantizeLinear` works on their integers instead.

use coco::{Index, Op, Result};
use ops::convolution::Filter;
use ops::matmul::{self, Product};
use ops::pooling::Pooling;
use ops::qdq::{self, Factors, QParams, QTensor, ScaleAxis, packed};
use ops::reduction::{self, Reduction};
use ops::window::Channels;
use ops::{Granularity, Graph, Numerics, Tensor, broadcast, elementwise, is_listed, shape};

use super::reduction::{gemm_product, keeps, reduced_axes, softmax_axes};
use super::window;
use crate::node::{Node, Row};

/// The operators that only move or choose among the elements of their first input.
const DATA_MOVEMENT: &str = "\
    DepthToSpace Expand Flatten Gather GatherElements GatherND GlobalMaxPool MaxPool ReduceMax ReduceMin Reshape \
    Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze";

/// The operators that are functions of one element.
const FUNCTIONS: &str = "\
    Abs Celu Cos Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg QuickGelu Reciprocal Selu Sigmoid \
    Sin Softplus Softsign Sqrt Swish Tanh";

/// Translates a node by its row, or on the integers where its operands are made from those.
pub fn translate(graph: &mut Graph, row: &Row, node: &Node) -> Result<Vec<Tensor>> {
    if !node.inputs.iter().flatten().any(|x| qdq::is_from_integers(graph, x)) {
        let results = row.translate(graph, node)?;
        if let Some(x) = node.optional(0).filter(|_| is_listed(DATA_MOVEMENT, row.name())) {
            results.iter().filter(|y| y.ty == x.ty).for_each(|y| graph.share_quantisation(x, y));
        }
        return Ok(results);
    }
    if let Some(results) = on_integers(graph, row, node)? {
        return Ok(results);
    }
    let results = row.translate(graph, node)?;
    if let Some(result) = results.first().filter(|result| result.ty.is_float()) {
        remember(graph, row, node, result)?;
    }
    Ok(results)
}

/// The results, if integer work takes the place of the float operator.
fn on_integers(graph: &mut Graph, row: &Row, node: &Node) -> Result<Option<Vec<Tensor>>> {
    let Some(x) = node.optional(0) else { return Ok(None) };
    let may_be_empty = |graph: &Graph, axis: usize| !graph.at_most(&Index::ONE, &x.shape[axis]);
    let result = match row.name() {
        // The extreme of no elements is infinite, and no integer stands for that.
        "ReduceMax" | "ReduceMin" if reduced_axes(graph, node)?.into_iter().any(|axis| may_be_empty(graph, axis)) => {
            None
        }
        "GlobalMaxPool" if (2..x.rank()).any(|axis| may_be_empty(graph, axis)) => None,
        "Conv" => convolve(graph, row, node, Filter::OutputsFirst)?,
        "ConvTranspose" => convolve(graph, row, node, Filter::InputsFirst)?,
        "MatMul" => multiply(graph, x, node.input(1)?, Product::default())?,
        "Gemm" => multiply(graph, x, node.input(1)?.expect_rank(2, "B")?, gemm_product(node)?)?,
        "AveragePool" => qdq::average(graph, x, |graph, x| {
            let windows = &window::pool_windows(node)?;
            Pooling { channels: Channels::First, windows, kind: window::average(node)? }.totals(graph, x)
        })?,
        "GlobalAveragePool" => mean(graph, x, &(2..x.rank()).collect::<Vec<_>>(), true)?,
        "ReduceMean" => mean(graph, x, &reduced_axes(graph, node)?, keeps(node)?)?,
        "Gather" => Some(qdq::gather(graph, x, x.axis(node.int("axis", 0)?)?, node.input(1)?, true)?),
        "Softmax" if graph.numerics == Numerics::Exact => qdq::softmax(graph, x, &softmax_axes(node)?)?,
        "Transpose" => transpose(graph, row, node)?,
        "Concat" => concat(graph, row, node)?,
        _ => return qdq::uniform(graph, x).map_or(Ok(None), |stored| move_integers(graph, row, node, stored)),
    };
    Ok(result.map(|result| vec![result]))
}

/// Records how the float operator's result is made from integers.
fn remember(graph: &mut Graph, row: &Row, node: &Node, result: &Tensor) -> Result<()> {
    let Some(x) = node.optional(0) else { return Ok(()) };
    match row.name() {
        "Add" => qdq::combined(graph, result, Op::Add, [x, node.input(1)?])?,
        "Sub" => qdq::combined(graph, result, Op::Sub, [x, node.input(1)?])?,
        "Mul" => qdq::combined(graph, result, Op::Mul, [x, node.input(1)?])?,
        "Relu" => qdq::clamped(graph, result, x, (0.0, f64::INFINITY))?,
        "Clip" => clip_bounds(graph, node).map_or(Ok(()), |bounds| qdq::clamped(graph, result, x, bounds))?,
        "Concat" => qdq::joined(graph, result, node.all()?.into_iter().cloned().collect(), node.int("axis", 0)?),
        // A table gives the same bits on every target, and arithmetic is faster.
        name if is_listed(FUNCTIONS, name) && graph.numerics == Numerics::Exact => {
            qdq::tabulate(graph, result, x, |graph, x| Ok(row.translate(graph, &node.with([Some(x)]))?.remove(0)))?;
        }
        _ if qdq::integers_of(graph, x).is_some() => qdq::approximate(graph, result),
        _ => {}
    }
    Ok(())
}

fn clip_bounds(graph: &Graph, node: &Node) -> Option<(f64, f64)> {
    let bound = |n: usize, name: &str, none: f32| match node.optional(n) {
        Some(bound) => Some(graph.numbers(bound, name).ok()?.first()?.to_f64()),
        None => node.float(name, none).ok().map(f64::from),
    };
    Some((bound(1, "min", f32::NEG_INFINITY)?, bound(2, "max", f32::INFINITY)?))
}

fn convolve(graph: &mut Graph, row: &Row, node: &Node, filter: Filter) -> Result<Option<Tensor>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let scale_axis = match filter {
        Filter::InputsFirst => ScaleAxis { own: 1, becomes: 1, repeats: node.int("group", 1)? },
        _ => ScaleAxis { own: 0, becomes: 1, repeats: 1 },
    };
    let factors = Factors { addend: node.optional(2), channel: 1, ..Factors::plain(x.ty) };
    qdq::contract(graph, [(x, None), (weights, Some(scale_axis))], factors, |graph, x, weights, bias| {
        Ok(row.translate(graph, &node.with([Some(x), Some(weights), bias].map(|each| each.cloned())))?.remove(0))
    })
}

fn multiply(graph: &mut Graph, a: &Tensor, b: &Tensor, product: Product) -> Result<Option<Tensor>> {
    let Product { transposed, alpha, beta, addend } = product;
    let scale_axis = |x: &Tensor, last: bool, becomes: i64| {
        let own = || x.rank() - if last { 1 } else { 2 };
        (a.rank() > 1 && b.rank() > 1).then(|| ScaleAxis { own: own(), becomes, repeats: 1 })
    };
    let operands = [(a, scale_axis(a, transposed[0], -2)), (b, scale_axis(b, !transposed[1], -1))];
    let factors = Factors { alpha, beta, addend, ..Factors::plain(a.ty) };
    let whole = qdq::contract(graph, operands, factors, |graph, a, b, addend| {
        matmul::mat_mul(graph, a, b, Product { transposed, addend, ..Product::default() })
    })?;
    if whole.is_some() || !qdq::integers_of(graph, b).is_some_and(|b| packed::are_nibbles(graph, &b.integers)) {
        return Ok(whole);
    }
    let a = if transposed[0] { shape::transpose(graph, a, &[1, 0])? } else { a.clone() };
    let Some(y) = qdq::packed_products::multiply(graph, &a, b, transposed[1].into())? else { return Ok(None) };
    let addend = addend.filter(|_| beta != 0.0).map(|addend| broadcast::to(graph, addend, &y.shape)).transpose()?;
    let mut times = |x: Tensor, by: f32| if by == 1.0 { Ok(x) } else { elementwise::affine(graph, &x, by, 0.0) };
    let terms = [Some(times(y, alpha)?), addend.map(|addend| times(addend, beta)).transpose()?];
    elementwise::fold(graph, Op::Add, &terms.iter().flatten().collect::<Vec<_>>()).map(Some)
}

fn mean(graph: &mut Graph, x: &Tensor, axes: &[usize], keep: bool) -> Result<Option<Tensor>> {
    qdq::average(graph, x, |graph, x| {
        let count =
            Index::product((0..x.rank()).filter(|axis| axes.contains(axis)).map(|axis| &x.shape[axis])).greater(1);
        Ok((reduction::reduce(graph, x, Reduction::Fold(Op::Add), axes, keep)?, count))
    })
}

/// The parameters may differ along an axis, as those of weights do.
fn transpose(graph: &mut Graph, row: &Row, node: &Node) -> Result<Option<Tensor>> {
    let x = node.input(0)?;
    let Some(QTensor { integers, params }) = qdq::integers_of(graph, x) else { return Ok(None) };
    let Some(axis) = params.axis(x) else { return Ok(None) };
    let integers = row.translate(graph, &node.with([Some(integers)]))?.remove(0);
    let order = node.ints("perm")?.map_or_else(|| Ok((0..x.rank()).rev().collect()), |order| x.axes(order))?;
    let granularity = Granularity::Axis(order.iter().position(|&from| Some(from) == axis).unwrap_or(0) as i64);
    QTensor { integers, params: QParams { granularity, ..params } }.dequantise(graph, x.ty).map(Some)
}

/// Joins the integers, if all parts have the same parameters.
fn concat(graph: &mut Graph, row: &Row, node: &Node) -> Result<Option<Tensor>> {
    let parts: Option<Vec<QTensor>> = node.all()?.into_iter().map(|part| qdq::uniform(graph, part)).collect();
    let kind = |part: &QTensor| (part.integers.ty, part.params.uniform(graph));
    let Some(parts) = parts.filter(|parts| parts.iter().all(|part| kind(part) == kind(&parts[0]))) else {
        return Ok(None);
    };
    let integers = row.translate(graph, &node.with(parts.iter().map(|part| Some(part.integers.clone()))))?.remove(0);
    QTensor { integers, ..parts[0].clone() }.dequantise(graph, node.input(0)?.ty).map(Some)
}

/// Runs an operator that leaves the parameters as they are on the integers themselves.
fn move_integers(graph: &mut Graph, row: &Row, node: &Node, stored: QTensor) -> Result<Option<Vec<Tensor>>> {
    let (ty, QTensor { integers, params }) = (node.input(0)?.ty, stored);
    let zero =
        |graph: &mut Graph| graph.scalar(integers.ty, params.uniform(graph).map_or(0.0, |(_, zero)| zero as f64));
    let mut moved = node.with([Some(integers.clone())].into_iter().chain(node.inputs[1..].iter().cloned()));
    let mut results = match row.name() {
        "Relu" => {
            let zero = zero(graph)?;
            vec![elementwise::binary(graph, Op::Max, &integers, &zero)?]
        }
        "Pad" if node.float("value", 0.0)? == 0.0 && qdq::nonzero_point(graph, node.optional(2)).is_none() => {
            moved.inputs.resize(moved.inputs.len().max(3), None);
            moved.inputs[2] = Some(zero(graph)?);
            row.translate(graph, &moved)?
        }
        "Resize" | "Upsample" if picks_nearest(node)? => row.translate(graph, &moved)?,
        name if is_listed(DATA_MOVEMENT, name) => row.translate(graph, &moved)?,
        _ => return Ok(None),
    };
    // A pooling's second result holds positions.
    let values = if row.name() == "MaxPool" { 1 } else { results.len() };
    for result in &mut results[..values] {
        *result = QTensor { integers: result.clone(), params: params.clone() }.dequantise(graph, ty)?;
    }
    Ok(Some(results))
}

fn picks_nearest(node: &Node) -> Result<bool> {
    let crops = node.text("coordinate_transformation_mode")?.is_some_and(|mode| mode == "tf_crop_and_resize");
    Ok(node.text("mode")?.is_none_or(|mode| mode == "nearest") && !crops)
}
