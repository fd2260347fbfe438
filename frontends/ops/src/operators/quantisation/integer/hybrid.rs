//! Floats that are quantised at run time, a row at a time, so that they can meet integer weights.

use coco::{Expr, Op, Result, Scalar, Type};

use super::convert::{along, channel_axis};
use super::{away_from_zero, unfused_product};
use crate::elementwise::{self, combine};
use crate::graph::expr::{choose, equal, max, min, number};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};

pub struct Rows {
    /// The 8-bit values less their zero points, as `I32`.
    pub steps: Tensor,
    /// The values themselves, and each row's zero point if they have any.
    pub codes: Tensor,
    pub zeros: Option<Tensor>,
    /// The size of each row's steps. The axes along a row have extent 1.
    pub scales: Tensor,
}

/// 1 where a row is all zeros.
fn or_one(size: Expr) -> Expr {
    choose(equal(&size, number(&size, 0)), number(&size, 1), size)
}

fn stored(steps: Expr, least: i32) -> Expr {
    away_from_zero(min(max(&steps, number(&steps, least)), number(&steps, 127))).cast(Type::I8)
}

impl Rows {
    /// A row runs along all of `axes`. Its steps cover its own range and zero, or else as much on either side.
    pub fn quantise(graph: &mut Graph, x: &Tensor, axes: &[usize], asymmetric: bool) -> Result<Rows> {
        let x = &elementwise::cast(graph, x, Type::F32)?;
        if !asymmetric {
            let sizes = elementwise::unary(graph, Op::Abs, x)?;
            let reach = reduce(graph, &sizes, Reduction::Fold(Op::Max), axes, true)?;
            let (size, most) = (graph.load_each(&reach), Expr::constant(127.0_f32));
            let scales = graph.compute(&reach.shape, or_one(size.clone() / most.clone()))?;
            let gains = graph.compute(&reach.shape, most / or_one(size))?;
            let codes = combine(graph, &[x, &gains], |own| stored(own[0].clone() * own[1].clone(), -127))?;
            return Ok(Rows { steps: elementwise::cast(graph, &codes, Type::I32)?, codes, zeros: None, scales });
        }
        let [low, high] = [Op::Min, Op::Max].map(|op| reduce(graph, x, Reduction::Fold(op), axes, true));
        let (ends, zero) = ([low?, high?], Expr::number(Type::F64, 0.0));
        let [low, high] = ends.each_ref().map(|end| graph.load_each(end).cast(Type::F64));
        let (low, shape) = (min(low, &zero), &ends[0].shape);
        let scale = or_one((max(high, &zero) - low.clone()) / number(&zero, 255));
        let zeros = graph.compute(shape, stored(number(&zero, -128) - low / scale.clone(), -128))?;
        let scales = graph.compute(shape, scale.cast(Type::F32))?;
        let gains = elementwise::reciprocal(graph, &scales)?;
        let codes = combine(graph, &[x, &gains, &zeros], |own| {
            stored(own[2].clone().cast(Type::F32) + unfused_product(own[0].clone(), own[1].clone()), -128)
        })?;
        let steps =
            combine(graph, &[&codes, &zeros], |own| own[0].clone().cast(Type::I32) - own[1].clone().cast(Type::I32))?;
        Ok(Rows { steps, codes, zeros: Some(zeros), scales })
    }

    /// The real values of sums of products with weights, which have one scale or one for each position along the last
    /// axis.
    pub fn dequantise(
        &self,
        graph: &mut Graph,
        sums: &Tensor,
        weights: &[f32],
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let axis = channel_axis(graph, sums, weights.len())?;
        let weight = along(graph, axis, weights.iter().map(|&scale| Scalar::from(scale)))?;
        let real =
            combine(graph, &[sums, &self.scales], |own| own[0].clone().cast(Type::F32) * (own[1].clone() * weight))?;
        bias.map_or(Ok(real.clone()), |bias| elementwise::binary(graph, Op::Add, &real, bias))
    }
}
