//! Resizing by a table of coordinates for each axis: cubic, antialiased, of a region, of integers, or by scales that
//! only the run knows.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Type};

use super::{Method, Resize, Scale, Target, check_axis, float, integers, ratio};
use crate::elementwise::{binary, cast, check_type, real_type};
use crate::graph::expr::{apply, both, choose, either, equal, int64, less, max, min, number};
use crate::graph::subscript::{fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};
use crate::sampling::{clamped, cubic, within};

/// The part of the source that the result shows.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    /// The starts and then the ends along `axes`, where 0 is the first element and 1 the last.
    pub bounds: &'a Tensor,
    pub axes: &'a [usize],
    /// The value of what lies outside the source.
    pub outside: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    pub resize: Resize,
    /// The coefficient of a cubic kernel, which takes the place of the linear one.
    pub cubic: Option<f32>,
    /// Widens the kernel along an axis that shrinks.
    pub antialias: bool,
    /// Gives no weight to what lies past the edge, instead of repeating the edge.
    pub exclude_outside: bool,
    /// Overrides the transform.
    pub region: Option<Region<'a>>,
}

/// The most axes along which integers are blended at once.
const MOST_BLENDED: usize = 4;
/// The unit of the weights that filter bytes, which ONNX Runtime holds in fixed point.
const ONE: i32 = 1 << 22;

/// An axis that is resized.
struct Moved<'a> {
    axis: usize,
    target: &'a Target,
    /// Where in the source each position of the result lies.
    places: Tensor,
}

