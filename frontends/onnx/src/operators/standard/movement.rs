//! Operators that move elements.

use coco::{Index, Result};
use ops::padding::{self, Border};
use ops::pixel_shuffle::Blocks;
use ops::slicing::{self, Slice};
use ops::window::Channels;
use ops::{Graph, Tensor, broadcast, ensure, shape, zero_extents};

use crate::file::decode::required;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("Reshape", reshape),
    One("Flatten", flatten),
    One("Squeeze", |g, n| match n.integers(g, "axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => shape::squeeze(g, n.input(0)?, Some(&axes)),
        None => shape::squeeze_ones(g, n.input(0)?, n.batched),
    }),
    One("Unsqueeze", |g, n| shape::unsqueeze(g, n.input(0)?, &required(n.integers(g, "axes", 1)?, "axes")?)),
    One("Transpose", transpose),
    One("Expand", |g, n| broadcast::expand(g, n.input(0)?, &g.indices(n.input(1)?, "the shape")?)),
    One("Tile", |g, n| slicing::tile(g, n.input(0)?, &g.indices(n.input(1)?, "the repeats")?)),
    One("Concat", |g, n| slicing::concat(g, &n.all()?, n.required_int("axis")?)),
    Many("Split", split),
    One("Slice", slice),
    One("Gather", |g, n| slicing::gather(g, n.input(0)?, n.axis("axis", 0)?, n.input(1)?, 0, true)),
    One("Pad", |g, n| pad(g, n, "pads")),
    One("CenterCropPad", center_crop_pad),
    One("DepthToSpace", |g, n| blocks(n)?.depth_to_space(g, n.input(0)?)),
    One("SpaceToDepth", |g, n| blocks(n)?.space_to_depth(g, n.input(0)?)),
];

fn blocks(node: &Node) -> Result<Blocks> {
    let (size, interleaved) = (node.required_int("blocksize")?, node.choice("mode", &[("DCR", false), ("CRD", true)])?);
    Ok(Blocks { channels: Channels::First, size, interleaved })
}

fn reshape(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, shape) = (node.input(0)?, graph.indices(node.input(1)?, "the shape")?);
    if node.flag("allowzero")? { shape::reshape(graph, x, &shape) } else { zero_extents::reshape(graph, x, &shape) }
}

fn flatten(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, axis) = (node.input(0)?, node.int("axis", 1)?);
    let (outer, inner) = x.shape.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
    shape::reshape(graph, x, &[Index::product(outer), Index::product(inner)])
}

fn transpose(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    shape::transpose(graph, x, node.ints("perm")?.unwrap_or(&(0..x.rank() as i64).rev().collect::<Vec<_>>()))
}

fn split(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, count) = (node.input(0)?, node.proto.output.len() as i64);
    let axis = x.axis(node.int("axis", 0)?)?;
    // From opset 18 the last piece may be smaller.
    let (extent, size) = (&x.shape[axis], x.shape[axis].div_ceil(count));
    let even = |n: i64| if n + 1 == count && node.opset >= 18 { extent - &size * n } else { size.clone() };
    let sizes = node.indices(graph, "split", 1)?.filter(|sizes| !sizes.is_empty());
    let sizes = sizes.unwrap_or_else(|| (0..count).map(even).collect());
    ensure!(
        sizes.len() as i64 == count && node.int("num_outputs", count)? == count,
        "it does not have an output for each piece"
    );
    slicing::split(graph, x, axis, &sizes)
}

/// The axes that input 3 or the attribute names, or else the first `count`.
fn chosen_axes(graph: &Graph, node: &Node, count: usize) -> Result<Vec<usize>> {
    let axes = node.integers(graph, "axes", 3)?.unwrap_or_else(|| (0..count as i64).collect());
    node.input(0)?.axes(&axes)
}

fn slice(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (starts, ends) =
        (required(node.indices(graph, "starts", 1)?, "starts")?, required(node.indices(graph, "ends", 2)?, "ends")?);
    let (x, axes) = (node.input(0)?, chosen_axes(graph, node, starts.len())?);
    let steps = node.integers(graph, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps do not match"
    );
    let mut slices: Vec<Slice> = x.shape.iter().map(Slice::whole).collect();
    for (n, axis) in axes.into_iter().enumerate() {
        slices[axis] = Slice::onnx(&x.shape[axis], &starts[n], &ends[n], steps[n])?;
    }
    slicing::slice(graph, x, &slices)
}

/// `name` is that of the attribute which older opsets list the paddings in.
pub fn pad(graph: &mut Graph, node: &Node, name: &str) -> Result<Tensor> {
    let (x, list) = (node.input(0)?, required(node.indices(graph, name, 1)?, name)?);
    let axes = chosen_axes(graph, node, x.rank())?;
    ensure!(list.len() == 2 * axes.len(), "{} paddings do not suit {} axes", list.len(), axes.len());
    let mut pads = vec![(Index::ZERO, Index::ZERO); x.rank()];
    axes.iter().enumerate().for_each(|(n, &axis)| pads[axis] = (list[n].clone(), list[axes.len() + n].clone()));
    let stated = node.stated_float("value")?.map(|value| graph.scalar(x.ty, value.into())).transpose()?;
    let constant = Border::Constant(node.optional(2).or(stated.as_ref()));
    let modes = [("constant", constant), ("reflect", Border::Reflect), ("edge", Border::Edge), ("wrap", Border::Wrap)];
    padding::pad(graph, x, &pads, node.choice("mode", &modes)?)
}

fn center_crop_pad(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, sizes) = (node.input(0)?, graph.indices(node.input(1)?, "the shape")?);
    let axes = node.ints("axes")?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| x.axes(axes))?;
    ensure!(sizes.len() == axes.len(), "{} sizes do not suit {} axes", sizes.len(), axes.len());
    let mut pads = vec![(Index::ZERO, Index::ZERO); x.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        let growth = size - &x.shape[axis];
        let before = growth.greater(0) / 2 - (-growth.clone()).greater(0) / 2;
        pads[axis] = (before.clone(), growth - before);
    }
    padding::pad(graph, x, &pads, Border::Constant(None))
}
