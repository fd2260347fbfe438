//! Normalisations. Their intermediate values have the type that arithmetic happens in.

use coco::index::map::identity;
use coco::{Expr, Index, Op, Result};

use crate::elementwise::{binary, cast, check_type, map, unary};
use crate::graph::expr::{apply, choose, equal, max, number};
use crate::graph::{Graph, Tensor};
use crate::pooling::norm;
use crate::reduction::{Reduction, reduce};
use crate::shape::reshape;

/// `x * scale + offset`, where the two run along the axes from the second on.
fn per_channel(graph: &mut Graph, x: &Tensor, scale: &Tensor, offset: Option<&Tensor>) -> Result<Tensor> {
    let mut parameter = |tensor: &Tensor| {
        ensure!(tensor.rank() < x.rank(), "a parameter of shape {:?} does not fit {:?}", tensor.shape, x.shape);
        let fault = "a parameter does not have one element for each channel";
        graph.require_extents(&tensor.shape, &x.shape[1..], fault)?;
        Ok(graph.load(tensor, (1..=tensor.rank()).map(Index::axis).collect()).cast(x.ty.computed()))
    };
    let (scale, offset) = (parameter(scale)?, offset.map(parameter).transpose()?);
    let value = offset.into_iter().fold(graph.read_each(x) * scale, |value, offset| value + offset);
    graph.compute(&x.shape, value.cast(x.ty))
}

fn over_deviation(value: Expr, variance: Expr, epsilon: f32) -> Expr {
    value / apply(Op::Sqrt, number(&variance, epsilon) + variance)
}

/// The parameters are the scale, the bias, the mean and the variance.
pub fn batch(graph: &mut Graph, x: &Tensor, parameters: [&Tensor; 4], epsilon: f32) -> Result<Tensor> {
    let ty = check_type(x.ty, Op::Sqrt)?.computed();
    let [scale, bias, mean, variance] = parameters.map(|parameter| cast(graph, parameter, ty));
    let scale =
        map(graph, Op::Sqrt, [&scale?, &variance?], |[scale, variance]| over_deviation(scale, variance, epsilon))?;
    let offset = map(graph, Op::Sqrt, [&bias?, &mean?, &scale], |[bias, mean, scale]| bias - mean * scale)?;
    per_channel(graph, x, &scale, Some(&offset))
}

/// The mean along the axes, the distances from it, and the mean of their squares.
pub fn moments(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<[Tensor; 3]> {
    let x = cast(graph, x, check_type(x.ty, Op::Sqrt)?.computed())?;
    let mean = reduce(graph, &x, Reduction::Mean, axes, true)?;
    let centred = binary(graph, Op::Sub, &x, &mean)?;
    let variance = mean_square(graph, &centred, axes)?;
    Ok([mean, centred, variance])
}

fn mean_square(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let squares = binary(graph, Op::Mul, x, x)?;
    reduce(graph, &squares, Reduction::Mean, axes, true)
}

fn inverse_deviation(graph: &mut Graph, variance: &Tensor, epsilon: f32) -> Result<Tensor> {
    map(graph, Op::Sqrt, [variance], |[variance]| over_deviation(number(&variance, 1), variance, epsilon))
}

/// Gives the elements along the axes a mean of 0 and a variance of 1. Also returns the mean and the factor.
fn standardise(graph: &mut Graph, x: &Tensor, axes: &[usize], epsilon: f32) -> Result<[Tensor; 3]> {
    let [mean, centred, variance] = moments(graph, x, axes)?;
    let scale = inverse_deviation(graph, &variance, epsilon)?;
    Ok([binary(graph, Op::Mul, &centred, &scale)?, mean, scale])
}

/// Here `epsilon` is added to the deviation, not to the variance.
pub fn mean_variance(graph: &mut Graph, x: &Tensor, axes: &[usize], epsilon: f32) -> Result<Tensor> {
    let [_, centred, variance] = moments(graph, x, axes)?;
    let result = map(graph, Op::Sqrt, [&centred, &variance], |[centred, variance]| {
        centred / (number(&variance, epsilon) + apply(Op::Sqrt, variance))
    })?;
    cast(graph, &result, x.ty)
}

/// What follows the standardising of the elements, and what is added to their variance.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    pub scale: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    pub epsilon: f32,
}

