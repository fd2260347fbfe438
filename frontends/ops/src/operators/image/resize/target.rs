//! The extents that resizing gives, worked out in `f32` as ONNX Runtime does.

use coco::{Dim, Error, Expr, Index, Op, Result, Type};

use super::float;
use crate::graph::expr::{apply, at_most, choose, number};
use crate::graph::{Graph, Tensor};

#[derive(Clone, Debug)]
pub enum Scale {
    Fixed(f32),
    /// An `F32` that depends on data or on open dimensions.
    Computed(Expr),
}

impl Scale {
    /// The elements of a list, of which some may be known and others not.
    pub fn listed(graph: &Graph, list: &Tensor, count: usize) -> Result<Vec<Scale>> {
        let suits = list.rank() == 1 && list.shape[0].is(count as i64);
        ensure!(suits, "scales of shape {:?} do not suit {count} axes", list.shape);
        let scale = |n: i64| Scale::of(graph, graph.load(list, vec![n.into()]).cast(Type::F32));
        Ok((0..count as i64).map(scale).collect())
    }

    fn of(graph: &Graph, value: Expr) -> Scale {
        let known = graph.value(&value, &[], &[]).and_then(|element| element.number());
        known.map_or(Scale::Computed(value), |number| Scale::Fixed(number.to_f64() as f32))
    }

    pub(crate) fn expr(&self) -> Expr {
        match self {
            Scale::Fixed(scale) => Expr::constant(*scale),
            Scale::Computed(scale) => scale.clone(),
        }
    }
}

/// What becomes of one axis.
#[derive(Clone, Debug)]
pub struct Target {
    pub extent: Index,
    /// Where it is not the ratio of the extents.
    pub scale: Option<Scale>,
}

impl Target {
    pub fn sized(extent: &Index) -> Target {
        Target { extent: extent.clone(), scale: None }
    }

    /// The extent is rounded down.
    pub fn scaled(graph: &mut Graph, source: &Index, scale: Scale) -> Result<Target> {
        let fraction = if let Scale::Fixed(scale) = scale { Some(ratio(scale)?) } else { None };
        let extent = match fraction {
            // The product is exact for a scale of few digits.
            Some((up, down)) if down <= 256 && source.fixed().is_none() => source * up / down,
            _ => extent(graph, float(source) * scale.expr())?,
        };
        Ok(Target { extent, scale: Some(scale) })
    }

    /// One scale for all the axes: the least (`Op::Min`) or greatest (`Op::Max`) of those that the sizes ask for.
    /// The extents are rounded to the nearest, and halves up.
    pub fn proportional(graph: &mut Graph, sources: &[Index], sizes: &[Index], pick: Op) -> Result<Vec<Target>> {
        let scales = sizes.iter().zip(sources).map(|(size, source)| float(size) / float(source));
        let scale = scales.reduce(|a, b| Expr::apply(pick, [a, b])).unwrap_or_else(|| Expr::constant(1.0_f32));
        let scale = Scale::of(graph, scale);
        let target = |source: &Index| {
            let product = float(source) * scale.expr();
            let floor = apply(Op::Floor, product.clone());
            let up = at_most(floor.clone() + number(&floor, 0.5), product);
            let extent = extent(graph, choose(up, floor.clone() + number(&floor, 1), floor))?;
            Ok(Target { extent, scale: Some(scale.clone()) })
        };
        sources.iter().map(target).collect()
    }

    /// Whether the axis stays as it is in every run.
    pub(crate) fn keeps(&self, graph: &Graph, source: &Index) -> bool {
        matches!(self.scale, None | Some(Scale::Fixed(1.0))) && graph.equal(source, &self.extent)
    }
}

/// The whole part of a float, as a dimension of its own unless it is known.
fn extent(graph: &mut Graph, value: Expr) -> Result<Index> {
    let whole = graph.compute(&[], value.cast(Type::I64))?;
    graph.define_one(&whole, 0, Dim::LIMIT)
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
