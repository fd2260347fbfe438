//! Operators that move elements, or read shapes.

use coco::{Index, Result, Scalar, Type};
use ops::padding::{self, Border};
use ops::pixel_shuffle::{self, Blocks};
use ops::slicing::{self, Slice};
use ops::window::Channels;
use ops::{Graph, Tensor, broadcast, ensure, extents, fixed, shape};

use super::fused_activation::fused;
use crate::file::numbers;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("SHAPE", |g, n| shape::list(g, n.index_type(n.options.shape().out_type()), &n.input(0)?.shape)),
    One("RANK", |g, n| g.scalar(Type::I32, n.input(0)?.rank() as f64)),
    One("BROADCAST_ARGS", broadcast_args),
    One("ZEROS_LIKE", |g, n| g.filled(&n.input(0)?.shape, Scalar::zero(n.input(0)?.ty))),
    One("REVERSE_V2", |g, n| {
        slicing::reverse(g, n.input(0)?, &n.input(0)?.axes(&g.integers(n.input(1)?, "the axes")?)?)
    }),
    One("RESHAPE", reshape),
    // Sparse constants are expanded as they are read.
    One("DENSIFY", |_, n| n.input(0).cloned()),
    One("SQUEEZE", squeeze),
    One("EXPAND_DIMS", |g, n| shape::unsqueeze(g, n.input(0)?, &[g.integer(n.input(1)?, "the axis")?])),
    One("TRANSPOSE", |g, n| shape::transpose(g, n.input(0)?, &g.integers(n.input(1)?, "the order")?)),
    One("BROADCAST_TO", |g, n| broadcast::to(g, n.input(0)?, &g.indices(n.input(1)?, "the shape")?)),
    One("FILL", |g, n| broadcast::to(g, n.input(1)?, &g.indices(n.input(0)?, "the shape")?)),
    One("TILE", |g, n| slicing::tile(g, n.input(0)?, &g.indices(n.input(1)?, "the repeats")?)),
    One("CONCATENATION", concatenation),
    One("PACK", |g, n| slicing::stack(g, &n.all()?, n.options.pack().axis().into())),
    Many("UNPACK", unpack),
    Many("SPLIT", split),
    Many("SPLIT_V", split_v),
    One("SLICE", slice),
    One("STRIDED_SLICE", strided_slice),
    One("GATHER", gather),
    One("PAD", |g, n| pad(g, n, Border::Constant(n.optional(2)))),
    One("PADV2", |g, n| pad(g, n, Border::Constant(n.optional(2)))),
    One("MIRROR_PAD", |g, n| {
        pad(g, n, if n.options.mirror_pad().mode() == 0 { Border::Reflect } else { Border::Symmetric })
    }),
    One("DEPTH_TO_SPACE", |g, n| blocks(n.options.depth_to_space().block_size()).depth_to_space(g, n.input(0)?)),
    One("SPACE_TO_DEPTH", |g, n| blocks(n.options.space_to_depth().block_size()).space_to_depth(g, n.input(0)?)),
    One("SPACE_TO_BATCH_ND", |g, n| space_to_batch(g, n, None)),
    One("BATCH_TO_SPACE_ND", |g, n| {
        let block = g.integers(n.input(1)?, "the block")?;
        pixel_shuffle::batch_to_space(g, n.input(0)?, &block, &n.pairs(g, 2, "the crop")?)
    }),
];

fn reshape(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let shape = match node.optional(1).filter(|shape| shape.rank() == 1 && shape.ty == Type::I32) {
        Some(shape) => graph.indices(shape, "the shape")?,
        // Old converters write a scalar's shape as one zero.
        None => extents(
            &Some(numbers(node.options.reshape().new_shape())).filter(|shape| shape != &[0]).unwrap_or_default(),
        ),
    };
    shape::reshape(graph, node.input(0)?, &shape)
}

fn broadcast_args(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let [first, second] = [0, 1].map(|n| graph.indices(node.input(n)?, "a shape"));
    let (first, second) = (first?, second?);
    // Nothing reads these tensors. Making them checks the shapes, and gives the common one.
    let one = graph.filled(&first, false.into())?;
    let both = broadcast::expand(graph, &one, &second)?;
    let other = graph.filled(&second, false.into())?;
    broadcast::to(graph, &other, &both.shape)?;
    shape::list(graph, node.result_type, &both.shape)
}

fn squeeze(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let axes = numbers(node.options.squeeze().dims());
    shape::squeeze(graph, node.input(0)?, Some(&axes[..]).filter(|axes| !axes.is_empty()))
}

fn concatenation(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.concatenation();
    let result = slicing::concat(graph, &node.all()?, options.axis().into())?;
    fused(graph, result, options.activation())
}

fn unpack(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, axis) = (node.input(0)?, node.options.unpack().axis().into());
    let parts = slicing::split(graph, x, x.axis(axis)?, &vec![Index::ONE; node.results])?;
    parts.iter().map(|part| shape::squeeze(graph, part, Some(&[axis]))).collect()
}

