//! Functions of one quantised tensor.

use coco::{Expr, Op, Result, Scalar, Type};

use super::fixed_point::{Multiplier, literal, low_bits, mul_high, multiplied, plus, saturating_shl, shl, shr};
use super::tables::{Pieces, by_byte, evaluated};
use super::transcendental::inverse_root;
use super::{Grid, Quantised};
use crate::graph::expr::{apply, by_sign, choose, less, max, min, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};

/// Tabulates a function from steps above zero to stored results, for an operand of 8 bits.
fn tabulate(graph: &mut Graph, x: Quantised, function: impl Fn(i32) -> Scalar) -> Result<Tensor> {
    ensure!(x.grid.ty.bits() == 8, "its operand has {} elements", x.grid.ty);
    let steps = |byte: u8| Scalar::from_bits(x.grid.ty, byte.into()).to_int() as i32 - x.grid.zero as i32;
    let value = by_byte(graph, graph.load_each(x.tensor), |byte| function(steps(byte)))?;
    graph.compute(&x.tensor.shape, value)
}

impl Grid {
    fn entry(self, steps: f32) -> Scalar {
        let stored = (steps.round() as i64).saturating_add(self.zero);
        Scalar::from_int(self.ty, stored.clamp(self.limits.0, self.limits.1).into())
    }
}

/// Applies a function of real values, through a table.
pub fn real(graph: &mut Graph, x: Quantised, grid: Grid, function: impl Fn(f32) -> f32) -> Result<Tensor> {
    if x.grid.ty != Type::I16 {
        return tabulate(graph, x, |steps| grid.entry(function(x.grid.scale * steps as f32) * (1.0 / grid.scale)));
    }
    let [from, into] = [x.grid, grid].map(|own| (own.scale.into(), own.zero));
    let (pieces, stored) = (Pieces { from, into, precision: Type::F32 }, graph.load_each(x.tensor).cast(Type::I32));
    let value = pieces.apply(graph, stored, |real| function(real as f32).into())?;
    graph.compute(&x.tensor.shape, value.cast(grid.ty))
}

pub fn abs(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    let value = grid.scaled(graph.numerics, apply(Op::Abs, x.steps(graph)), x.grid.ratio(grid));
    graph.compute(&x.tensor.shape, value)
}

pub fn leaky_relu(graph: &mut Graph, x: Quantised, slope: f32, grid: Grid) -> Result<Tensor> {
    let steps = x.steps(graph);
    let [below, above] =
        [slope, 1.0].map(|slope| grid.scaled(graph.numerics, steps.clone(), x.grid.product_ratio(slope, grid)));
    graph.compute(&x.tensor.shape, by_sign(&steps, below, above))
}

/// The root is cut to the step below it. That of a negative number is zero.
pub fn sqrt(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    let real = x.steps(graph).cast(Type::F32) * Expr::constant(x.grid.scale);
    let steps = apply(Op::Sqrt, max(&real, number(&real, 0))) / Expr::constant(grid.scale);
    graph.compute(&x.tensor.shape, grid.store(min(steps, number(&real, 1 << 20)).cast(Type::I32)))
}

/// Gives the greatest result for an element that is not positive.
pub fn rsqrt(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    /// The bits that keep the reciprocal a whole number on its way.
    const BITS: i32 = 20;
    if x.grid.ty == Type::I16 {
        return real(graph, x, grid, |x| if x > 0.0 { 1.0 / x.sqrt() } else { 32767.0 * grid.scale });
    }
    let multiplier = Multiplier::of(1.0 / f64::from(x.grid.scale.sqrt() * grid.scale));
    let multiplier = Multiplier { exponent: multiplier.exponent - BITS, ..multiplier };
    tabulate(graph, x, |steps| {
        let (fraction, exponent) = inverse_root(Expr::number(Type::I32, steps.into()));
        let inverse = multiplied(literal(&fraction, 1), fraction, plus(exponent, BITS.into()));
        if steps > 0 { evaluated(&grid.store(multiplier.apply(inverse))) } else { grid.entry(f32::MAX) }
    })
}

