//! Reads images between their pixels, at places that other tensors hold. Channels come first.

use coco::index::map;
use coco::{Error, Expr, Index, Op, Result, Type};

use crate::elementwise::{check_type, common_type};
use crate::graph::expr::{apply, both, choose, less, max, min, number};
use crate::graph::subscript::{Subscript, fetch};
use crate::graph::{Graph, Tensor};
use crate::shape;
use crate::window::{Window, sweeps};

/// The most pixels that one sample may blend.
const BLEND_LIMIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// Halves go to the even neighbour.
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Zero,
    Edge,
    /// A mirror on the last pixel.
    Reflect,
    /// A mirror just past the last pixel.
    Symmetric,
}

/// The nearest `I64` position inside the extent.
pub(crate) fn clamped(position: Expr, extent: &Index) -> Expr {
    min(max(position, Expr::constant(0)), Expr::index(extent - 1))
}

pub(crate) fn within(position: Expr, extent: &Index) -> Expr {
    both(less(Expr::constant(-1), &position), less(position, Expr::index(extent.clone())))
}

/// The weight of Keys' cubic kernel at a distance that is not negative.
pub(crate) fn cubic(distance: Expr, coefficient: f32) -> Expr {
    let (x, n, a) = (|| distance.clone(), |value: f64| number(&distance, value), f64::from(coefficient));
    let near = (n(a + 2.0) * x() - n(a + 3.0)) * x() * x() + n(1.0);
    let far = n(a) * (x() - n(1.0)) * (x() - n(2.0)) * (x() - n(2.0));
    choose(less(x(), n(1.0)), near, choose(less(x(), n(2.0)), far, n(0.0)))
}

impl Interpolation {
    /// The positions along one axis that a sample blends, and their weights.
    pub(crate) fn taps(self, place: &Expr) -> Vec<(Expr, Expr)> {
        let floor = apply(Op::Floor, place.clone());
        let fraction = place.clone() - floor.clone();
        let at = |step: i32| (floor.clone() + number(place, step)).cast(Type::I64);
        match self {
            Interpolation::Nearest => vec![(apply(Op::Round, place.clone()).cast(Type::I64), number(place, 1))],
            Interpolation::Linear => vec![(at(0), number(place, 1) - fraction.clone()), (at(1), fraction)],
            Interpolation::Cubic => (-1..3)
                .map(|step| (at(step), cubic(apply(Op::Abs, fraction.clone() - number(place, step)), -0.75)))
                .collect(),
        }
    }

    /// The value of `pixel` at a place along each of the spatial `extents`.
    fn sample(self, pixel: &dyn Fn(Vec<Expr>) -> Expr, extents: &[Index], places: &[Expr], outside: Outside) -> Expr {
        let ([place, inner @ ..], [extent, others @ ..]) = (places, extents) else { return pixel(Vec::new()) };
        let term = |(position, weight): (Expr, Expr)| {
            let mirrored = |period: Index, last: Index| {
                let turn = Expr::apply(Op::FloorMod, [position.clone(), Expr::index(period)]);
                min(turn.clone(), Expr::index(last) - turn)
            };
            let value = match outside {
                Outside::Zero | Outside::Edge => clamped(position.clone(), extent),
                Outside::Reflect => mirrored((extent * 2 - 2).greater(1), extent * 2 - 2),
                Outside::Symmetric => mirrored(extent * 2, extent * 2 - 1),
            };
            let mut term = self.sample(&|rest| pixel([vec![value.clone()], rest].concat()), others, inner, outside);
            if self != Interpolation::Nearest {
                term = weight.cast(term.ty()) * term;
            }
            let zero = Expr::constant(coco::Scalar::zero(term.ty()));
            if outside == Outside::Zero { choose(within(position, extent), term, zero) } else { term }
        };
        self.taps(place).into_iter().map(term).reduce(|a, b| a + b).unwrap_or_else(|| place.clone())
    }

