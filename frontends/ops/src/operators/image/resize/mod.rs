//! Nearest and linear resizing.
//!
//! A source coordinate is written twice: as the exact ratio, which gives integer indices, and in the `f32` arithmetic
//! of the format's interpreter, which gives the weights and has the last word on which neighbour is nearest.

pub mod filter;
mod integers;
mod target;

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Expr, Index, Op, Result, Type};

pub(crate) use self::target::ratio;
pub use self::target::{Scale, Target};
use crate::elementwise::check_type;
use crate::graph::expr::{apply, choose, int64, less, max, min, number};
use crate::graph::{Graph, Tensor};

/// The longest axis on which the two forms are compared at every position. Longer ones look their sources up.
const COMPARED: i64 = 1 << 14;

/// Where position `x` of the result lies in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// `x / scale`
    Asymmetric,
    /// `(x + 0.5) / scale`
    Centre,
    /// `(x + 0.5) / scale - 0.5`
    HalfPixel,
    /// As `HalfPixel`, but 0 where the result has one element.
    PytorchHalfPixel,
    /// As `HalfPixel`, moved so that the two centres meet.
    HalfPixelSymmetric,
    /// The first and the last elements meet.
    AlignCorners,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Floor,
    Ceil,
    HalfDown,
    HalfUp,
    /// `Ceil` when shrinking, and otherwise `Floor`.
    ByDirection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Nearest(Rounding),
    Linear,
}

/// How the interpreter scales a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// As ONNX Runtime, by the result's extent over the source's.
    Divides,
    /// As LiteRT, by the source's extent over the result's.
    Multiplies,
}

#[derive(Clone, Copy, Debug)]
pub struct Resize {
    pub method: Method,
    pub transform: Transform,
    pub arithmetic: Arithmetic,
}

/// A coordinate is a position times an extent and a small factor, which must not overflow.
pub(crate) fn check_axis(graph: &mut Graph, source: &Index, extent: &Index) -> Result<()> {
    graph.require_order(&Index::ONE, &source.lesser(extent), "an axis to resize is empty")?;
    graph.require_order(&(source * extent), &(1 << 59).into(), "an axis to resize is too long")
}

/// The source coordinate along one axis.
struct Coordinate {
    numerator: Index,
    denominator: Index,
    /// Already rounded, where the nearest element is taken.
    float: Expr,
    /// The scale is `up / down`.
    up: Index,
    down: Index,
}

pub(crate) fn float(index: &Index) -> Expr {
    index.fixed().map_or_else(|| Expr::index(index.clone()).cast(Type::F32), |value| Expr::constant(value as f32))
}

fn quotient(a: &Index, b: &Index) -> Expr {
    match (a.fixed(), b.fixed()) {
        (Some(a), Some(b)) => Expr::constant(a as f32 / b as f32),
        _ => float(a) / float(b),
    }
}

impl Resize {
    /// The scale as a fraction, which for a computed one is only near.
    fn fraction(&self, source: &Index, target: &Target) -> Result<(Index, Index)> {
        let extent = &target.extent;
        Ok(match (&target.scale, extent.divide_exactly(source)) {
            _ if self.transform == Transform::AlignCorners => ((extent - 1).greater(1), source - 1),
            (Some(Scale::Fixed(scale)), _) => ratio(*scale).map(|(up, down)| (up.into(), down.into()))?,
            (_, Some(factor)) => (factor, Index::ONE),
            (_, None) => (extent.clone(), source.clone()),
        })
    }

