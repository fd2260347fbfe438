//! One regular part of a Shuffle, and how pieces are cut and composed.

use crate::index::{Func, Var, map};
use crate::{Index, Ranges};

/// How deep [`Piece::partition`] may cut. It trades finer bypasses against compile time.
const MOST_CUTS: u32 = 8;

/// The largest modulus by which a cut may de-interleave an axis. Each residue becomes a kernel with strided stores.
const MOST_RESIDUES: i64 = 8;

/// The coordinates `start + step * n` for each `n` below `count`. The step is positive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: Index,
    pub step: i64,
    pub count: Index,
}

/// A box of destinations, with a span for each axis of their bag. Its own axes count steps along the spans.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub spans: Vec<Span>,
    /// The source's coordinates in terms of the box's axes.
    pub source: Vec<Index>,
}

impl Piece {
    /// The piece that moves element `from` to element `into` at each point of `shape`, if the destinations form a box
    /// in a bag of shape `bag`.
    pub fn of_maps(shape: &[Index], from: &[Index], into: &[Index], bag: &[Index], outer: &Ranges) -> Option<Piece> {
        let ranges = outer.with_axes(shape);
        let into = ranges.simplify_all(into);
        let inverse = map::invert(&into, shape, outer)?;
        let span = |(index, extent): (&Index, &Index)| {
            let start = index.at(&vec![Index::ZERO; shape.len()]);
            let moving: Vec<usize> = (0..shape.len()).filter(|&axis| index.uses_axis(axis)).collect();
            let step = moving.first().and_then(|&axis| index.stride(Var::Axis(axis))?.fixed());
            match (&moving[..], step) {
                ([], _) => Span { start, step: 1, count: Index::ONE },
                (&[axis], Some(step)) => {
                    let count = shape[axis].clone();
                    Span { start: start + (&count - 1) * step.min(0), step: step.abs(), count }
                }
                _ => Span { start: Index::ZERO, step: 1, count: extent.clone() },
            }
        };
        let mut piece = Piece { spans: into.iter().zip(bag).map(span).collect(), source: Vec::new() };
        // The box holds every destination, so with as many points it holds nothing else.
        let counts = piece.counts();
        ranges.equal(&Index::product(&counts), &Index::product(shape)).then_some(())?;
        piece.source =
            outer.with_axes(&counts).simplify_all(&map::apply(from, &map::apply(&inverse, &piece.destination())));
        Some(piece)
    }

    pub fn counts(&self) -> Vec<Index> {
        self.spans.iter().map(|span| span.count.clone()).collect()
    }

    /// The destination's coordinates in terms of the box's axes.
    pub fn destination(&self) -> Vec<Index> {
        self.spans.iter().enumerate().map(|(axis, span)| Index::axis(axis) * span.step + &span.start).collect()
    }

    /// The source of a destination that is known to lie in the box.
    pub fn source_at(&self, destination: &[Index]) -> Vec<Index> {
        let steps: Vec<Index> =
            self.spans.iter().zip(destination).map(|(span, at)| (at - &span.start) / span.step).collect();
        map::apply(&self.source, &steps)
    }

    /// The source of a destination with fixed coordinates, if that lies in the box.
    pub(super) fn source_of(&self, destination: &[Index]) -> Option<Vec<Index>> {
        let ranges = Ranges::default();
        let inside = self.spans.iter().zip(destination).all(|(span, at)| span.holds(at, &ranges) == Some(true));
        inside.then(|| self.source_at(destination))
    }

    /// The part whose steps along `axis` are `first + step * n`, for `n` below `count`.
    fn part(&self, axis: usize, first: i64, step: i64, count: i64, outer: &Ranges) -> Piece {
        let mut part = self.clone();
        let span = &self.spans[axis];
        let stride = if count == 1 { 1 } else { span.step * step };
        part.spans[axis] = Span { start: &span.start + first * span.step, step: stride, count: count.into() };
        let mut steps = map::identity(self.spans.len());
        steps[axis] = Index::axis(axis) * step + first;
        part.source = outer.with_axes(&part.counts()).simplify_all(&map::apply(&self.source, &steps));
        part
    }

