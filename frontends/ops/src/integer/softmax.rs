//! Softmax of quantised elements, along the last axis.

use coco::{Expr, Op, Result, Type};

use super::convert::quantise;
use super::fixed_point::{Multiplier, divided, halves_up, high, plus};
use super::functions::{by_byte, evaluated};
use super::transcendental::{exp, reciprocal};
use super::{Coded, Grid, element};
use crate::elementwise::{self, cast, combine};
use crate::graph::{Graph, Tensor};
use crate::quantised::Numerics;
use crate::reduction::{self, Reduction, reduce};

/// The bits before the point in an exponent, and in a sum of powers.
const EXPONENT_BITS: i32 = 5;
const SUM_BITS: i32 = 12;

fn along_rows(graph: &mut Graph, x: &Tensor, op: Op) -> Result<Tensor> {
    reduce(graph, x, Reduction::Fold(op), &[x.axis(-1)?], true)
}

/// How many steps each element is below the greatest of its row.
fn distances(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let wide = cast(graph, x, Type::I32)?;
    let greatest = along_rows(graph, &wide, Op::Max)?;
    elementwise::binary(graph, Op::Sub, &greatest, &wide)
}

/// Turns a distance into an exponent. Also gives the greatest distance for which that does not overflow.
fn to_exponent(step: f64) -> (Multiplier, i32) {
    let multiplier = Multiplier::of((step * f64::from(1 << (31 - EXPONENT_BITS))).min(i32::MAX.into()));
    let reach = f64::from((1 << EXPONENT_BITS) - 1) * libm::exp2((31 - EXPONENT_BITS - multiplier.exponent).into());
    (multiplier, reach as i32)
}

/// The exponentials of 8-bit distances, as fractions, and the sum of each row.
fn powers(graph: &mut Graph, distances: &Tensor, step: f64) -> Result<[Tensor; 2]> {
    let (multiplier, reach) = to_exponent(step);
    let power = by_byte(graph, element(graph, distances), |distance| {
        let exponent = multiplier.apply(Expr::number(Type::I32, -f64::from(distance)));
        evaluated(&if i32::from(distance) > reach {
            Expr::number(Type::I32, 0.0)
        } else {
            exp(exponent, EXPONENT_BITS)
        })
    })?;
    let powers = graph.compute(&distances.shape, power)?;
    let terms = graph.compute(&powers.shape, divided(element(graph, &powers), SUM_BITS))?;
    Ok([powers, along_rows(graph, &terms, Op::Add)?])
}

/// Exact results span their type from 0 to 1, whatever the grid says.
pub fn softmax(graph: &mut Graph, x: Coded, beta: f32, grid: Grid) -> Result<Tensor> {
    if graph.numerics == Numerics::Standard && grid.ty.bits() == 8 {
        let wide = cast(graph, x.tensor, Type::F32)?;
        let shares = reduction::softmax(graph, &wide, &[wide.axis(-1)?], beta * x.grid.scale)?;
        return quantise(graph, &shares, grid);
    }
    let distances = distances(graph, x.tensor)?;
    let [powers, sums] = powers(graph, &distances, f64::from(beta) * f64::from(x.grid.scale))?;
    let (fraction, place) = reciprocal(element(graph, &sums));
    let bits = plus(place, (SUM_BITS - 1 - grid.ty.bits() as i32).into());
    let (fractions, bits) = (graph.compute(&sums.shape, fraction)?, graph.compute(&sums.shape, bits)?);
    combine(graph, &[&powers, &fractions, &bits], |own| {
        Grid { zero: grid.limits.0, ..grid }.store(halves_up(high(own[0].clone(), own[1].clone()), own[2].clone()))
    })
}
