//! Batch, layer, instance and L2 normalisation. Their intermediate values have the type that arithmetic happens in.

use coco::index::map::identity;
use coco::{Expr, Index, Op, Result};

use crate::elementwise::{binary, cast, check_type, map, number};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};

/// `x * scale + offset`, where the two run along the axes from the second on.
fn per_channel(graph: &mut Graph, x: &Tensor, scale: &Tensor, offset: &Tensor) -> Result<Tensor> {
    let mut parameter = |tensor: &Tensor| {
        ensure!(tensor.rank() < x.rank(), "a parameter of shape {:?} does not fit {:?}", tensor.shape, x.shape);
        for (own, extent) in tensor.shape.iter().zip(&x.shape[1..]) {
            graph.require_equal(own, extent, "a parameter does not have one element for each channel")?;
        }
        Ok(graph.load(tensor, (1..=tensor.rank()).map(Index::axis).collect()).cast(x.ty.computed()))
    };
    let (scale, offset) = (parameter(scale)?, parameter(offset)?);
    graph.compute(&x.shape, (graph.read(x, identity(x.rank())) * scale + offset).cast(x.ty))
}

fn over_deviation(value: Expr, variance: Expr, epsilon: f32) -> Expr {
    value / Expr::apply(Op::Sqrt, [number(&variance, epsilon) + variance])
}

/// The parameters are the scale, the bias, the mean and the variance.
pub fn batch(graph: &mut Graph, x: &Tensor, parameters: [&Tensor; 4], epsilon: f32) -> Result<Tensor> {
    let ty = check_type(x.ty, Op::Sqrt)?.computed();
    let [scale, bias, mean, variance] = parameters.map(|parameter| cast(graph, parameter, ty));
    let scale =
        map(graph, Op::Sqrt, [&scale?, &variance?], |[scale, variance]| over_deviation(scale, variance, epsilon))?;
    let offset = map(graph, Op::Sqrt, [&bias?, &mean?, &scale], |[bias, mean, scale]| bias - mean * scale)?;
    per_channel(graph, x, &scale, &offset)
}

/// Gives the elements along the axes a mean of 0 and a variance of 1.
fn standardise(graph: &mut Graph, x: &Tensor, axes: &[usize], epsilon: f32) -> Result<Tensor> {
    let x = cast(graph, x, check_type(x.ty, Op::Sqrt)?.computed())?;
    let mean = reduce(graph, &x, Reduction::Mean, axes, true)?;
    let centred = binary(graph, Op::Sub, &x, &mean)?;
    let squares = binary(graph, Op::Mul, &centred, &centred)?;
    let variance = reduce(graph, &squares, Reduction::Mean, axes, true)?;
    let scale =
        map(graph, Op::Sqrt, [&variance], |[variance]| over_deviation(number(&variance, 1), variance, epsilon))?;
    binary(graph, Op::Mul, &centred, &scale)
}

pub fn instance(graph: &mut Graph, x: &Tensor, scale: &Tensor, bias: &Tensor, epsilon: f32) -> Result<Tensor> {
    let standard = standardise(graph, x, &(2..x.rank()).collect::<Vec<_>>(), epsilon)?;
    let result = per_channel(graph, &standard, scale, bias)?;
    cast(graph, &result, x.ty)
}

/// Normalises over the axes from `first` on.
pub fn layer(
    graph: &mut Graph,
    x: &Tensor,
    first: usize,
    scale: &Tensor,
    bias: Option<&Tensor>,
    epsilon: f32,
) -> Result<Tensor> {
    let standard = standardise(graph, x, &(first..x.rank()).collect::<Vec<_>>(), epsilon)?;
    let standard = cast(graph, &standard, x.ty)?;
    let scaled = binary(graph, Op::Mul, &standard, scale)?;
    bias.into_iter().try_fold(scaled, |scaled, bias| binary(graph, Op::Add, &scaled, bias))
}

/// Divides by the length along the axis, or by `least` if that is more.
pub fn l2(graph: &mut Graph, x: &Tensor, axis: usize, least: f32) -> Result<Tensor> {
    let length = reduce(graph, x, Reduction::L2, &[axis], true)?;
    map(graph, Op::Div, [x, &length], |[x, length]| x / Expr::apply(Op::Max, [number(&length, least), length]))
}

/// Local response normalisation: `x * (bias + alpha * sum) ^ -beta`, where the sum is of the squares from `before`
/// elements before to `after` elements after along the axis.
pub fn local_response(
    graph: &mut Graph,
    x: &Tensor,
    axis: usize,
    [before, after]: [i64; 2],
    [bias, alpha, beta]: [f32; 3],
) -> Result<Tensor> {
    let sound = |reach: i64| (0..=i32::MAX.into()).contains(&reach);
    ensure!(sound(before) && sound(after), "a window from {before} before to {after} after is out of range");
    let (ty, mut at) = (check_type(x.ty, Op::Pow)?, identity(x.rank()));
    let own = graph.read(x, at.clone());
    at[axis] = Index::axis(axis) + Index::axis(x.rank()) - before;
    let near = x.load_or(at, coco::Scalar::zero(ty), [axis]).cast(ty.computed());
    graph.reduce(&x.shape, vec![(before + after + 1).into()], Op::Add, near.clone() * near, |sum| {
        let base = number(&own, bias) + number(&own, alpha) * sum;
        (Expr::apply(Op::Pow, [base, number(&own, -beta)]) * own).cast(ty)
    })
}