    /// `true` if all of the sources lie in the box, and `false` if none does. Otherwise the error is a source axis that
    /// is undecided.
    fn reads(&self, spans: &[Span], outer: &Ranges) -> Result<bool, usize> {
        let ranges = outer.with_axes(&self.counts());
        let answers: Vec<_> = spans.iter().zip(&self.source).map(|(span, at)| span.holds(at, &ranges)).collect();
        if answers.contains(&Some(false)) {
            return Ok(false);
        }
        answers.iter().position(Option::is_none).map_or(Ok(true), Err)
    }

    /// Cuts the piece into parts whose sources all lie in the box, and parts with none there.
    pub fn partition(&self, spans: &[Span], outer: &Ranges) -> Option<(Vec<Piece>, Vec<Piece>)> {
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        let mut open = vec![(self.clone(), 0)];
        while let Some((piece, cuts)) = open.pop() {
            match piece.reads(spans, outer) {
                Ok(true) => inside.push(piece),
                Ok(false) => outside.push(piece),
                Err(_) if cuts == MOST_CUTS => return None,
                Err(axis) => {
                    open.extend(piece.cut(axis, &spans[axis], outer)?.into_iter().rev().map(|part| (part, cuts + 1)))
                }
            }
        }
        Some((inside, outside))
    }

    /// Splits the piece, by residue or at a prefix, so that it is easier to prove for each part whether its source
    /// coordinate on `source_axis` lies in the span.
    fn cut(&self, source_axis: usize, span: &Span, outer: &Ranges) -> Option<Vec<Piece>> {
        let index = &self.source[source_axis];
        let moving = (0..self.spans.len()).filter(|&axis| index.uses_axis(axis));
        let axes: Vec<(usize, i64)> = moving.filter_map(|axis| Some((axis, self.spans[axis].count.fixed()?))).collect();
        let residues = |axis: usize, count: i64, period: i64| -> Vec<Piece> {
            let part = |first: i64| self.part(axis, first, period, (count - first + period - 1) / period, outer);
            (0..period.min(count)).map(part).collect()
        };
        for &(axis, count) in &axes {
            let mut period = span.step;
            index.for_each_call(&mut |func, a, b| {
                if func == Func::Mod && a.uses_axis(axis) {
                    period = period.max(b.fixed().unwrap_or(1));
                }
            });
            let settled = (index - &span.start) % span.step;
            if (2..=MOST_RESIDUES).contains(&period) && count > 1 && (period > span.step || settled.uses_axis(axis)) {
                return Some(residues(axis, count, period));
            }
        }
        axes.into_iter().find_map(|(axis, count)| {
            let decided = |length: i64| {
                let part = self.part(axis, 0, 1, length, outer);
                span.holds(&part.source[source_axis], &outer.with_axes(&part.counts())).is_some()
            };
            // The longest decided prefix, by bisection.
            let (mut length, mut too_long) = (0, count);
            while too_long - length > 1 {
                let middle = (length + too_long) / 2;
                if decided(middle) { length = middle } else { too_long = middle }
            }
            (length > 0)
                .then(|| vec![self.part(axis, 0, 1, length, outer), self.part(axis, length, 1, count - length, outer)])
        })
    }

    /// The composition with `earlier`, whose destinations must include all of this piece's sources.
    pub fn through(&self, earlier: &Piece, outer: &Ranges) -> Piece {
        let source = outer.with_axes(&self.counts()).simplify_all(&earlier.source_at(&self.source));
        Piece { spans: self.spans.clone(), source }
    }
}

impl Span {
    /// Whether the coordinate always or never lies in the span, if either can be proved.
    pub fn holds(&self, coordinate: &Index, ranges: &Ranges) -> Option<bool> {
        let (distance, reach) = (coordinate - &self.start, &self.count * self.step);
        match ranges.simplify(&(&distance % self.step)).fixed() {
            Some(1..) => Some(false),
            _ if ranges.outside(&distance, &reach) => Some(false),
            Some(0) if ranges.within(&distance, &reach) => Some(true),
            _ => None,
        }
    }
}
