//! Fourier transforms in `n log n` steps, for lengths that are open or have a large prime factor.
//!
//! Complex rows are held as `[2, rows, n]`: all the real parts, then the imaginary ones.

use std::f64::consts::{FRAC_PI_2, PI};

use coco::{Dim, Expr, Index, Op, Result, Scalar, Type};

use crate::graph::expr::{apply, both, choose, equal, int64, less};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::spectral::PHASE_BIAS;
use crate::{control, slicing, sorting};

/// The first `bins` bins of each row of `[rows, n, parts]`, unscaled, as `[rows, bins, 2]`.
pub(crate) fn rows(graph: &mut Graph, x: &Tensor, bins: &Index, inverse: bool) -> Result<Tensor> {
    let (n, sign) = (&x.shape[1], if inverse { 1.0 } else { -1.0 });
    let is_power = both(equal(Expr::apply(Op::And, [int64(n), int64(n - 1)]), int64(0)), less(int64(1), int64(n)));
    let is_power = graph.compute(&[], is_power)?;
    let is_power = graph.define_condition(&is_power)?;
    let [first, second, third] = std::array::from_fn(Index::axis);
    let mut spectra = control::branch(graph, &is_power, |graph, is_power| {
        let signals = x.load_or(vec![second.clone(), third.clone(), first.clone()], Scalar::zero(x.ty), [2]);
        let signals = graph.compute(&[2.into(), x.shape[0].clone(), n.clone()], signals)?;
        let value = if is_power {
            let spectra = butterflies(graph, &signals, &(n / 2), sign)?;
            at!(spectra, third, first, second)
        } else {
            bluestein(graph, &signals, sign)?
        };
        Ok(vec![graph.compute(&[x.shape[0].clone(), bins.clone(), 2.into()], value)?])
    })?;
    Ok(spectra.remove(0))
}

/// `[3, count]`: minus the sine, the cosine and the sine of `half_turns / n` times π. The first is in terms of axis 1.
fn rotations(graph: &mut Graph, ty: Type, count: &Index, half_turns: Expr, n: &Index, sign: f64) -> Result<Tensor> {
    let real = |value: Expr| value.cast(Type::F64);
    let angle = real(half_turns) / real(int64(n)) * Expr::number(Type::F64, sign * PI);
    // The sine of 0 stays exact, so the real bins of a real signal stay real.
    let sine = apply(Op::Sin, angle + real(int64(Index::axis(0) % 2)) * Expr::number(Type::F64, FRAC_PI_2));
    let value = choose(equal(int64(Index::axis(0)), int64(0)), -sine.clone(), sine);
    graph.compute(&[3.into(), count.clone()], value.cast(ty))
}

/// One part of the product of a complex number and an entry of a table like [`rotations`].
fn times(number: impl Fn(Index) -> Expr, table: &Tensor, entry: &Index, part: &Index) -> Expr {
    number(Index::ZERO) * at!(table, part + 1, entry) + number(Index::ONE) * at!(table, part, entry)
}

/// Transforms rows whose length, twice `half`, is a power of two. In this form, which is Pease's, every pass reads
/// neighbours and writes to the two halves, so one kernel with whole vectors serves all the passes.
fn butterflies(graph: &mut Graph, x: &Tensor, half: &Index, sign: f64) -> Result<Tensor> {
    let ([part, row, place], length) = (std::array::from_fn(Index::axis), half * 2);
    let shift = |op: Op, value: Expr, count: Index| Expr::apply(op, [value, int64(count)]);
    let passes = sorting::doublings(graph, &length)?;
    let bit = Expr::apply(Op::And, [shift(Op::Shr, int64(Index::axis(0)), Index::axis(1)), int64(1)]);
    let bit = shift(Op::Shl, bit, &passes - 1 - Index::axis(1));
    let reversed = graph.reduce(std::slice::from_ref(&length), vec![passes.clone()], Op::Add, bit, |bits| bits)?;
    let shaped = |n: &Index| [2.into(), x.shape[1].clone(), n.clone()];
    let start = graph.compute(&shaped(&length), at!(x, part, row, at!(reversed, place)))?;
    let roots = rotations(graph, x.ty, half, int64(Index::axis(1)), half, sign)?;
    let mut spectra = control::times(graph, &passes, &[start], |graph, pass, carried| {
        let root = Expr::apply(Op::And, [int64(Index::axis(1)), shift(Op::Shl, int64(-1), &passes - 1 - pass)]);
        let twiddles = graph.compute(&roots.shape, at!(roots, Index::axis(0), root))?;
        let even = at!(carried[0], part, row, &place * 2);
        let odd = times(|part| at!(carried[0], part, row, &place * 2 + 1), &twiddles, &place, &part);
        let low = graph.compute(&shaped(half), even.clone() + odd.clone())?;
        let high = graph.compute(&shaped(half), even - odd)?;
        Ok(vec![slicing::concat(graph, &[&low, &high], 2)?])
    })?;
    Ok(spectra.remove(0))
}

