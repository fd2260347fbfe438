//! Fourier transforms, as matrix products where the length allows, and the windows and filter banks that go with them.
//!
//! A signal's last axis has 1 element if it is real, or 2 for its real and imaginary parts.

use std::f64::consts::TAU;

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::{self, check_type, common_type};
use crate::graph::expr::{apply, at_most, choose, either, equal, int64, less};
use crate::graph::subscript::{at, require_scalar};
use crate::graph::{Graph, Tensor};
use crate::{fft, shape};

/// A longer transform is split in two. That saves arithmetic, but costs a pass over the data and thinner products.
const LONGEST_WHOLE: i64 = 128;
/// A longer transform that does not split is left to [`fft`].
const LONGEST_MATRIX: i64 = 512;
/// A tiny angle by which the real roots of unity are turned. The first and the middle bin of a real signal have no
/// imaginary part, and in training a negative one has the phase π. But exporters write `atan2` so that it gives -π
/// unless the imaginary part is above 0, which this makes it. ONNX Runtime's rounding errors do the same, unless the
/// length is a power of two.
pub(crate) const PHASE_BIAS: f64 = 1.0 / (1_u64 << 40) as f64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Fourier {
    pub inverse: bool,
    /// Whether the signal is real, and the spectrum has only the bins up to half the length.
    pub one_sided: bool,
}

/// `[n, 2, 2]`: what each part of a number adds to each part of its product with each `n`th root of unity.
fn roots(graph: &mut Graph, ty: Type, n: &Index, inverse: bool) -> Result<Tensor> {
    let real = |index: Index| int64(index).cast(Type::F64);
    let angle = real(Index::axis(0)) * Expr::number(Type::F64, if inverse { TAU } else { -TAU }) / real(n.clone());
    let (cosine, mut sine) = (apply(Op::Cos, angle.clone()), apply(Op::Sin, angle));
    if !inverse && n.constant().count_ones() != 1 {
        let leaning = cosine.clone() * Expr::number(Type::F64, -PHASE_BIAS);
        sine = choose(equal(int64(Index::axis(0) * 2 % n), int64(0)), leaning, sine);
    }
    let sine = sine * real(Index::axis(2) - Index::axis(1));
    let value = choose(equal(int64(Index::axis(1)), int64(Index::axis(2))), cosine, sine);
    graph.compute(&[n.clone(), 2.into(), 2.into()], value.cast(ty))
}

/// The first `bins` bins of each row of `[rows, n, parts]`, unscaled, as `[rows, bins, 2]`.
fn rows(graph: &mut Graph, x: &Tensor, bins: &Index, inverse: bool) -> Result<Tensor> {
    let (count, n, parts) = (&x.shape[0], &x.shape[1], &x.shape[2]);
    let [row, first, second, third] = std::array::from_fn(Index::axis);
    let long = n.fixed().filter(|&n| n > LONGEST_WHOLE);
    let factor = long.and_then(|n| (2..=n.isqrt()).rfind(|a| n % a == 0));
    if factor.is_none() && n.fixed().is_none_or(|n| n > LONGEST_MATRIX) {
        return fft::rows(graph, x, bins, inverse);
    }
    let (table, shape) = (roots(graph, x.ty, n, inverse)?, [count.clone(), bins.clone(), 2.into()]);
    if let Some(a) = factor {
        // Sample `i * b + j` reaches bin `k + a * l` by a transform over `i`, a rotation, and a transform over `j`.
        let b = n / a;
        let from = vec![&row / &b, &first * &b + &row % &b, second.clone()];
        let columns = graph.view(x, &[count * &b, a.into(), parts.clone()], from)?;
        let inner = rows(graph, &columns, &a.into(), inverse)?;
        let turns =
            graph.compute(&[a.into(), b.clone(), 2.into(), 2.into()], at!(table, &row * &first, third, second))?;
        let term = |part: Index| at!(inner, &row * &b + &second, first, part) * at!(turns, first, second, third, part);
        let turned =
            graph.compute(&[count.clone(), a.into(), b.clone(), 2.into()], term(Index::ZERO) + term(Index::ONE))?;
        let turned = shape::reshape(graph, &turned, &[count * a, b, 2.into()])?;
        let outer = rows(graph, &turned, &bins.div_ceil(a), inverse)?;
        return graph.view(&outer, &shape, vec![row * a + &first % a, first / a, second]);
    }
    let root = at!(table, (&row / parts) * (&first / 2) % n, &row % parts, &first % 2);
    let matrix = graph.compute(&[n * parts, bins * 2], root)?;
    let flat = shape::reshape(graph, x, &[count.clone(), n * parts])?;
    let term = at!(flat, row, second) * at!(matrix, second, first);
    let product = graph.reduce(&[count.clone(), bins * 2], vec![n * parts], Op::Add, term, |sum| sum)?;
    shape::reshape(graph, &product, &shape)
}

