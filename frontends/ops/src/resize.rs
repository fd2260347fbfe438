//! Nearest and linear resizing.
//!
//! A source coordinate is written twice: as the exact ratio, which gives integer indices, and in the `f32` arithmetic
//! of the format's interpreter, which gives the weights and has the last word on which neighbour is nearest.

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Error, Expr, Index, Op, Result, Type};

use crate::elementwise::check_type;
use crate::formula::number;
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

/// What becomes of one axis.
#[derive(Clone, Debug)]
pub struct Target {
    pub extent: Index,
    /// Where it is not the ratio of the extents.
    pub scale: Option<f32>,
}

impl Target {
    pub fn sized(extent: &Index) -> Target {
        Target { extent: extent.clone(), scale: None }
    }

    /// The extent is rounded down.
    pub fn scaled(source: &Index, scale: f32) -> Result<Target> {
        let (up, down) = ratio(scale)?;
        let extent = match source.fixed() {
            Some(source) => ((source as f32 * scale) as i64).into(),
            // The product is taken in `f32`, which is exact only for a scale of few digits.
            None if down <= 256 => source * up / down,
            None => return Err(Error::unsupported(format!("a scale of {scale} needs fixed dimensions; use --shape"))),
        };
        Ok(Target { extent, scale: Some(scale) })
    }
}

/// A coordinate is a position times an extent and a small factor, which must not overflow.
pub(crate) fn check_axis(graph: &mut Graph, source: &Index, extent: &Index) -> Result<()> {
    graph.require_order(&Index::ONE, &source.lesser(extent), "an axis to resize is empty")?;
    graph.require_order(&(source * extent), &(1 << 59).into(), "an axis to resize is too long")
}

/// The scale as a fraction in its lowest terms.
pub(crate) fn ratio(scale: f32) -> Result<(i64, i64)> {
    ensure!(scale > 0.0 && scale.is_finite(), "a scale of {scale} is not a positive number");
    let fraction = (0..40).map(|shift| 1_i64 << shift).map(|down| (f64::from(scale) * down as f64, down));
    let found = fraction.into_iter().find(|(up, _)| up.fract() == 0.0).filter(|_| scale < 65536.0);
    found
        .map(|(up, down)| (up as i64, down))
        .ok_or_else(|| Error::unsupported(format!("a scale of {scale} is extreme")))
}

/// The source coordinate along one axis.
pub(crate) struct Coordinate {
    numerator: Index,
    denominator: Index,
    pub float: Expr,
    arithmetic: Arithmetic,
    /// The scale is `up / down`.
    up: Index,
    down: Index,
}

pub(crate) fn float(index: &Index) -> Expr {
    index.fixed().map_or_else(|| Expr::index(index.clone()).cast(Type::F32), |value| Expr::constant(value as f32))
}

impl Resize {
    pub(crate) fn coordinate(&self, x: &Index, source: &Index, target: &Target) -> Result<Coordinate> {
        let (extent, corners) = (&target.extent, self.transform == Transform::AlignCorners);
        let (up, down) = match (target.scale, extent.divide_exactly(source)) {
            _ if corners => ((extent - 1).greater(1), source - 1),
            (Some(scale), _) => ratio(scale).map(|(up, down)| (up.into(), down.into()))?,
            (None, Some(factor)) => (factor, Index::ONE),
            (None, None) => (extent.clone(), source.clone()),
        };
        let quotient = |a: &Index, b: &Index| match (a.fixed(), b.fixed()) {
            (Some(a), Some(b)) => Expr::constant(a as f32 / b as f32),
            _ => float(a) / float(b),
        };
        let scale = || quotient(&up, &down);
        let unscaled = |position: Expr| match self.arithmetic {
            Arithmetic::Multiplies => position * quotient(&down, &up),
            Arithmetic::Divides if corners => position * float(&down) / float(&up),
            Arithmetic::Divides => position / scale(),
        };
        let half = || Expr::constant(0.5_f32);
        let (centre, odd) = (unscaled(float(x) + half()), x * 2 + 1);
        let (numerator, denominator, float) = match self.transform {
            Transform::Asymmetric | Transform::AlignCorners => (x * &down, up.clone(), unscaled(float(x))),
            Transform::Centre => (odd * &down, &up * 2, centre),
            Transform::HalfPixel => (odd * &down - &up, &up * 2, centre - half()),
            Transform::PytorchHalfPixel => {
                let several = (extent - 1).lesser(1);
                ((odd * &down - &up) * &several, &up * 2, (centre - half()) * float(&several))
            }
            Transform::HalfPixelSymmetric => {
                let kept = float(extent) / (scale() * float(source));
                let offset = float(source) * half() * (Expr::constant(1.0_f32) - kept);
                ((odd - extent) * &down + (source - 1) * &up, &up * 2, offset + centre - half())
            }
        };
        Ok(Coordinate { numerator, denominator, float, arithmetic: self.arithmetic, up, down })
    }