/// A transform of any length, as a convolution with a chirp at a length that is a power of two. The result is in
/// terms of the row, the bin and the part.
fn bluestein(graph: &mut Graph, x: &Tensor, sign: f64) -> Result<Expr> {
    let (ty, rows, n) = (x.ty, &x.shape[1], &x.shape[2]);
    let [part, row, place] = std::array::from_fn(Index::axis);
    let doublings = sorting::doublings(graph, n)?;
    let half = graph.compute(&[], Expr::apply(Op::Shl, [int64(1), int64(doublings)]))?;
    let half = graph.define_one(&half, 1, Dim::LIMIT / 2)?;
    let length = &half * 2;
    let square = Expr::apply(Op::Rem, [int64(Index::axis(1)) * int64(Index::axis(1)), int64(n * 2)]);
    let chirp = rotations(graph, ty, n, square, n, sign)?;

    // The filter, which is the chirp's conjugate on both sides of 0, is transformed as one more row.
    let chirped = graph.compute(&x.shape, times(|part| at!(x, part, row, place), &chirp, &place, &part))?;
    let padded = chirped.load_or(vec![part.clone(), row.clone(), place.clone()], Scalar::zero(ty), [2]);
    let padded = graph.compute(&[2.into(), rows.clone(), length.clone()], padded)?;
    let filter = chirp.load_or(vec![-part.clone() + 1, place.lesser(&length - &place)], Scalar::zero(ty), [1]);
    let filter = graph.compute(&[2.into(), Index::ONE, length.clone()], filter)?;
    let joined = slicing::concat(graph, &[&padded, &filter], 1)?;
    let spectra = butterflies(graph, &joined, &half, -1.0)?;
    let response = at!(spectra, (Index::axis(0) + 1) % 2, rows, Index::axis(1)) / int64(&length).cast(ty);
    let response = choose(equal(int64(Index::axis(0)), int64(0)), -response.clone(), response);
    let response = graph.compute(&[3.into(), length], response)?;
    let product =
        graph.compute(&padded.shape, times(|part| at!(spectra, part, row, place), &response, &place, &part))?;
    let convolved = butterflies(graph, &product, &half, 1.0)?;

    // The first and the middle bin are plain sums, in which rounding gives a real signal no imaginary part.
    let sample = Index::axis(3);
    let term = at!(x, part, row, sample) * int64(-(&sample * &place % 2) * 2 + 1).cast(ty);
    let sums = graph.reduce(&[2.into(), rows.clone(), 2.into()], vec![n.clone()], Op::Add, term, |sum| sum)?;
    let [row, bin, part] = std::array::from_fn(Index::axis);
    let sum = |part: &Index| at!(sums, part, row, bin.lesser(1));
    let bias = int64(&part).cast(ty) * Expr::number(ty, sign.min(0.0) * PHASE_BIAS);
    let is_real = equal(int64(&bin * (&bin * 2 - n)), int64(0));
    let other = times(|part| at!(convolved, part, row, bin), &chirp, &bin, &part);
    Ok(choose(is_real, sum(&part) + bias * sum(&Index::ZERO), other))
}