impl Filter<'_> {
    /// There is one target for each axis.
    pub fn apply(&self, graph: &mut Graph, x: &Tensor, targets: &[Target]) -> Result<Tensor> {
        ensure!(targets.len() == x.rank(), "{} scales or sizes do not suit shape {:?}", targets.len(), x.shape);
        let (nearest, linear) =
            (matches!(self.resize.method, Method::Nearest(_)), self.cubic.is_none() && !self.antialias);
        let computed = targets.iter().any(|target| matches!(target.scale, Some(Scale::Computed(_))));
        let unchanged = self.unchanged(graph, x, targets);
        if self.region.is_none() && !computed && unchanged.is_none() && (nearest || linear && x.ty.is_float()) {
            return self.resize.apply(graph, x, targets);
        }
        let cropped = |axis: &usize| self.region.is_some_and(|region| region.axes.contains(axis));
        let mut axes: Vec<usize> =
            (0..x.rank()).filter(|axis| cropped(axis) || !targets[*axis].keeps(graph, &x.shape[*axis])).collect();
        if axes.is_empty() {
            return Ok(x.clone());
        }
        for &axis in &axes {
            check_axis(graph, &x.shape[axis], &targets[axis].extent)?;
        }
        let space = integers::space(x.rank(), &axes);
        let blended: Vec<usize> = (0..x.rank()).filter(|axis| axes.contains(axis) || space.contains(axis)).collect();
        let at_once = !nearest && linear && x.ty.is_integer() && blended.len() <= MOST_BLENDED;
        if at_once {
            axes = blended;
        }
        let moved = axes.into_iter().map(|axis| {
            let place = self.place(graph, &x.shape[axis], axis, &targets[axis], unchanged.clone())?;
            Ok(Moved { axis, target: &targets[axis], places: graph.compute(&[targets[axis].extent.clone()], place)? })
        });
        let moved: Vec<Moved> = moved.collect::<Result<_>>()?;
        if at_once {
            let places: Vec<_> =
                moved.iter().map(|each| (each.axis, graph.load(&each.places, vec![Index::axis(each.axis)]))).collect();
            let value = integers::blend(x, &places);
            let value = places.iter().fold(value, |value, (axis, place)| self.inside(place, &x.shape[*axis], value));
            return graph
                .compute(&targets.iter().map(|each| each.extent.clone()).collect::<Vec<_>>(), value.cast(x.ty));
        }
        if nearest {
            return moved.iter().try_fold(x.clone(), |result, moved| self.along(graph, &result, moved));
        }
        check_type(x.ty, Op::Add)?;
        let wide = cast(graph, x, if x.ty.is_float() { x.ty.computed() } else { x.ty })?;
        let result = moved.iter().rev().try_fold(wide, |result, moved| self.along(graph, &result, moved))?;
        cast(graph, &result, x.ty)
    }

    /// Whether the result has the source's shape although a scale is not 1, if that can be. It is then the source.
    fn unchanged(&self, graph: &Graph, x: &Tensor, targets: &[Target]) -> Option<Expr> {
        let pairs = || x.shape.iter().zip(targets);
        // A greater scale keeps only an extent of 1, and a smaller one only where extents are rounded, and fixed.
        let slight = |(source, target): (&Index, &Target)| match target.scale {
            Some(Scale::Fixed(scale)) => scale != 1.0 && (*source == target.extent || scale > 1.0 && scale < 1.5),
            Some(Scale::Computed(_)) => true,
            None => false,
        };
        let differs = |(a, b): (&Index, &Target)| graph.ranges.less(a, &b.extent) || graph.ranges.less(&b.extent, a);
        let possible = self.region.is_none() && pairs().any(slight) && !pairs().any(differs);
        pairs().map(|(source, target)| equal(int64(source), int64(&target.extent))).reduce(both).filter(|_| possible)
    }

    /// The value, unless the place lies outside the source of a region.
    fn inside(&self, place: &Expr, source: &Index, value: Expr) -> Expr {
        let Some(region) = self.region else { return value };
        let outside = either(less(place, number(place, 0)), less(float(&(source - 1)), place));
        choose(outside, number(&value, region.outside), value)
    }

    /// Where in the source the position of axis 0 lies.
    fn place(&self, graph: &Graph, source: &Index, axis: usize, target: &Target, same: Option<Expr>) -> Result<Expr> {
        let region = self.region.and_then(|region| Some((region, region.axes.iter().position(|own| *own == axis)?)));
        let Some((Region { bounds, axes, .. }, n)) = region else {
            let own = float(&Index::axis(0));
            if target.keeps(graph, source) {
                return Ok(own);
            }
            let unscaled = target.scale.as_ref().map(|scale| equal(scale.expr(), number(&own, 1)));
            // An antialiasing filter passes over each axis that keeps its extent.
            let same = if self.antialias { Some(equal(int64(source), int64(&target.extent))) } else { same };
            let place = self.resize.place(&Index::axis(0), source, target)?;
            return Ok(same.into_iter().chain(unscaled).fold(place, |place, kept| choose(kept, own.clone(), place)));
        };
        let sound = bounds.rank() == 1 && bounds.shape[0].is(2 * axes.len() as i64);
        ensure!(sound, "a region of shape {:?} does not suit {} axes", bounds.shape, axes.len());
        let [start, end] = [n, axes.len() + n].map(|n| graph.load(bounds, vec![(n as i64).into()]).cast(Type::F32));
        let (last, steps) = (float(&(source - 1)), float(&(&target.extent - 1)));
        let span = (end - start.clone()) * last.clone();
        let way = choose(
            less(number(&span, 0), &steps),
            float(&Index::axis(0)) * span.clone() / steps,
            span.clone() * number(&span, 0.5),
        );
        Ok(start * last + way)
    }

    fn along(&self, graph: &mut Graph, x: &Tensor, moved: &Moved) -> Result<Tensor> {
        let &Moved { axis, target, ref places } = moved;
        let (source, mut shape) = (&x.shape[axis], x.shape.clone());
        shape[axis] = target.extent.clone();
        let place = graph.load(places, vec![Index::axis(axis)]);
        let element = |position| fetch(x, replacing(map::identity(x.rank()), axis, clamped(position, source)));
        let finish = |value: Expr| self.inside(&place, source, value);
        if let Method::Nearest(rounding) = self.resize.method {
            let position = self.resize.round(&place, rounding, target);
            return graph.compute(&shape, finish(element(position.cast(Type::I64))));
        }

        let (up, down) = match target.scale {
            _ if !self.antialias => (Index::ONE, Index::ONE),
            Some(Scale::Fixed(scale)) => ratio(scale).map(|(up, down)| (up.into(), down.into()))?,
            // No scale that gives this extent is less.
            Some(Scale::Computed(_)) => (&target.extent * 2 - 1, source * 2),
            None => (target.extent.clone(), source.clone()),
        };
        let radius = if self.cubic.is_some() { 2 } else { 1 };
        let reach = (&down * radius).div_ceil(&up).greater(radius);
        let position =
            |place: &Expr, tap: &Index| apply(Op::Floor, place.clone()).cast(Type::I64) + Expr::index(tap + 1 - &reach);
        let (own, tap) = (graph.load(places, vec![Index::axis(0)]), Index::axis(1));
        let scale = target.scale.as_ref().filter(|_| self.antialias);
        let shrink = min(scale.map_or_else(|| float(&up) / float(&down), Scale::expr), number(&own, 1));
        let real = if x.ty.bits() < 32 { Type::F32 } else { real_type(x.ty) };
        let distance = apply(Op::Abs, (position(&own, &tap).cast(Type::F32) - own.clone()) * shrink).cast(real);
        let mut weight = match self.cubic {
            Some(coefficient) => cubic(distance, coefficient),
            None => max(number(&distance, 0), number(&distance, 1) - distance),
        };
        if self.exclude_outside {
            weight = choose(within(position(&own, &tap), source), weight.clone(), number(&weight, 0));
        }
        let weights = graph.compute(&[target.extent.clone(), &reach * 2], weight)?;
        let sums = reduce(graph, &weights, Reduction::Fold(Op::Add), &[1], true)?;
        let weights = binary(graph, Op::Div, &weights, &sums)?;
        let term = |tap: Index| {
            let element = element(position(&place, &tap));
            let weight = graph.load(&weights, vec![Index::axis(axis), tap]);
            if x.ty.bits() == 8 {
                let weight = apply(Op::Floor, weight * number(&place, ONE) + number(&place, 0.5));
                return element.cast(Type::I32) * weight.cast(Type::I32);
            }
            let term = element.cast(real) * weight.clone();
            // A NaN must not spread along an axis whose scale turns out 1, nor as far as the widest kernel.
            let computed = matches!(target.scale, Some(Scale::Computed(_)));
            if computed { choose(equal(&weight, number(&weight, 0)), weight, term) } else { term }
        };
        let finish = |sum: Expr| finish(rounded(sum, x.ty));
        // A reduction's wide tile would multiply the code for loads that go lane by lane.
        let written_out = (0..2 * radius).filter(|_| !self.antialias).map(|tap| term(tap.into())).reduce(|a, b| a + b);
        if let Some(sum) = written_out {
            return graph.compute(&shape, finish(sum));
        }
        let term = term(Index::axis(x.rank()));
        graph.reduce(&shape, vec![&reach * 2], Op::Add, term, finish)
    }
}

/// A weighted sum of elements of this type. Integers are rounded after each axis, halves up.
fn rounded(sum: Expr, ty: Type) -> Expr {
    let whole = match sum.ty() {
        _ if ty.is_float() => return sum,
        Type::I32 => Expr::apply(Op::FloorDiv, [sum.clone() + number(&sum, ONE / 2), number(&sum, ONE)]),
        _ => apply(Op::Floor, sum.clone() + number(&sum, 0.5)),
    };
    min(max(&whole, number(&whole, ty.limits().0 as f64)), number(&whole, ty.limits().1 as f64)).cast(ty)
}