fn parts(x: &Tensor) -> Result<Index> {
    let parts = x.shape.last().filter(|parts| parts.is(1) || parts.is(2));
    parts.cloned().ok_or_else(|| coco::Error::invalid(format!("shape {:?} does not end in 1 or 2 parts", x.shape)))
}

/// Transforms along the axis, which is first cut or padded with zeros to `length`.
pub fn transform(graph: &mut Graph, x: &Tensor, axis: usize, length: &Index, kind: Fourier) -> Result<Tensor> {
    let (ty, parts, last) = (check_type(x.ty, Op::Exp)?, parts(x)?, x.rank() - 1);
    ensure!(axis < last, "the last axis holds the parts of a number, and cannot be transformed");
    ensure!(
        !kind.one_sided || parts.is(1 + i64::from(kind.inverse)),
        "a one-sided transform needs a real signal and a complex spectrum"
    );
    graph.require_order(&Index::ONE, length, "the transform's length is not positive")?;
    graph.checked(Type::F64, &[length.clone(), 4.into()])?;
    let mut others = x.shape[..last].to_vec();
    others.remove(axis);

    // The missing half of a spectrum is the conjugate of the other's mirror image.
    let (mirrored, place) = (kind.one_sided && kind.inverse, Index::axis(1));
    let mut from = [map::unflatten(&Index::axis(0), &others), vec![Index::axis(2)]].concat();
    from.insert(axis, if mirrored { place.lesser(length - &place) } else { place.clone() });
    let mut sample = x.load_or(from, Scalar::zero(ty), [axis]).cast(ty.computed());
    if mirrored {
        sample = choose(less(int64(length), int64(place * 2 * Index::axis(2))), -sample.clone(), sample);
    }
    let signals = graph.compute(&[Index::product(&others), length.clone(), parts], sample)?;
    let bins = if kind.one_sided && !kind.inverse { length / 2 + 1 } else { length.clone() };
    let spectra = rows(graph, &signals, &bins, kind.inverse)?;

    let (mut shape, mut rest) = (x.shape.clone(), map::identity(last));
    (shape[axis], shape[last]) = (bins, (2 - i64::from(mirrored)).into());
    let bin = rest.remove(axis);
    let value = at!(spectra, map::flatten(&rest, &others), bin, Index::axis(last));
    let scaled = if kind.inverse { value / int64(length).cast(ty.computed()) } else { value };
    graph.compute(&shape, scaled.cast(ty))
}

