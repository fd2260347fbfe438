//! `Resize`, and `Upsample` before it.

use coco::{Error, Index, Result};
use ops::filtering::{Filter, Region};
use ops::resize::{Arithmetic, Method, Resize, Rounding, Target, Transform};
use ops::{Graph, Tensor, ensure, fixed};

use super::Row::{self, One};
use crate::node::{Node, required};

pub const ROWS: &[Row] =
    &[One("Upsample", upsample), One("Resize", |g, n| if n.opset < 11 { upsample(g, n) } else { resize(g, n) })];

const TRANSFORMS: &[(&str, Transform)] = &[
    ("half_pixel", Transform::HalfPixel),
    ("half_pixel_symmetric", Transform::HalfPixelSymmetric),
    ("pytorch_half_pixel", Transform::PytorchHalfPixel),
    ("tf_half_pixel_for_nn", Transform::Centre),
    ("align_corners", Transform::AlignCorners),
    ("asymmetric", Transform::Asymmetric),
];

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", Rounding::HalfDown),
    ("round_prefer_ceil", Rounding::HalfUp),
    ("floor", Rounding::Floor),
    ("ceil", Rounding::Ceil),
];

fn filter<'a>(node: &Node, rounding: Rounding, transform: Transform, region: Option<Region<'a>>) -> Result<Filter<'a>> {
    let cubic = Some(node.float("cubic_coeff_a", -0.75)?);
    let linear = (Method::Linear, None);
    let modes = [
        ("nearest", (Method::Nearest(rounding), None)),
        ("linear", linear),
        ("bilinear", linear),
        ("cubic", (Method::Linear, cubic)),
    ];
    let (method, cubic) = node.choice("mode", &modes)?;
    let resize = Resize { method, transform, arithmetic: Arithmetic::Divides };
    Ok(Filter {
        resize,
        cubic,
        antialias: node.flag("antialias")?,
        exclude_outside: node.flag("exclude_outside")?,
        region,
    })
}

fn scales(graph: &Graph, scales: &Tensor) -> Result<Vec<f32>> {
    Ok(graph.numbers(scales, "the scales")?.iter().map(|scale| scale.to_f64() as f32).collect())
}

fn scaled(sources: &[Index], scales: &[f32]) -> Result<Vec<Target>> {
    ensure!(scales.len() == sources.len(), "{} scales do not suit {} axes", scales.len(), sources.len());
    sources.iter().zip(scales).map(|(source, &scale)| Target::scaled(source, scale)).collect()
}

fn upsample(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let scales = match node.optional(1) {
        Some(list) => scales(graph, list)?,
        None => required(node.floats("scales")?, "scales")?.to_vec(),
    };
    by_scales(graph, node, &scales)
}

pub fn by_scales(graph: &mut Graph, node: &Node, scales: &[f32]) -> Result<Tensor> {
    let x = node.input(0)?;
    filter(node, Rounding::ByDirection, Transform::Asymmetric, None)?.apply(graph, x, &scaled(&x.shape, scales)?)
}

fn resize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let axes = node.ints("axes")?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| x.axes(axes))?;
    let sources: Vec<Index> = axes.iter().map(|&axis| x.shape[axis].clone()).collect();
    // Before opset 13, an empty tensor stands for the input that is not used.
    let chosen = match [2, 3].map(|n| node.optional(n).filter(|list| !list.elements().is(0))) {
        [Some(list), None] => scaled(&sources, &scales(graph, list)?)?,
        [None, Some(list)] => sized(node, &sources, &graph.indices(list, "the sizes")?)?,
        _ => return Err(Error::invalid("it needs either scales or sizes")),
    };
    let mut targets: Vec<Target> = x.shape.iter().map(Target::sized).collect();
    axes.iter().zip(chosen).for_each(|(&axis, target)| targets[axis] = target);
    let (transform, region) = match node.text("coordinate_transformation_mode")?.as_deref() {
        Some("tf_crop_and_resize") => {
            let outside = node.float("extrapolation_value", 0.0)?;
            (Transform::AlignCorners, Some(Region { bounds: node.input(1)?, axes: &axes, outside }))
        }
        _ => (node.choice("coordinate_transformation_mode", TRANSFORMS)?, None),
    };
    filter(node, node.choice("nearest_mode", ROUNDINGS)?, transform, region)?.apply(graph, x, &targets)
}

fn sized(node: &Node, sources: &[Index], sizes: &[Index]) -> Result<Vec<Target>> {
    ensure!(sizes.len() == sources.len(), "{} sizes do not suit {} axes", sizes.len(), sources.len());
    type Pick = fn(f32, f32) -> f32;
    let policies: [(&str, Option<Pick>); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let Some(pick) = node.choice("keep_aspect_ratio_policy", &policies)? else {
        return Ok(sizes.iter().map(Target::sized).collect());
    };
    let numbers =
        |list: &[Index]| list.iter().map(|n| Ok(fixed(n, "an aspect ratio")? as f32)).collect::<Result<Vec<_>>>();
    let sources = numbers(sources)?;
    let scale = numbers(sizes)?.iter().zip(&sources).map(|(size, source)| size / source).reduce(pick).unwrap_or(1.0);
    Ok(sources
        .iter()
        .map(|source| Target { extent: ((source * scale).round() as i64).into(), scale: Some(scale) })
        .collect())
}
