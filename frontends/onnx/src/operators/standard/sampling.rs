//! Operators that read images at places which other tensors hold.

use coco::Result;
use ops::roi::Regions;
use ops::sampling::{self, Interpolation, Outside};
use ops::{Graph, Tensor, ensure};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("GridSample", grid_sample),
    One("AffineGrid", |g, n| {
        let image = g.indices(n.input(1)?, "the size")?;
        sampling::affine_grid(g, n.input(0)?, &image, n.flag("align_corners")?)
    }),
    One("RoiAlign", roi_align),
    One("MaxRoiPool", |g, n| {
        let size = n.required_ints("pooled_shape")?;
        ensure!(size.len() == 2, "`pooled_shape` has {} numbers, not 2", size.len());
        regions(n, [size[0], size[1]])?.max_pool(g)
    }),
];

const INTERPOLATIONS: &[(&str, Interpolation)] = &[
    ("linear", Interpolation::Linear),
    ("bilinear", Interpolation::Linear),
    ("nearest", Interpolation::Nearest),
    ("cubic", Interpolation::Cubic),
    ("bicubic", Interpolation::Cubic),
];

pub fn grid_sample(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let corners = node.flag("align_corners")?;
    let mirror = if corners { Outside::Reflect } else { Outside::Symmetric };
    let outside =
        node.choice("padding_mode", &[("zeros", Outside::Zero), ("border", Outside::Edge), ("reflection", mirror)])?;
    sampling::grid_sample(graph, node.input(0)?, node.input(1)?, node.choice("mode", INTERPOLATIONS)?, outside, corners)
}

fn regions<'a>(node: &'a Node, size: [i64; 2]) -> Result<Regions<'a>> {
    Ok(Regions { x: node.input(0)?, boxes: node.input(1)?, scale: node.float("spatial_scale", 1.0)?, size })
}

fn roi_align(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let transforms = [("", node.opset >= 16), ("half_pixel", true), ("output_half_pixel", false)];
    let half_pixel = node.choice("coordinate_transformation_mode", &transforms)?;
    let (samples, greatest) = (node.int("sampling_ratio", 0)?, node.choice("mode", &[("avg", false), ("max", true)])?);
    let regions = regions(node, [node.int("output_height", 1)?, node.int("output_width", 1)?])?;
    regions.align(graph, node.input(2)?, samples, half_pixel, greatest)
}