fn split(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let x = node.input(1)?;
    let axis = x.axis(graph.integer(node.input(0)?, "the axis")?)?;
    slicing::split(graph, x, axis, &vec![&x.shape[axis] / node.results as i64; node.results])
}

/// One size may be -1, and takes what the others leave.
fn split_v(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, mut sizes) = (node.input(0)?, graph.indices(node.input(1)?, "the sizes")?);
    let axis = x.axis(graph.integer(node.input(2)?, "the axis")?)?;
    if let Some(open) = sizes.iter().position(|size| size.is(-1)) {
        sizes[open] = sizes.iter().fold(&x.shape[axis] - 1, |rest, size| rest - size);
    }
    slicing::split(graph, x, axis, &sizes)
}

fn slice(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let (starts, sizes) = (graph.indices(node.input(1)?, "the start")?, graph.indices(node.input(2)?, "the size")?);
    ensure!([starts.len(), sizes.len()] == [x.rank(); 2], "the start and size do not suit shape {:?}", x.shape);
    let along_axis = |((start, size), extent): ((Index, Index), &Index)| {
        let count = if size.is(-1) { extent - &start } else { size };
        slicing::check(graph, Slice { start, count, step: 1 }, extent)
    };
    let slices: Vec<Slice> = starts.into_iter().zip(sizes).zip(&x.shape).map(along_axis).collect::<Result<_>>()?;
    slicing::slice(graph, x, &slices)
}

/// Each position of the operands is one item of a Python subscript, and the masks say of what kind.
fn strided_slice(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, x) = (node.options.strided_slice(), node.input(0)?);
    let (starts, ends) = (graph.indices(node.input(1)?, "the start")?, graph.indices(node.input(2)?, "the end")?);
    let steps = graph.indices(node.input(3)?, "the step")?;
    let items = starts.len();
    ensure!(ends.len() == items && steps.len() == items && items <= 32, "its starts, ends and steps do not match");
    let has = |mask: i32, item: usize| mask >> item & 1 != 0;
    let takes_axis = |item: &usize| !has(options.ellipsis_mask() | options.new_axis_mask(), *item);
    let named = (0..items).filter(takes_axis).count();
    ensure!(named <= x.rank(), "it slices {named} axes of shape {:?}", x.shape);

    let mut slices: Vec<Slice> = x.shape.iter().map(Slice::whole).collect();
    let (mut shape, mut axis, mut spare) = (Vec::new(), 0, x.rank() - named);
    for item in 0..items {
        if has(options.ellipsis_mask(), item) {
            shape.extend_from_slice(&x.shape[axis..axis + spare]);
            axis += std::mem::take(&mut spare);
        } else if has(options.new_axis_mask(), item) {
            shape.push(Index::ONE);
        } else {
            let (extent, start) = (&x.shape[axis], Some(&starts[item]).filter(|_| !has(options.begin_mask(), item)));
            if has(options.shrink_axis_mask(), item) {
                slices[axis] = slicing::check(graph, Slice::at(extent, start.unwrap_or(&Index::ZERO)), extent)?;
            } else {
                let end = if options.offset() { &starts[item] + &ends[item] } else { ends[item].clone() };
                let end = Some(&end).filter(|_| !has(options.end_mask(), item));
                slices[axis] = Slice::between(extent, start, end, fixed(&steps[item], "the step")?)?;
                shape.push(slices[axis].count.clone());
            }
            axis += 1;
        }
    }
    shape.extend_from_slice(&x.shape[axis..]);
    let part = slicing::slice(graph, x, &slices)?;
    if options.new_axis_mask() | options.shrink_axis_mask() == 0 {
        Ok(part)
    } else {
        shape::reshape(graph, &part, &shape)
    }
}

fn gather(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, x, positions) = (node.options.gather(), node.input(0)?, node.input(1)?);
    let shared = match usize::try_from(options.batch_dims()) {
        Ok(shared) => shared,
        Err(_) => positions.axis(options.batch_dims().into())?,
    };
    slicing::gather(graph, x, x.axis(options.axis().into())?, positions, shared, false)
}

pub fn pad(graph: &mut Graph, node: &Node, border: Border) -> Result<Tensor> {
    padding::pad(graph, node.input(0)?, &node.pairs(graph, 1, "the padding")?, border)
}

fn blocks(size: i32) -> Blocks {
    Blocks { channels: Channels::Last, size: size.into(), interleaved: false }
}

pub fn space_to_batch(graph: &mut Graph, node: &Node, fill: Option<&Tensor>) -> Result<Tensor> {
    let (x, block) = (node.input(0)?, graph.integers(node.input(1)?, "the block")?);
    pixel_shuffle::space_to_batch(graph, x, &block, &node.pairs(graph, 2, "the padding")?, fill)
}