    /// The source coordinate of position `x`, in the interpreter's arithmetic.
    pub(crate) fn place(&self, x: &Index, source: &Index, target: &Target) -> Result<Expr> {
        let (extent, (up, down)) = (&target.extent, self.fraction(source, target)?);
        let scale = || target.scale.as_ref().map_or_else(|| quotient(&up, &down), Scale::expr);
        let unscaled = |position: Expr| match self.arithmetic {
            Arithmetic::Multiplies => position * quotient(&down, &up),
            Arithmetic::Divides if self.transform == Transform::AlignCorners => position * float(&down) / float(&up),
            Arithmetic::Divides => position / scale(),
        };
        let half = || Expr::constant(0.5_f32);
        let centre = unscaled(float(x) + half());
        Ok(match self.transform {
            Transform::Asymmetric | Transform::AlignCorners => unscaled(float(x)),
            Transform::Centre => centre,
            Transform::HalfPixel => centre - half(),
            Transform::PytorchHalfPixel => (centre - half()) * float(&(extent - 1).lesser(1)),
            Transform::HalfPixelSymmetric => {
                let kept = float(extent) / (scale() * float(source));
                let offset = float(source) * half() * (Expr::constant(1.0_f32) - kept);
                offset + centre - half()
            }
        })
    }

    fn coordinate(&self, x: &Index, source: &Index, target: &Target) -> Result<Coordinate> {
        let (extent, (up, down), odd) = (&target.extent, self.fraction(source, target)?, x * 2 + 1);
        let (numerator, denominator) = match self.transform {
            Transform::Asymmetric | Transform::AlignCorners => (x * &down, up.clone()),
            Transform::Centre => (odd * &down, &up * 2),
            Transform::HalfPixel => (odd * &down - &up, &up * 2),
            Transform::PytorchHalfPixel => ((odd * &down - &up) * (extent - 1).lesser(1), &up * 2),
            Transform::HalfPixelSymmetric => ((odd - extent) * &down + (source - 1) * &up, &up * 2),
        };
        Ok(Coordinate { numerator, denominator, float: self.place(x, source, target)?, up, down })
    }

    /// The whole number that is nearest to a place.
    pub(crate) fn round(&self, place: &Expr, rounding: Rounding, target: &Target) -> Expr {
        let floor = apply(Op::Floor, place.clone());
        let past_half = |op, slack: f32| {
            let further = match self.arithmetic {
                // ONNX Runtime takes what is nearly a half for one.
                Arithmetic::Divides => [Expr::constant(slack), place.clone() - floor.clone() - number(&floor, 0.5)],
                // A subtraction could be fused with the multiplication, and so round differently.
                Arithmetic::Multiplies => [floor.clone() + number(&floor, 0.5), place.clone()],
            };
            choose(Expr::apply(op, further), floor.clone() + number(&floor, 1), floor.clone())
        };
        let ceil = apply(Op::Ceil, place.clone());
        match (rounding, &target.scale) {
            (Rounding::Floor, _) | (Rounding::ByDirection, None) => floor,
            (Rounding::Ceil, _) => ceil,
            (Rounding::HalfDown, _) => past_half(Op::Lt, 1e-6),
            (Rounding::HalfUp, _) => past_half(Op::Le, -1e-6),
            (Rounding::ByDirection, Some(scale)) => choose(less(scale.expr(), number(place, 1)), ceil, floor),
        }
    }

    /// There is one target for each axis, and none has a computed scale.
    pub fn apply(&self, graph: &mut Graph, x: &Tensor, targets: &[Target]) -> Result<Tensor> {
        ensure!(targets.len() == x.rank(), "{} scales or sizes do not suit shape {:?}", targets.len(), x.shape);
        let shape = graph.checked(x.ty, &targets.iter().map(|target| target.extent.clone()).collect::<Vec<_>>())?;
        if shape == x.shape {
            return Ok(x.clone());
        }
        let mut moved = Vec::new();
        for (axis, (source, target)) in x.shape.iter().zip(targets).enumerate() {
            let target = Target { extent: shape[axis].clone(), ..target.clone() };
            if target.keeps(graph, source) {
                continue;
            }
            check_axis(graph, source, &target.extent)?;
            let mut coordinate = self.coordinate(&Index::axis(axis), source, &target)?;
            if let Method::Nearest(rounding) = self.method {
                coordinate.float = self.round(&coordinate.float, rounding, &target);
            }
            moved.push((axis, coordinate));
        }
        match self.method {
            Method::Nearest(rounding) => nearest(graph, x, &shape, &moved, rounding),
            Method::Linear => linear(graph, x, &shape, &moved),
        }
    }
}