/// In 16-bit fixed point, for an operand of 8 bits.
pub fn hard_swish(graph: &mut Graph, x: Quantised, grid: Grid) -> Result<Tensor> {
    let fine = x.grid.scale / 128.0;
    let [line, ramp] = [grid.scale, 3.0 / 32768.0].map(|step| Multiplier::of((fine / step).into()));
    tabulate(graph, x, |steps| {
        let x = Expr::number(Type::I16, (steps * 128).into());
        // The last bit of a shift to the left comes after the product, so that only it can saturate the result.
        let slope = mul_high(saturating_shl(x.clone(), (ramp.exponent - 1).max(0)), literal(&x, ramp.short()));
        let share = shr(plus(saturating_shl(slope, ramp.exponent.min(1)).cast(Type::I32), 1 << 15), 1);
        let product = share.clone() * mul_high(x.clone(), literal(&x, line.short())).cast(Type::I32);
        evaluated(&grid.store(saturating_shl(product / literal(&share, 1 << 15), line.exponent)))
    })
}

/// The two functions of 16 bits that share a table, since `tanh x = 2 logistic 2x - 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sigmoid {
    Logistic,
    Tanh,
}

/// The logistic function at `n / 24`, with 16 bits after the point, moved by half of a chord's error.
fn logistic_entry(n: u8) -> Scalar {
    let at = |offset: f64| 65536.0 / (1.0 + libm::exp(-(f64::from(n) + offset) / 24.0));
    let error = at(0.0) - (at(-0.5) + at(0.5)) / 2.0;
    Scalar::from_f64(Type::I32, if n == u8::MAX { 65535.0 } else { (at(0.0) + error / 2.0).round() })
}

/// From `I16` to a fraction in `I16`.
pub fn sigmoid(graph: &mut Graph, x: Quantised, kind: Sigmoid) -> Result<Tensor> {
    // The operand moves to steps of 1 / (3 * 4096), by a whole factor of 15 bits.
    let factor = |bits: i32| f64::from(x.grid.scale) * 3.0 * libm::exp2((12 + bits).into());
    let bits = (0..31).find(|&bits| factor(bits) > 32767.0 / 2.0).unwrap_or(31);
    let (factor, bits) = match power_of_two(x.grid.scale) {
        Some(-12) => (3, 0),
        Some(-11) if kind == Sigmoid::Tanh => (6, 0),
        _ => (factor(bits) as i32, bits),
    };
    let steps = x.steps(graph);
    let place = shr(plus(steps.clone() * literal(&steps, factor), (1 << bits) >> 1), bits);

    let (size, within) = (apply(Op::Abs, place.clone()), if kind == Sigmoid::Tanh { 8 } else { 9 });
    let (piece, table) = (shr(size.clone(), within), graph.list(Type::I32, &[256], (0..=255).map(logistic_entry))?);
    let [start, end] =
        [0, 1].map(|n| at!(table, plus(min(piece.clone().cast(Type::U32), Expr::number(Type::U32, 254.0)), n)));
    let upper = shl(start.clone(), within) + (end - start) * low_bits(size, within);
    let (limit, drop, offset) = if kind == Sigmoid::Tanh { (0xffff << 8, 8, 1 << 23) } else { (0x7fff << 10, 10, 0) };
    let upper = choose(less(&piece, literal(&piece, 255)), upper, literal(&piece, limit));
    let sided = by_sign(&place, literal(&piece, (1 << (16 + within)) - 1) - upper.clone(), upper);
    graph.compute(&x.tensor.shape, shr(plus(sided, (1 << (drop - 1)) - offset), drop).cast(Type::I16))
}

/// The exponent of a scale that is nearly a power of two.
pub fn power_of_two(scale: f32) -> Option<i32> {
    let exponent = libm::log2(scale.into());
    ((exponent - exponent.round()).abs() < 1e-3).then_some(exponent.round() as i32)
}