impl Norm<'_> {
    pub fn instance(self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let [standard, ..] = standardise(graph, x, &(2..x.rank()).collect::<Vec<_>>(), self.epsilon)?;
        let result = per_channel(graph, &standard, self.scale, self.bias)?;
        cast(graph, &result, x.ty)
    }

    /// Normalises each of `groups` runs of channels as one. The parameters are for each channel, or for each group.
    pub fn group(self, graph: &mut Graph, x: &Tensor, groups: i64) -> Result<Tensor> {
        ensure!(groups > 0, "there are {groups} groups");
        let channels = &x.shape[x.axis(1)?];
        let leading = [x.shape[0].clone(), groups.into(), channels / groups];
        let grouped = reshape(graph, x, &[&leading[..], &x.shape[2..]].concat())?;
        if self.scale.elements().is(groups) {
            let result = self.instance(graph, &grouped)?;
            return reshape(graph, &result, &x.shape);
        }
        let [standard, ..] = standardise(graph, &grouped, &(2..grouped.rank()).collect::<Vec<_>>(), self.epsilon)?;
        let standard = reshape(graph, &standard, &x.shape)?;
        let result = per_channel(graph, &standard, self.scale, self.bias)?;
        cast(graph, &result, x.ty)
    }

    /// Normalises over the axes from `first` on. Also returns the mean, and one over the deviation.
    pub fn layer(self, graph: &mut Graph, x: &Tensor, first: usize) -> Result<[Tensor; 3]> {
        let [standard, mean, factor] = standardise(graph, x, &(first..x.rank()).collect::<Vec<_>>(), self.epsilon)?;
        Ok([self.rescale(graph, &standard)?, mean, factor])
    }

    /// As [`Norm::layer`], without the mean.
    pub fn root_mean_square(self, graph: &mut Graph, x: &Tensor, first: usize) -> Result<[Tensor; 2]> {
        let x = cast(graph, x, check_type(x.ty, Op::Sqrt)?.computed())?;
        let square = mean_square(graph, &x, &(first..x.rank()).collect::<Vec<_>>())?;
        let factor = inverse_deviation(graph, &square, self.epsilon)?;
        let standard = binary(graph, Op::Mul, &x, &factor)?;
        Ok([self.rescale(graph, &standard)?, factor])
    }

    /// `standard * scale + bias`, in the type of `scale`.
    fn rescale(self, graph: &mut Graph, standard: &Tensor) -> Result<Tensor> {
        let mut result = standard.clone();
        for (op, parameter) in [(Op::Mul, self.scale)].into_iter().chain(self.bias.map(|bias| (Op::Add, bias))) {
            let parameter = cast(graph, parameter, standard.ty)?;
            result = binary(graph, op, &result, &parameter)?;
        }
        cast(graph, &result, self.scale.ty)
    }
}

/// Divides by the `p`-norm along the axis, unless that is zero.
pub fn lp(graph: &mut Graph, x: &Tensor, axis: usize, p: i64) -> Result<Tensor> {
    let over = |graph: &mut Graph, x: &Tensor, by: &Tensor| {
        map(graph, Op::Exp, [x, by], |[x, by]| x / choose(equal(&by, number(&by, 0)), number(&by, 1), by))
    };
    // Dividing by the greatest magnitude first keeps the powers from overflowing.
    let wide = cast(graph, x, x.ty.computed())?;
    let sizes = unary(graph, Op::Abs, &wide)?;
    let greatest = reduce(graph, &sizes, Reduction::Fold(Op::Max), &[axis], true)?;
    let scaled = over(graph, &wide, &greatest)?;
    let norm = norm(graph, &scaled, p, |graph, x| reduce(graph, x, Reduction::Fold(Op::Add), &[axis], true))?;
    let result = over(graph, &scaled, &norm)?;
    cast(graph, &result, x.ty)
}

/// Divides by the length along the axis, or by `least` if that is more.
pub fn l2(graph: &mut Graph, x: &Tensor, axis: usize, least: f32) -> Result<Tensor> {
    let length = reduce(graph, x, Reduction::L2, &[axis], true)?;
    map(graph, Op::Div, [x, &length], |[x, length]| x / max(number(&length, least), length))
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
