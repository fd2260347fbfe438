//! Resizing by a table of weights for each axis in turn: cubic, antialiased, of a region, or of integers.

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::{binary, cast, check_type};
use crate::formula::{apply, choose, less, max, min, number};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};
use crate::resize::{Method, Resize, Rounding, Target, check_axis, float, ratio};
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

impl Filter<'_> {
    /// There is one target for each axis.
    pub fn apply(&self, graph: &mut Graph, x: &Tensor, targets: &[Target]) -> Result<Tensor> {
        let nearest = matches!(self.resize.method, Method::Nearest(_));
        let plain = x.ty.is_float() && self.cubic.is_none() && !self.antialias;
        if self.region.is_none() && (nearest || plain) {
            return self.resize.apply(graph, x, targets);
        }
        ensure!(targets.len() == x.rank(), "{} scales or sizes do not suit shape {:?}", targets.len(), x.shape);
        let wide = if x.ty.bits() < 32 { Type::F32 } else { crate::elementwise::real_type(x.ty) };
        let mut result = if nearest { x.clone() } else { cast(graph, x, check_type(x.ty, Op::Add).map(|_| wide)?)? };
        for (axis, target) in targets.iter().enumerate() {
            let cropped = self.region.is_some_and(|region| region.axes.contains(&axis));
            if cropped || target.scale.is_some_and(|scale| scale != 1.0) || !graph.equal(&x.shape[axis], &target.extent)
            {
                check_axis(graph, &x.shape[axis], &target.extent)?;
                result = self.along(graph, &result, axis, target)?;
            }
        }
        if x.ty.is_float() || nearest {
            return cast(graph, &result, x.ty);
        }
        graph.compute(
            &result.shape,
            crate::quantised::saturate(graph.load(&result, map::identity(x.rank())), None, x.ty)?,
        )
    }

    /// Where in the source each position of the result lies.
    fn coordinates(&self, graph: &mut Graph, source: &Index, axis: usize, target: &Target) -> Result<Tensor> {
        let shape = [target.extent.clone()];
        let region = self.region.and_then(|region| Some((region, region.axes.iter().position(|own| *own == axis)?)));
        let Some((Region { bounds, axes, .. }, n)) = region else {
            return graph.compute(&shape, self.resize.coordinate(&Index::axis(0), source, target)?.float);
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
        graph.compute(&shape, start * last + way)
    }

    fn along(&self, graph: &mut Graph, x: &Tensor, axis: usize, target: &Target) -> Result<Tensor> {
        let (source, mut shape, mut at) = (&x.shape[axis], x.shape.clone(), map::identity(x.rank()));
        (shape[axis], at[axis]) = (target.extent.clone(), Var::Lookup(0).into());
        let coordinates = self.coordinates(graph, source, axis, target)?;
        let place = graph.load(&coordinates, vec![Index::axis(axis)]);
        let element =
            |position| x.look_up(at, vec![Lookup { value: clamped(position, source), extent: source.clone() }]);
        let finish = |value: Expr| {
            let Some(region) = self.region else { return value };
            let outside = [less(&place, number(&place, 0)), less(float(&(source - 1)), &place)];
            choose(Expr::apply(Op::Or, outside), number(&value, region.outside), value)
        };
        if let Method::Nearest(rounding) = self.resize.method {
            let position = match rounding {
                Rounding::Floor | Rounding::ByDirection => apply(Op::Floor, place.clone()),
                Rounding::Ceil => apply(Op::Ceil, place.clone()),
                Rounding::HalfDown => apply(Op::Ceil, place.clone() - number(&place, 0.5)),
                Rounding::HalfUp => apply(Op::Floor, place.clone() + number(&place, 0.5)),
            };
            return graph.compute(&shape, finish(element(position.cast(Type::I64))));
        }

        let (up, down) = match target.scale {
            _ if !self.antialias => (Index::ONE, Index::ONE),
            Some(scale) => ratio(scale).map(|(up, down)| (up.into(), down.into()))?,
            None => (target.extent.clone(), source.clone()),
        };
        let radius = if self.cubic.is_some() { 2 } else { 1 };
        let reach = (&down * radius).div_ceil(&up).greater(radius);
        let position = |place: &Expr, tap: usize| {
            apply(Op::Floor, place.clone()).cast(Type::I64) + Expr::index(Index::axis(tap) + 1 - &reach)
        };
        let own = graph.load(&coordinates, vec![Index::axis(0)]);
        let shrink = min(float(&up) / float(&down), number(&own, 1));
        let distance = apply(Op::Abs, (position(&own, 1).cast(Type::F32) - own.clone()) * shrink).cast(x.ty);
        let mut weight = match self.cubic {
            Some(coefficient) => cubic(distance, coefficient),
            None => max(number(&distance, 0), number(&distance, 1) - distance),
        };
        if self.exclude_outside {
            weight = choose(within(position(&own, 1), source), weight.clone(), number(&weight, 0));
        }
        let weights = graph.compute(&[target.extent.clone(), &reach * 2], weight)?;
        let sums = reduce(graph, &weights, Reduction::Fold(Op::Add), &[1], true)?;
        let weights = binary(graph, Op::Div, &weights, &sums)?;
        let term =
            element(position(&place, x.rank())) * graph.load(&weights, vec![Index::axis(axis), Index::axis(x.rank())]);
        graph.reduce(&shape, vec![&reach * 2], Op::Add, term, finish)
    }
}