impl Coordinate {
    /// The nearest position by exact arithmetic, not clamped.
    fn nearest(&self, graph: &Graph, rounding: Rounding) -> Index {
        let (n, d) = (&self.numerator, &self.denominator);
        match rounding {
            Rounding::ByDirection if graph.ranges.less(&self.up, &self.down) => n.div_ceil(d),
            Rounding::Floor | Rounding::ByDirection => n / d,
            Rounding::Ceil => n.div_ceil(d),
            Rounding::HalfDown => (n * 2 - d).div_ceil(d * 2),
            Rounding::HalfUp => (n * 2 + d) / (d * 2),
        }
    }
}

fn nearest(
    graph: &mut Graph,
    x: &Tensor,
    shape: &[Index],
    moved: &[(usize, Coordinate)],
    rounding: Rounding,
) -> Result<Tensor> {
    let (ranges, mut at) = (graph.ranges.with_axes(shape), map::identity(x.rank()));
    let (mut lookups, mut repeats) = (Vec::new(), true);
    for (axis, coordinate) in moved {
        let (axis, extent) = (*axis, &x.shape[*axis]);
        let exact = ranges.simplify(&coordinate.nearest(graph, rounding).greater(0).lesser(extent - 1));
        let value = min(max(coordinate.float.clone().cast(Type::I64), int64(0)), Expr::index(extent - 1));
        let agree_at = |position: i64| {
            let point = vec![position.into(); axis + 1];
            graph.value(&value, &point, &[]).and_then(|found| found.index()) == Some(exact.at(&point))
        };
        let binary = |index: &Index| index.fixed().is_some_and(|value| value.count_ones() == 1);
        let agree = match shape[axis].fixed().filter(|count| *count <= COMPARED) {
            Some(count) => (0..count).all(agree_at),
            None => binary(&coordinate.up) && binary(&coordinate.down),
        };
        let factor = shape[axis].divide_exactly(extent);
        repeats &= agree && factor.is_some_and(|factor| ranges.equal(&exact, &(Index::axis(axis) / factor)));
        at[axis] = if agree { exact } else { Var::Lookup(lookups.len()).into() };
        lookups.extend((!agree).then(|| Lookup { value, extent: extent.clone() }));
    }
    if repeats { graph.view(x, shape, at) } else { graph.compute(shape, x.look_up(at, lookups)) }
}

fn linear(graph: &mut Graph, x: &Tensor, shape: &[Index], moved: &[(usize, Coordinate)]) -> Result<Tensor> {
    check_type(x.ty, Op::Exp)?;
    unsupported_if!(moved.len() > 4, "linear resizing is limited to four axes");
    graph.compute(shape, blend(graph, x, moved, map::identity(x.rank())).cast(x.ty))
}

fn blend(graph: &Graph, x: &Tensor, moved: &[(usize, Coordinate)], at: Vec<Index>) -> Expr {
    let [(axis, coordinate), inner @ ..] = moved else { return graph.read(x, at) };
    let last = &x.shape[*axis] - 1;
    let lower = (&coordinate.numerator / &coordinate.denominator).greater(0).lesser(&last);
    // Where the float coordinate falls just outside the two neighbours, the line through them is just as near.
    let fraction =
        (min(max(&coordinate.float, float(&Index::ZERO)), float(&last)) - float(&lower)).cast(x.ty.computed());
    let [a, b] = [lower.clone(), (lower + 1).lesser(last)].map(|position| {
        let mut at = at.clone();
        at[*axis] = position;
        blend(graph, x, inner, at)
    });
    a.clone() + (b - a) * fraction
}
