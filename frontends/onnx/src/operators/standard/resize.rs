//! `Resize`, and `Upsample` before it.

use coco::{Error, Index, Op, Result};
use ops::resize::filter::{Filter, Region};
use ops::resize::{Arithmetic, Method, Resize, Rounding, Scale, Target, Transform};
use ops::{Graph, Tensor, ensure};

use crate::file::decode::required;
use crate::node::{Node, One, Row};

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
    let (antialias, exclude_outside) = (node.flag("antialias")?, node.flag("exclude_outside")?);
    Ok(Filter { resize, cubic, antialias, exclude_outside, region })
}

fn scaled(graph: &mut Graph, sources: &[Index], scales: Vec<Scale>) -> Result<Vec<Target>> {
    ensure!(scales.len() == sources.len(), "{} scales do not suit {} axes", scales.len(), sources.len());
    sources.iter().zip(scales).map(|(source, scale)| Target::scaled(graph, source, scale)).collect()
}

fn upsample(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let scales = match node.optional(1) {
        Some(list) => Scale::listed(graph, list, node.input(0)?.rank())?,
        None => required(node.floats("scales")?, "scales")?.iter().copied().map(Scale::Fixed).collect(),
    };
    by_scales(graph, node, scales)
}

pub fn by_scales(graph: &mut Graph, node: &Node, scales: Vec<Scale>) -> Result<Tensor> {
    let x = node.input(0)?;
    let targets = scaled(graph, &x.shape, scales)?;
    filter(node, Rounding::ByDirection, Transform::Asymmetric, None)?.apply(graph, x, &targets)
}

fn resize(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let axes = node.ints("axes")?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| x.axes(axes))?;
    let sources: Vec<Index> = axes.iter().map(|&axis| x.shape[axis].clone()).collect();
    // Before opset 13, an empty tensor stands for the input that is not used.
    let chosen = match [2, 3].map(|n| node.optional(n).filter(|list| !list.elements().is(0))) {
        [Some(list), None] => scaled(graph, &sources, Scale::listed(graph, list, axes.len())?)?,
        [None, Some(list)] => sized(graph, node, &sources, &graph.indices(list, "the sizes")?)?,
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

fn sized(graph: &mut Graph, node: &Node, sources: &[Index], sizes: &[Index]) -> Result<Vec<Target>> {
    ensure!(sizes.len() == sources.len(), "{} sizes do not suit {} axes", sizes.len(), sources.len());
    let policies = [("stretch", None), ("not_larger", Some(Op::Min)), ("not_smaller", Some(Op::Max))];
    match node.choice("keep_aspect_ratio_policy", &policies)? {
        Some(pick) => Target::proportional(graph, sources, sizes, pick),
        None => Ok(sizes.iter().map(Target::sized).collect()),
    }
}
