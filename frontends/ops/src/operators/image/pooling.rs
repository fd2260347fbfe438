//! Combines the elements under a sliding window, and the converse.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar};

use crate::elementwise::{cast, check_type, real};
use crate::graph::expr::{apply, both, choose, differs, either, equal, number};
use crate::graph::{Graph, Tensor};
use crate::reduction::average;
use crate::sampling::within;
use crate::window::{Channels, Image, Window, sweeps};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    Max,
    Sum,
    /// Divides by the number of elements inside the image.
    Average,
    /// Divides by the number of elements inside the image or its padding.
    AverageWithPadding,
}

#[derive(Clone, Copy, Debug)]
pub struct Pooling<'a> {
    pub channels: Channels,
    pub windows: &'a [Window],
    pub kind: Pool,
}

impl Pooling<'_> {
    pub fn apply(self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let ty = check_type(x.ty, if self.kind == Pool::Max { Op::Max } else { Op::Exp })?;
        let divides = !matches!(self.kind, Pool::Max | Pool::Sum);
        self.reduce(graph, x, |total, count| if divides { average(total, count) } else { total }.cast(ty))
    }

    /// The sums that an average is made from, and what it divides them by at the axes of the result.
    pub fn totals(self, graph: &mut Graph, x: &Tensor) -> Result<(Tensor, Index)> {
        check_type(x.ty, Op::Add)?;
        let mut divisor = Index::ONE;
        let sums = self.reduce(graph, x, |total, count| {
            divisor = count;
            total
        });
        Ok((sums?, divisor))
    }

    /// `finish` gets the sum or the greatest of the elements under a window, and what an average divides by.
    pub fn reduce(self, graph: &mut Graph, x: &Tensor, finish: impl FnOnce(Expr, Index) -> Expr) -> Result<Tensor> {
        let Pooling { channels, windows, kind } = self;
        let (ty, image) = (x.ty, channels.split(&x.shape)?);
        let sweeps = sweeps(graph, windows, &image.space)?;
        let shape =
            channels.join(Image { space: sweeps.iter().map(|sweep| sweep.count.clone()).collect(), ..image.clone() });
        let (ranges, mut at) = (graph.ranges.with_axes(&shape), channels.split(&map::identity(x.rank()))?);

        let mut count = Index::ONE;
        for (axis, (window, sweep)) in windows.iter().zip(&sweeps).enumerate() {
            let start = window.source(sweep, &at.space[axis], &Index::ZERO);
            let (low, high) = match kind {
                Pool::AverageWithPadding => (-sweep.before.clone(), &image.space[axis] + &sweep.after),
                _ => (Index::ZERO, image.space[axis].clone()),
            };
            let taps_before = |end: Index| (end - &start).div_ceil(window.dilation);
            let taps = ranges.simplify(&(taps_before(high).lesser(window.size) - taps_before(low).greater(0)));
            // A window that holds only padding averages to zero.
            count = count * ranges.simplify(&taps.greater(1));
            at.space[axis] = window.source(sweep, &at.space[axis], &Index::axis(x.rank() + axis));
        }

        let (op, fill) = if kind == Pool::Max { (Op::Max, Scalar::lowest(ty)) } else { (Op::Add, Scalar::zero(ty)) };
        let term = x.load_or(channels.join(at), fill, channels.space(x)).cast(ty.computed());
        let taps = windows.iter().map(|window| window.size.into()).collect();
        graph.reduce(&shape, taps, op, term, |total| finish(total, count))
    }
}