/// The spectra `[batch, frames, bins, 2]` of frames of `[batch, samples, parts]` that start `step` apart.
pub fn stft(
    graph: &mut Graph,
    x: &Tensor,
    (length, step): (&Index, &Index),
    window: Option<&Tensor>,
    one_sided: bool,
) -> Result<Tensor> {
    let parts = parts(x.expect_rank(3, "the signal")?)?;
    common_type([x].into_iter().chain(window))?;
    graph.require_order(&Index::ONE, &step.lesser(length), "a frame's step or length is not positive")?;
    graph.require_order(length, &x.shape[1], "a frame is longer than the signal")?;
    let shape = [x.shape[0].clone(), (&x.shape[1] - length) / step + 1, length.clone(), parts];
    let mut frames =
        graph.view(x, &shape, vec![Index::axis(0), Index::axis(1) * step + Index::axis(2), Index::axis(3)])?;
    if let Some(window) = window {
        let weights = shape::reshape(graph, window, &[length.clone(), Index::ONE])?;
        frames = elementwise::binary(graph, Op::Mul, &frames, &weights)?;
    }
    transform(graph, &frames, 2, length, Fourier { inverse: false, one_sided })
}

/// The real part for 0, and the imaginary part for 1.
pub fn part(graph: &mut Graph, x: &Tensor, which: i64) -> Result<Tensor> {
    ensure!(parts(x)?.is(2), "its operand is not complex");
    let rank = x.rank() - 1;
    graph.view(x, &x.shape[..rank], [map::identity(rank), vec![which.into()]].concat())
}

/// The absolute values of complex numbers. The squares are `F64`, so that those of an `F32` do not overflow.
pub fn magnitude(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let (real, imaginary) = (part(graph, x, 0)?, part(graph, x, 1)?);
    elementwise::map(graph, Op::Exp, [&real, &imaginary], |parts| {
        let [a, b] = parts.map(|part| part.cast(Type::F64));
        apply(Op::Sqrt, a.clone() * a + b.clone() * b).cast(x.ty)
    })
}

/// The sum of `weights[k] * cos(k * angle)`, where the angle makes one turn over the window. A periodic window stops
/// one step short of that.
pub fn cosine_window(graph: &mut Graph, ty: Type, size: &Index, weights: &[f64], periodic: bool) -> Result<Tensor> {
    let real = |value: f64| Expr::number(Type::F64, value);
    let turns = int64(Index::axis(0)).cast(Type::F64) / int64(size - i64::from(!periodic)).cast(Type::F64);
    let wave = |(k, weight): (u8, &f64)| real(*weight) * apply(Op::Cos, turns.clone() * real(TAU * f64::from(k)));
    let value = (1..).zip(&weights[1..]).map(wave).fold(real(weights[0]), |sum, wave| sum + wave);
    graph.compute(std::slice::from_ref(size), value.cast(ty))
}

/// `[length / 2 + 1, bands]`: triangles whose corners are spaced evenly on the mel scale and rounded down to bins.
pub fn mel_weights(
    graph: &mut Graph,
    ty: Type,
    (bands, length): (&Index, &Index),
    [rate, lowest, highest]: [&Tensor; 3],
) -> Result<Tensor> {
    let (real, exact) = (|value: f64| Expr::number(Type::F64, value), |index: Index| int64(index).cast(Type::F64));
    let mut number = |x, what| require_scalar(graph, x, Type::F64, what);
    let rate = number(rate, "the sample rate")?;
    let [low, high] =
        [number(lowest, "the lower edge")?, number(highest, "the upper edge")?].map(|hertz| real(700.0) + hertz);
    let growth = apply(Op::Log, high / low.clone()) * exact(Index::axis(0)) / exact(bands + 2);
    let hertz = low * apply(Op::Exp, growth) - real(700.0);
    let corners = graph.compute(&[bands + 2], apply(Op::Floor, hertz * exact(length + 1) / rate))?;

    let (bin, [left, peak, right]) = (exact(Index::axis(0)), [0, 1, 2].map(|n| at!(corners, Index::axis(1) + n)));
    let foot = choose(less(&bin, &peak), left.clone(), right.clone());
    let slope = (bin.clone() - foot.clone()) / (peak.clone() - foot);
    let inside = choose(either(at_most(&bin, &left), at_most(&right, &bin)), real(0.0), slope);

    graph.compute(&[length / 2 + 1, bands.clone()], choose(equal(&bin, &peak), real(1.0), inside).cast(ty))
}
