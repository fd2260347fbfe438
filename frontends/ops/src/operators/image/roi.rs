//! Pools regions of interest, each into a small image of a fixed size. Channels come first.

use coco::expr::Lookup;
use coco::index::Var;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::common_type;
use crate::graph::expr::{apply, at_most, both, by_sign, choose, less, max, min, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::indexing::position;
use crate::sampling::{Interpolation, Outside, clamped};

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

    /// The start and the end, in pixels, of the box on axis 0 along the height (0) or the width (1).
    fn bounds(&self, graph: &Graph, axis: usize) -> [Expr; 2] {
        [3, 1].map(|back| {
            let bound = graph.read(self.boxes, vec![Index::axis(0), &self.boxes.shape[1] - back - axis as i64]);
            number(&bound, self.scale) * bound
        })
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
        let image = vec![Lookup { value: position(graph, images, vec![Index::axis(0)])?, extent: x.shape[0].clone() }];
        let n = |value: f64| Expr::number(ty, value);
        let (mut reduction, mut places, mut counts, mut taken, mut inside) = (vec![], vec![], vec![], vec![], vec![]);
        for axis in 0..2 {
            let [start, end] = self.bounds(graph, axis).map(|bound| bound - n(if half_pixel { 0.5 } else { 0.0 }));
            let length = if half_pixel { end - start.clone() } else { max(end - start.clone(), n(1.0)) };
            let bin = length / n(self.size[axis] as f64);
            let count = if samples > 0 { n(samples as f64) } else { max(apply(Op::Ceil, bin.clone()), n(0.0)) };
            reduction.push(if samples > 0 { samples.into() } else { most(graph, &shape[0], &count)? });
            let [own, step] = [2, 4].map(|first| Expr::index(Index::axis(first + axis)).cast(ty));
            let place = start + own * bin.clone() + (step.clone() + n(0.5)) * bin / count.clone();
            let extent = Expr::index(x.shape[2 + axis].clone()).cast(ty);
            inside.extend([at_most(n(-1.0), &place), at_most(&place, &extent)]);
            places.push(min(max(place, n(0.0)), extent - n(1.0)));
            taken.push(less(step, &count));
            counts.push(count);
        }
        let (at, total) = (vec![Var::Lookup(0).into(), Index::axis(1)], counts[0].clone() * counts[1].clone());
        if !greatest {
            let value = Interpolation::Linear.sample(x, at, image, &places, Outside::Edge);
            let term = choose(all(taken.into_iter().chain(inside)), value, n(0.0));
            return graph.reduce(&shape, reduction, Op::Add, term, |sum| (sum / max(total, n(1.0))).cast(x.ty));
        }
        let mut value = n(f64::NEG_INFINITY);
        for (row, upright) in Interpolation::Linear.taps(&places[0]) {
            for (column, across) in Interpolation::Linear.taps(&places[1]) {
                let pixel = [(row.clone(), &x.shape[2]), (column, &x.shape[3])]
                    .map(|(position, extent)| Lookup { value: clamped(position, extent), extent: extent.clone() });
                let at = [&at[..], &[Var::Lookup(1).into(), Var::Lookup(2).into()]].concat();
                value = max(value, upright.clone() * across * x.look_up(at, [&image[..], &pixel].concat()).cast(ty));
            }
        }
        let term = choose(all(taken), choose(all(inside), value, n(0.0)), n(f64::NEG_INFINITY));
        graph.reduce(&shape, reduction, Op::Max, term, |best| choose(less(n(0.0), total), best, n(0.0)).cast(x.ty))
    }

    /// Each bin takes the greatest of its whole pixels, or zero if it has none. A box starts with its image's number.
    pub fn max_pool(&self, graph: &mut Graph) -> Result<Tensor> {
        let (shape, x, ty) = (self.shape(graph, 5)?, self.x, self.x.ty.computed());
        let n = |value: f64| Expr::number(ty, value);
        let (mut inside, mut filled) = (Vec::new(), Vec::new());
        for axis in 0..2 {
            let round = |x: Expr| apply(Op::Trunc, by_sign(&x, n(-0.5), n(0.5)) + x);
            let [start, end] = self.bounds(graph, axis).map(round);
            let bin = max(end - start.clone() + n(1.0), n(1.0)) / n(self.size[axis] as f64);
            let [own, pixel] = [2, 4].map(|first| Expr::index(Index::axis(first + axis)).cast(ty));
            let low = max(apply(Op::Floor, own.clone() * bin.clone()) + start.clone(), n(0.0));
            let high =
                min(apply(Op::Ceil, (own + n(1.0)) * bin) + start, Expr::index(x.shape[2 + axis].clone()).cast(ty));
            inside.extend([at_most(low.clone(), pixel.clone()), less(pixel, &high)]);
            filled.push(less(low, high));
        }
        let value = graph.read(self.boxes, vec![Index::axis(0), Index::ZERO]).cast(Type::I64);
        let pixel = at!(x, value, Index::axis(1), Index::axis(4), Index::axis(5)).cast(ty);
        let term = choose(all(inside), pixel, Expr::constant(Scalar::lowest(ty)));
        graph.reduce(&shape, x.shape[2..].to_vec(), Op::Max, term, |best| choose(all(filled), best, n(0.0)).cast(x.ty))
    }
}

/// The greatest `count`, which is in terms of axis 0, among so many regions.
fn most(graph: &mut Graph, regions: &Index, count: &Expr) -> Result<Index> {
    let term = count.clone().cast(Type::I64);
    let most = graph.reduce(&[], vec![regions.clone()], Op::Max, term, |most| max(most, Expr::constant(0)))?;
    graph.define_one(&most, 0, SAMPLE_LIMIT)
}