    /// Refuses an image that this cannot sample.
    pub(crate) fn check(self, graph: &mut Graph, x: &Tensor) -> Result<()> {
        ensure!(x.rank() > 2, "shape {:?} is not that of a batch of images", x.shape);
        if self != Interpolation::Nearest {
            check_type(x.ty, Op::Exp)?;
        }
        if self.taps(&Expr::constant(0.0_f32)).len().saturating_pow(x.rank() as u32 - 2) > BLEND_LIMIT {
            return Err(Error::unsupported(format!("a sample would blend more than {BLEND_LIMIT} pixels")));
        }
        x.shape[2..].iter().try_for_each(|extent| graph.require_order(&Index::ONE, extent, "the image is empty"))
    }
}

/// Images to take pixels from: a tensor, or a copy of it whose channels come last, so that vectors can take them.
pub(crate) struct Images {
    pixels: Tensor,
    channel_axis: usize,
}

impl Images {
    /// About `reads` pixels will be taken, each with its channels.
    pub fn new(graph: &mut Graph, x: &Tensor, reads: &Index) -> Result<Images> {
        /// Fewer channels fill too little of a vector.
        const LEAST_CHANNELS: i64 = 8;
        let pixels = &x.shape[0] * Index::product(&x.shape[2..]);
        let [reads, pixels, channels] = [reads, &pixels, &x.shape[1]].map(|count| graph.ranges.typical(count));
        // Copying a pixel costs about as much as reading it without vectors.
        if reads < pixels || channels < LEAST_CHANNELS {
            return Ok(Images { pixels: x.clone(), channel_axis: 1 });
        }
        // No pass undoes a copy into a variable.
        let moved = shape::move_axis(graph, x, 1, x.rank() - 1)?;
        Ok(Images { pixels: graph.variable_from(&moved)?.0, channel_axis: x.rank() - 1 })
    }

    pub fn pixel(&self, image: impl Into<Subscript>, channel: &Index, positions: Vec<Expr>) -> Expr {
        let mut at: Vec<Subscript> = [image.into()].into_iter().chain(positions.into_iter().map(Into::into)).collect();
        at.insert(self.channel_axis, channel.clone().into());
        fetch(&self.pixels, at).cast(self.pixels.ty.computed())
    }
}

/// The last axis of `grid` holds a place, last spatial axis first. The image reaches from -1 to 1, which with
/// `corners` are the centres of its outermost pixels.
pub fn grid_sample(
    graph: &mut Graph,
    x: &Tensor,
    grid: &Tensor,
    interpolation: Interpolation,
    outside: Outside,
    corners: bool,
) -> Result<Tensor> {
    interpolation.check(graph, x)?;
    let (rank, ty) = (x.rank(), check_type(grid.expect_rank(x.rank(), "the grid")?.ty, Op::Exp)?.computed());
    graph.require_equal(&grid.shape[0], &x.shape[0], "the grid and the image differ in their batch")?;
    graph.require_equal(&grid.shape[rank - 1], &(rank as i64 - 2).into(), "the grid does not suit the image's axes")?;
    let axes = map::identity(rank);
    let place = |axis: usize| {
        let place = graph.read(grid, [&axes[..1], &axes[2..], &[((rank - 1 - axis) as i64).into()]].concat());
        let (one, half, extent) = (number(&place, 1), number(&place, 0.5), Expr::index(x.shape[axis].clone()).cast(ty));
        if corners {
            (place + one.clone()) * half * (extent - one)
        } else {
            ((place + one.clone()) * extent - one) * half
        }
    };
    let places: Vec<Expr> = (2..rank).map(place).collect();
    let images = Images::new(graph, x, &Index::product(&grid.shape[..rank - 1]))?;
    let value =
        interpolation.sample(&|at| images.pixel(axes[0].clone(), &axes[1], at), &x.shape[2..], &places, outside);
    graph.compute(&[&x.shape[..2], &grid.shape[1..rank - 1]].concat(), value.cast(x.ty))
}