    /// There is one target for each axis.
    pub fn apply(&self, graph: &mut Graph, x: &Tensor, targets: &[Target]) -> Result<Tensor> {
        ensure!(targets.len() == x.rank(), "{} scales or sizes do not suit shape {:?}", targets.len(), x.shape);
        let shape = graph.checked(x.ty, &targets.iter().map(|target| target.extent.clone()).collect::<Vec<_>>())?;
        if shape == x.shape {
            return Ok(x.clone());
        }
        let mut moved = Vec::new();
        for (axis, (source, target)) in x.shape.iter().zip(targets).enumerate() {
            let target = Target { extent: shape[axis].clone(), ..*target };
            if target.scale.is_none_or(|scale| scale == 1.0) && graph.equal(source, &target.extent) {
                continue;
            }
            check_axis(graph, source, &target.extent)?;
            moved.push((axis, self.coordinate(&Index::axis(axis), source, &target)?));
        }
        match self.method {
            Method::Nearest(rounding) => nearest(graph, x, &shape, &moved, rounding),
            Method::Linear => linear(graph, x, &shape, &moved),
        }
    }
}

impl Coordinate {
    /// The nearest position by exact and by float arithmetic, neither of them clamped.
    fn nearest(&self, graph: &Graph, rounding: Rounding) -> (Index, Expr) {
        let (n, d) = (&self.numerator, &self.denominator);
        let floor = Expr::apply(Op::Floor, [self.float.clone()]);
        let past_half = |op, slack: f32| {
            let further = match self.arithmetic {
                // ONNX Runtime takes what is nearly a half for one.
                Arithmetic::Divides => {
                    [Expr::constant(slack), self.float.clone() - floor.clone() - number(&floor, 0.5)]
                }
                // A subtraction could be fused with the multiplication, and so round differently.
                Arithmetic::Multiplies => [floor.clone() + number(&floor, 0.5), self.float.clone()],
            };
            Expr::apply(Op::Select, [Expr::apply(op, further), floor.clone() + number(&floor, 1), floor.clone()])
        };
        match rounding {
            Rounding::Floor => (n / d, floor),
            Rounding::Ceil => (n.div_ceil(d), Expr::apply(Op::Ceil, [self.float.clone()])),
            Rounding::HalfDown => ((n * 2 - d).div_ceil(d * 2), past_half(Op::Lt, 1e-6)),
            Rounding::HalfUp => ((n * 2 + d) / (d * 2), past_half(Op::Le, -1e-6)),
            Rounding::ByDirection if graph.ranges.less(&self.up, &self.down) => self.nearest(graph, Rounding::Ceil),
            Rounding::ByDirection => self.nearest(graph, Rounding::Floor),
        }
    }
}

fn clamp(value: Expr, last: Expr) -> Expr {
    Expr::apply(Op::Min, [Expr::apply(Op::Max, [value.clone(), number(&value, 0)]), last])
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
        let (exact, rounded) = coordinate.nearest(graph, rounding);
        let exact = ranges.simplify(&exact.greater(0).lesser(extent - 1));
        let value = clamp(rounded.cast(Type::I64), Expr::index(extent - 1));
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
    if moved.len() > 4 {
        return Err(Error::unsupported("linear resizing is limited to four axes"));
    }
    graph.compute(shape, blend(graph, x, moved, map::identity(x.rank())).cast(x.ty))
}

fn blend(graph: &Graph, x: &Tensor, moved: &[(usize, Coordinate)], at: Vec<Index>) -> Expr {
    let [(axis, coordinate), inner @ ..] = moved else { return graph.read(x, at) };
    let last = &x.shape[*axis] - 1;
    let lower = (&coordinate.numerator / &coordinate.denominator).greater(0).lesser(&last);
    // Where the float coordinate falls just outside the two neighbours, the line through them is just as near.
    let fraction = (clamp(coordinate.float.clone(), float(&last)) - float(&lower)).cast(x.ty.computed());
    let [a, b] = [lower.clone(), (lower + 1).lesser(last)].map(|position| {
        let mut at = at.clone();
        at[*axis] = position;
        blend(graph, x, inner, at)
    });
    a.clone() + (b - a) * fraction
}
