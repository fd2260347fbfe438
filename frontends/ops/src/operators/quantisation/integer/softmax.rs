//! Softmax and its logarithm, of quantised elements, along the last axis.

use coco::{Expr, Op, Result, Type};

use super::convert::{dequantise, quantise};
use super::fixed_point::{Multiplier, clamp, halves_up, leading_zeros, literal, mul_high, plus, rounding_shr};
use super::tables::{Pieces, by_byte, evaluated};
use super::transcendental::{exp, log, reciprocal};
use super::{Grid, Quantised};
use crate::elementwise::{self, cast, combine};
use crate::graph::expr::{choose, less, max};
use crate::graph::{Graph, Numerics, Tensor};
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
    let power = by_byte(graph, graph.load_each(distances), |distance| {
        let exponent = multiplier.apply(Expr::number(Type::I32, -f64::from(distance)));
        evaluated(&if i32::from(distance) > reach {
            Expr::number(Type::I32, 0.0)
        } else {
            exp(exponent, EXPONENT_BITS)
        })
    })?;
    let powers = graph.compute(&distances.shape, power)?;
    let terms = graph.compute(&powers.shape, rounding_shr(graph.load_each(&powers), SUM_BITS))?;
    Ok([powers, along_rows(graph, &terms, Op::Add)?])
}

/// Exact results span their type from 0 to 1, whatever the grid says.
pub fn softmax(graph: &mut Graph, x: Quantised, beta: f32, grid: Grid) -> Result<Tensor> {
    if graph.numerics == Numerics::Standard && grid.ty.bits() == 8 {
        let wide = cast(graph, x.tensor, Type::F32)?;
        let shares = reduction::softmax(graph, &wide, &[wide.axis(-1)?], beta * x.grid.scale)?;
        return quantise(graph, &shares, grid);
    }
    let (distances, step) = (distances(graph, x.tensor)?, f64::from(beta) * f64::from(x.grid.scale));
    if x.grid.ty.bits() > 8 {
        return wide_softmax(graph, &distances, step);
    }
    let [powers, sums] = powers(graph, &distances, step)?;
    let (fraction, place) = reciprocal(graph.load_each(&sums));
    let bits = plus(place, (SUM_BITS - 1 - grid.ty.bits() as i32).into());
    let (fractions, bits) = (graph.compute(&sums.shape, fraction)?, graph.compute(&sums.shape, bits)?);
    combine(graph, &[&powers, &fractions, &bits], |own| {
        Grid { zero: grid.limits.0, ..grid }.store(halves_up(mul_high(own[0].clone(), own[1].clone()), own[2].clone()))
    })
}

/// Both the exponential and the reciprocal come from tables. The results are fractions.
fn wide_softmax(graph: &mut Graph, distances: &Tensor, step: f64) -> Result<Tensor> {
    const SPAN: f64 = 65535.0;
    let pieces = |from| Pieces { from, into: (2.0 / SPAN, 0), precision: Type::F64 };
    let (whole_range, fractions) = ((-32768, 32767), Grid::new(Type::I16, 1.0, 0).between(0.0, f32::INFINITY));
    // The table of exponentials runs from -10 to 0.
    let exponent = Multiplier::of(step / (10.0 / SPAN)).apply(-graph.load_each(distances));
    let power = pieces((10.0 / SPAN, 32767)).apply(graph, clamp(plus(exponent, 32767), whole_range), libm::exp)?;
    let powers = graph.compute(&distances.shape, power)?;
    let sums = along_rows(graph, &powers, Op::Add)?;

    let (sum, zeros) = (graph.load_each(&sums), leading_zeros(graph.load_each(&sums)));
    let excess = plus(halves_up(Expr::apply(Op::Shl, [sum, plus(zeros.clone(), -1)]), literal(&zeros, 13)), -(3 << 15));
    let inverse = pieces((1.0 / SPAN, -32768)).apply(graph, clamp(excess, whole_range), |x| 1.0 / (1.0 + x))?;
    let (inverses, bits) =
        (graph.compute(&sums.shape, inverse)?, graph.compute(&sums.shape, literal(&zeros, 30) - zeros)?);
    combine(graph, &[&powers, &inverses, &bits], |own| {
        fractions.store(halves_up(own[0].clone() * own[1].clone(), own[2].clone()))
    })
}

/// For 8 bits. Exact results span their type from -16 to 0, whatever the grid says.
pub fn log_softmax(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    ensure!(x.grid.ty.bits() == 8, "its operand has {} elements", x.grid.ty);
    if graph.numerics == Numerics::Standard {
        let real = dequantise(graph, x)?;
        let logarithms = reduction::log_softmax(graph, &real, &[real.axis(-1)?])?;
        return quantise(graph, &logarithms, grid);
    }
    let (distances, (multiplier, reach)) = (distances(graph, x.tensor)?, to_exponent(x.grid.scale.into()));
    let [_, sums] = powers(graph, &distances, x.grid.scale.into())?;
    let logarithms = graph.compute(&sums.shape, log(graph.load_each(&sums), SUM_BITS))?;
    let back = Multiplier::of(libm::exp2((31 - multiplier.exponent).into()) / f64::from(multiplier.fraction));
    combine(graph, &[&distances, &logarithms], |own| {
        // Further down than this, the difference would overflow.
        let floor =
            max(literal(&own[0], -1 - i64::from(reach)), back.apply(own[1].clone() + literal(&own[1], i32::MIN)));
        let steps = rounding_shr(multiplier.apply(-own[0].clone()) - own[1].clone(), 31 - EXPONENT_BITS - 4);
        let steps = choose(less(floor, -own[0].clone()), steps, literal(&own[0], i16::MIN));
        Grid { zero: grid.limits.1, ..grid }.store(steps)
    })
}