/// The grid for [`grid_sample`] that a batch of affine maps makes of the pixels of images of this shape.
pub fn affine_grid(graph: &mut Graph, maps: &Tensor, image: &[Index], corners: bool) -> Result<Tensor> {
    ensure!(image.len() > 2, "shape {image:?} is not that of a batch of images");
    let (ty, rank) = (check_type(maps.expect_rank(3, "the batch of maps")?.ty, Op::Exp)?.computed(), image.len() - 2);
    let count = Index::from(rank as i64);
    graph.require_extents(&maps.shape, &[&image[0], &count, &(&count + 1)], "the maps do not suit the image")?;
    let entry = |column: usize| graph.read(maps, vec![Index::axis(0), Index::axis(rank + 1), (column as i64).into()]);
    let value = (0..rank).fold(entry(rank), |sum, column| {
        let (twice, extent) = (Index::axis(rank - column) * 2, &image[rank + 1 - column]);
        let (up, down) = if corners { (twice, (extent - 1).greater(1)) } else { (twice + 1, extent.clone()) };
        sum + entry(column) * (Expr::index(up).cast(ty) / Expr::index(down).cast(ty) - Expr::number(ty, 1.0))
    });
    graph.compute(&[&image[..1], &image[2..], &[count]].concat(), value.cast(maps.ty))
}

/// What each element of a moved window sees: the axes are batch, channel and kernel element, then the window's
/// position. Each of `groups` runs of channels has its own offsets and its own mask, by which it is multiplied.
pub fn deformable_im2col(
    graph: &mut Graph,
    x: &Tensor,
    windows: &[Window],
    offsets: &Tensor,
    mask: Option<&Tensor>,
    groups: i64,
) -> Result<Tensor> {
    Interpolation::Linear.check(graph, x)?;
    let ty = common_type([x, offsets].into_iter().chain(mask))?;
    ensure!(groups > 0, "there are {groups} groups of offsets");
    graph.require_equal(&(&x.shape[1] % groups), &Index::ZERO, "the groups of offsets do not divide the channels")?;
    let sweeps = sweeps(graph, windows, &x.shape[2..])?;
    let kernel: Vec<Index> = windows.iter().map(|window| window.size.into()).collect();
    let (size, rank) = (Index::product(&kernel), windows.len() as i64);
    let shaped = |channels: Index| -> Vec<Index> {
        [x.shape[0].clone(), channels].into_iter().chain(sweeps.iter().map(|sweep| sweep.count.clone())).collect()
    };
    for (tensor, each) in [(offsets, rank)].into_iter().chain(mask.map(|mask| (mask, 1))) {
        let fault = "the offsets or the mask do not suit the windows";
        graph.require_shape(tensor, "an operand", &shaped(&size * groups * each), fault)?;
    }
    let images = Images::new(graph, x, &Index::product(&shaped(&size * (1 << rank))))?;
    // The channels of a group have an axis of their own, along which the places stay the same.
    let (axes, each) = (map::identity(x.rank() + 2), &x.shape[1] / groups);
    let (channel, element, position) = (&axes[1] * &each + &axes[2], &axes[3], &axes[4..]);
    let row = &axes[1] * &size + element;
    let read = |tensor: &Tensor, row: Index| graph.read(tensor, [&axes[..1], &[row], position].concat());
    let place = |(n, tap): (usize, &Index)| {
        Expr::index(windows[n].source(&sweeps[n], &position[n], tap)).cast(ty.computed())
            + read(offsets, &row * rank + n as i64)
    };
    let places: Vec<Expr> = map::unflatten(element, &kernel).iter().enumerate().map(place).collect();
    let pixel = |at| images.pixel(axes[0].clone(), &channel, at);
    let value = Interpolation::Linear.sample(&pixel, &x.shape[2..], &places, Outside::Zero);
    let value = mask.into_iter().fold(value, |value, mask| value * read(mask, row.clone()));
    let rest = &shaped(size)[1..];
    let samples = graph.compute(&[&[x.shape[0].clone(), groups.into(), each], rest].concat(), value.cast(ty))?;
    shape::reshape(graph, &samples, &[&x.shape[..2], rest].concat())
}
