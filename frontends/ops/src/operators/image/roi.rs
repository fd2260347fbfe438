//! Pools regions of interest, each into a small image of a fixed size. Channels come first.

use coco::index::map;
use coco::{Dim, Expr, Index, Op, Result, Scalar, Type};

use crate::compaction;
use crate::control::{self, Step, Trips};
use crate::elementwise::common_type;
use crate::graph::expr::{apply, at_most, both, by_sign, choose, equal, int64, less, max, min, number};
use crate::graph::subscript::{Subscript, at, replacing};
use crate::graph::{Graph, Tensor};
use crate::indexing::position;
use crate::sampling::{Images, Interpolation, clamped};

/// The most samples along an axis of a bin. A box so much larger than any image fails the run instead of stalling it.
const SAMPLE_LIMIT: i64 = 1 << 14;

#[derive(Clone, Copy, Debug)]
pub struct Regions<'a> {
    pub x: &'a Tensor,
    /// Each row ends in left, top, right and bottom.
    pub boxes: &'a Tensor,
    /// From the boxes' units to pixels.
    pub scale: f32,
    /// The height and the width of each result.
    pub size: [i64; 2],
}

fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    conditions.into_iter().reduce(both).unwrap_or_else(|| Expr::constant(true))
}

impl Regions<'_> {
    /// The result's shape, if the boxes have so many columns.
    fn shape(&self, graph: &mut Graph, columns: i64) -> Result<Vec<Index>> {
        Interpolation::Linear.check(graph, self.x.expect_rank(4, "the image")?)?;
        common_type([self.x, self.boxes.expect_rank(2, "the list of regions")?])?;
        graph.require_equal(&self.boxes.shape[1], &columns.into(), "a region has the wrong number of elements")?;
        graph.require_order(&Index::ONE, &self.x.shape[0], "there is no image")?;
        ensure!(self.size.iter().all(|size| *size > 0), "the result's size {:?} is not positive", self.size);
        Ok(vec![self.boxes.shape[0].clone(), self.x.shape[1].clone(), self.size[0].into(), self.size[1].into()])
    }

    /// The start and the end, in pixels, of a box along the height (0) or the width (1).
    fn bounds(&self, region: &Subscript, axis: usize) -> [Expr; 2] {
        [3, 1].map(|back| {
            let bound = at!(self.boxes, region, &self.boxes.shape[1] - back - axis as i64).cast(self.x.ty.computed());
            number(&bound, self.scale) * bound
        })
    }

    fn images(&self, graph: &mut Graph) -> Result<Images> {
        /// About how many pixels a bin reads.
        const READS: i64 = 16;
        Images::new(graph, self.x, &(&self.boxes.shape[0] * self.size[0] * self.size[1] * READS))
    }

    /// The channel on axis 1 of the nearest pixel of an image.
    fn pixel(&self, images: &Images, image: Expr, positions: [Expr; 2]) -> Expr {
        let inside = positions.into_iter().zip(&self.x.shape[2..]).map(|(position, extent)| clamped(position, extent));
        images.pixel(image, &Index::axis(1), inside.collect())
    }

    /// Pools boxes that take equally many steps in a bin together, so that none pays for a larger one. `steps` holds
    /// each box's `I64` count along the height and the width, and a count past `most` fails the run. `pool` gets the
    /// images, the box on axis 0, the result's shape and the counts.
    fn by_size(
        &self,
        graph: &mut Graph,
        shape: &[Index],
        (steps, most): ([Tensor; 2], i64),
        pool: impl Fn(&mut Graph, &Images, &Subscript, &[Index], Vec<Index>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if shape[0].is(0) {
            return graph.filled(shape, Scalar::zero(self.x.ty));
        }
        let (list, place, images) = (&shape[..1], Index::axis(0), self.images(graph)?);
        let radix = int64(Dim::LIMIT + 1);
        let [down, across] = steps.map(|steps| min(max(at!(steps, place), int64(0)), int64(Dim::LIMIT)));
        let (sizes, none) = (graph.compute(list, down * radix.clone() + across)?, Expr::constant(i64::MAX));
        let size = at!(sizes, place);
        let next = |graph: &mut Graph, last: Expr| {
            let term = choose(less(last, &size), size.clone(), none.clone());
            graph.reduce(&[], list.to_vec(), Op::Min, term, |next| next)
        };
        let (result, first) = (graph.variable(self.x.ty, shape)?, next(graph, int64(-1))?);
        control::repeat(graph, &Trips::at_most(&shape[0]), &[first], |graph, _, carried| {
            let own = at!(carried[0]);
            let [down, across] = [Op::Div, Op::Rem].map(|op| Expr::apply(op, [own.clone(), radix.clone()]));
            let counts = graph.compute(&[2.into()], choose(equal(int64(&place), int64(0)), down, across))?;
            let counts = graph.define(&counts, 0, most)?;
            let members = graph.compute(list, equal(&size, &own))?;
            let members = compaction::positions(graph, &members)?;
            let (region, shape) = (at!(members, place), [&members.shape, &shape[1..]].concat());
            let pooled = pool(graph, &images, &region.clone().into(), &shape, counts)?;
            graph.ordered(result.store(&shape, replacing(map::identity(4), 0, region), graph.load_each(&pooled)))?;
            let next = next(graph, own)?;
            let more = graph.compute(&[], less(at!(next), &none))?;
            Ok(Step { proceed: graph.define_condition(&more)?, carried: vec![next], stacked: Vec::new() })
        })?;
        graph.current(&result)
    }

    /// Each bin takes the mean, or with `greatest` the greatest weighted pixel, of a square of linear samples.
    /// `samples` is their number along an axis, or 0 for about one a pixel. `images` says where each box lies.
    pub fn align(
        &self,
        graph: &mut Graph,
        images: &Tensor,
        samples: i64,
        half_pixel: bool,
        greatest: bool,
    ) -> Result<Tensor> {
        let (shape, x, ty) = (self.shape(graph, 4)?, self.x, self.x.ty.computed());
        graph.require_shape(
            images,
            "the list of batch indices",
            &[&shape[0]],
            "there is not one batch index for each region",
        )?;
        let numbers = position(graph, images, vec![Index::axis(0)])?;
        let (numbers, n) = (graph.compute(&shape[..1], numbers)?, |value: f64| Expr::number(ty, value));
        // Where the box starts, the length of a bin, and its number of samples.
        let bins = |region: &Subscript, axis: usize| {
            let [start, end] = self.bounds(region, axis).map(|bound| bound - n(if half_pixel { 0.5 } else { 0.0 }));
            let length = if half_pixel { end - start.clone() } else { max(end - start.clone(), n(1.0)) };
            let bin = length / n(self.size[axis] as f64);
            let count = if samples > 0 { n(samples as f64) } else { max(apply(Op::Ceil, bin.clone()), n(0.0)) };
            [start, bin, count]
        };
        let pool = |graph: &mut Graph, images: &Images, region: &Subscript, shape: &[Index], steps: Vec<Index>| {
            let (mut taps, mut inside, mut total) = (Vec::new(), Vec::new(), n(1.0));
            for axis in 0..2 {
                let [start, bin, count] = bins(region, axis);
                let [own, step] = [2, 4].map(|first| int64(Index::axis(first + axis)).cast(ty));
                let place = start + own * bin.clone() + (step + n(0.5)) * bin / count.clone();
                let extent = int64(&x.shape[2 + axis]).cast(ty);
                inside.extend([at_most(n(-1.0), &place), at_most(&place, &extent)]);
                taps.push(Interpolation::Linear.taps(&min(max(place, n(0.0)), extent - n(1.0))));
                total = total * count;
            }
            let op = if greatest { Op::Max } else { Op::Add };
            let corner = |row: usize, column: usize| {
                let ((row, upright), (column, across)) = (taps[0][row].clone(), taps[1][column].clone());
                upright * across * self.pixel(images, at!(numbers, region), [row, column])
            };
            let [top, bottom] = [0, 1].map(|row| Expr::apply(op, [corner(row, 0), corner(row, 1)]));
            let term = choose(all(inside), Expr::apply(op, [top, bottom]), n(0.0));
            graph.reduce(shape, steps, op, term, |all| {
                if greatest { choose(less(n(0.0), total), all, n(0.0)) } else { all / max(total, n(1.0)) }.cast(x.ty)
            })
        };
        let each = Index::axis(0).into();
        if samples > 0 {
            let images = self.images(graph)?;
            return pool(graph, &images, &each, &shape, vec![samples.into(); 2]);
        }
        let [down, across] =
            [0, 1].map(|axis| graph.compute(&shape[..1], bins(&each, axis)[2].clone().cast(Type::I64)));
        self.by_size(graph, &shape, ([down?, across?], SAMPLE_LIMIT), pool)
    }

    /// Each bin takes the greatest of its whole pixels, or zero if it has none. A box starts with its image's number.
    pub fn max_pool(&self, graph: &mut Graph) -> Result<Tensor> {
        let (shape, x, ty) = (self.shape(graph, 5)?, self.x, self.x.ty.computed());
        let n = |value: f64| Expr::number(ty, value);
        // The first pixel of a bin, and the one past its last.
        let pixels = |region: &Subscript, axis: usize, own: Index| {
            let round = |x: Expr| apply(Op::Trunc, by_sign(&x, n(-0.5), n(0.5)) + x);
            let ([start, end], own) = (self.bounds(region, axis).map(round), int64(own).cast(ty));
            let bin = max(end - start.clone() + n(1.0), n(1.0)) / n(self.size[axis] as f64);
            let low = max(apply(Op::Floor, own.clone() * bin.clone()) + start.clone(), n(0.0));
            (low, min(apply(Op::Ceil, (own + n(1.0)) * bin) + start, int64(&x.shape[2 + axis]).cast(ty)))
        };
        let [down, across] = [0, 1].map(|axis| {
            let (low, high) = pixels(&Index::axis(0).into(), axis, Index::axis(1));
            graph.reduce(&shape[..1], vec![shape[2 + axis].clone()], Op::Max, (high - low).cast(Type::I64), |most| most)
        });
        self.by_size(graph, &shape, ([down?, across?], Dim::LIMIT), |graph, images, region, shape, steps| {
            let bins = [0, 1].map(|axis| pixels(region, axis, Index::axis(2 + axis)));
            // A narrower bin takes its last pixel again.
            let [row, column] = [0, 1].map(|axis| {
                let (low, high) = bins[axis].clone();
                min(low + int64(Index::axis(4 + axis)).cast(ty), high - n(1.0)).cast(Type::I64)
            });
            let pixel = self.pixel(images, at!(self.boxes, region, Index::ZERO), [row, column]);
            let filled = all(bins.map(|(low, high)| less(low, high)));
            graph.reduce(shape, steps, Op::Max, pixel, |best| choose(filled, best, n(0.0)).cast(x.ty))
        })
    }
}