/// The `p`-norm of what `total` sums.
pub fn norm(
    graph: &mut Graph,
    x: &Tensor,
    p: i64,
    total: impl FnOnce(&mut Graph, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    ensure!(p > 0, "there is no norm of order {p}");
    let raise = |x: Expr, power: f64| match power {
        1.0 => x,
        2.0 => x.clone() * x,
        0.5 => apply(Op::Sqrt, x),
        _ => Expr::apply(Op::Pow, [x.clone(), number(&x, power)]),
    };
    let wide = cast(graph, x, x.ty.computed())?;
    let powers = real(graph, &wide, |x| raise(apply(Op::Abs, x), p as f64))?;
    let sums = total(graph, &powers)?;
    let roots = real(graph, &sums, |sum| raise(sum, 1.0 / p as f64))?;
    cast(graph, &roots, x.ty)
}

/// Where the first element under each window that equals `greatest`, the result of max pooling, lies in all of `x`.
/// Channels come first. With `column_major`, the first spatial axis counts fastest.
pub fn positions(
    graph: &mut Graph,
    x: &Tensor,
    greatest: &Tensor,
    windows: &[Window],
    column_major: bool,
) -> Result<Tensor> {
    let (sweeps, rank) = (sweeps(graph, windows, &Channels::First.split(&x.shape)?.space)?, x.rank());
    let mut at = map::identity(rank);
    let wanted = graph.read(greatest, at.clone());
    let mut hit = Expr::constant(true);
    for (n, (window, sweep)) in windows.iter().zip(&sweeps).enumerate() {
        at[2 + n] = window.source(sweep, &at[2 + n], &Index::axis(rank + n));
        hit = both(hit, within(Expr::index(at[2 + n].clone()), &x.shape[2 + n]));
    }
    let element = x.load_or(at.clone(), Scalar::zero(x.ty), 2..rank).cast(x.ty.computed());
    let same = either(equal(&element, wanted), differs(element.clone(), element));
    let (space, pixel) = (&x.shape[2..], Expr::index(map::flatten(&at[2..], &x.shape[2..])));
    let area = Index::product(space);
    let term = choose(both(hit, same), pixel, Expr::index(&area - 1));
    let taps = windows.iter().map(|window| window.size.into()).collect();
    graph.reduce(&greatest.shape, taps, Op::Min, term, |mut pixel| {
        if column_major {
            let (mut rest, mut turned) = (pixel, Expr::constant(0));
            for extent in space.iter().rev().map(|extent| Expr::index(extent.clone())) {
                turned = turned * extent.clone() + Expr::apply(Op::Rem, [rest.clone(), extent.clone()]);
                rest = rest / extent;
            }
            pixel = turned;
        }
        pixel + Expr::index(map::flatten(&at[..2], &x.shape[..2]) * area)
    })
}

/// Adds windows back into the images of this size that they were cut from. The axes of `x` are the batch, the channel
/// and the kernel element as one, and the window's position.
pub fn col2im(graph: &mut Graph, x: &Tensor, windows: &[Window], space: &[Index]) -> Result<Tensor> {
    let ty = check_type(x.expect_rank(3, "the input")?.ty, Op::Add)?;
    let (sweeps, rank) = (sweeps(graph, windows, space)?, space.len() + 2);
    let kernel: Vec<Index> = windows.iter().map(|window| window.size.into()).collect();
    let counts: Vec<Index> = sweeps.iter().map(|sweep| sweep.count.clone()).collect();
    let leading = [x.shape[0].clone(), &x.shape[1] / Index::product(&kernel)];
    graph.require_equal(&x.shape[2], &Index::product(&counts), "the number of blocks does not suit the image")?;
    let x = crate::shape::reshape(graph, x, &[&leading[..], &kernel, &counts].concat())?;
    // A pixel is a step of the window and a phase within the stride. Only evenly spaced taps reach a phase.
    let (axes, mut astray) = (map::identity(rank + 2 * space.len()), Index::ZERO);
    let [mut phases, mut steps, mut reduction, mut taps, mut blocks] = std::array::from_fn(|_| Vec::new());
    for (n, (&Window { size, stride, dilation, .. }, sweep)) in windows.iter().zip(&sweeps).enumerate() {
        let [phase, step, turn] = [0, 1, 2].map(|which| &axes[2 + which * space.len() + n]);
        let (common, inverse) = gcd_with_cofactor(dilation, stride);
        let (spacing, hop) = (stride / common, dilation / common);
        let phase = phase + &sweep.before;
        let first = &phase / common % spacing * inverse.rem_euclid(spacing) % spacing;
        let latest = step + (&phase - &first * dilation) / stride;
        let (mut turn, mut turns) = (turn.clone(), Index::from(size).div_ceil(spacing));
        if sweep.count.fixed().is_some_and(|count| 2 * count < turns.constant()) {
            // Most taps would belong to windows past the last.
            (turn, turns) = (turn + (&latest + 1 - &sweep.count).greater(0).div_ceil(hop), sweep.count.clone());
        }
        astray = astray + phase % common;
        phases.push(space[n].lesser(stride));
        steps.push(space[n].div_ceil(stride));
        reduction.push(turns);
        taps.push(first + &turn * spacing);
        blocks.push(latest - turn * hop);
    }
    let element = x.load_or([&axes[..2], &taps, &blocks].concat(), Scalar::zero(ty), 2..x.rank()).cast(ty.computed());
    let term = choose(equal(Expr::index(astray), Expr::constant(0)), element.clone(), number(&element, 0));
    let sums = graph.reduce(&[&leading[..], &phases, &steps].concat(), reduction, Op::Add, term, |sum| sum.cast(ty))?;
    let strided = || axes[2..rank].iter().zip(windows).map(|(pixel, window)| (pixel, window.stride));
    let from = strided().map(|(pixel, stride)| pixel % stride).chain(strided().map(|(pixel, stride)| pixel / stride));
    graph.view(&sums, &[&leading[..], space].concat(), axes[..2].iter().cloned().chain(from).collect())
}

/// The greatest common divisor, and a number whose product with `a` leaves that modulo `b`.
fn gcd_with_cofactor(a: i64, b: i64) -> (i64, i64) {
    let (mut old, mut new) = ((a, 1), (b, 0));
    while new.0 != 0 {
        (old, new) = (new, (old.0 % new.0, old.1 - old.0 / new.0 * new.1));
    }
    old
}
