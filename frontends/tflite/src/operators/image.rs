//! Convolution, pooling and resizing of images, whose channels come last.

use coco::{Error, Index, Op, Result, Type};
use ops::convolution::{Convolution, Filter};
use ops::pooling::{Pool, Pooling};
use ops::resize::{Arithmetic, Method, Resize, Rounding, Target, Transform};
use ops::window::{Channels, Padding, Window};
use ops::{Graph, Tensor, elementwise, ensure, fixed, iota, shape, slicing};

use super::fused_activation::fused;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("CONV_2D", |g, n| conv(g, n).and_then(|x| fused(g, x, n.options.conv().activation()))),
    One("DEPTHWISE_CONV_2D", |g, n| depthwise_conv(g, n).and_then(|x| fused(g, x, n.options.depthwise().activation()))),
    One("TRANSPOSE_CONV", |g, n| {
        transpose_conv(g, n).and_then(|x| fused(g, x, n.options.transpose_conv().activation()))
    }),
    One("CONV_3D", conv_3d),
    One("CONV_3D_TRANSPOSE", transpose_conv_3d),
    One("AVERAGE_POOL_2D", |g, n| pool(g, n, Pool::Average, false)),
    One("MAX_POOL_2D", |g, n| pool(g, n, Pool::Max, false)),
    One("L2_POOL_2D", |g, n| pool(g, n, Pool::Average, true)),
    One("RESIZE_BILINEAR", |g, n| resize(g, n, Method::Linear, bilinear_transform(n)?)),
    One("RESIZE_NEAREST_NEIGHBOR", resize_nearest),
];

pub const CUSTOM_ROWS: &[Row] = &[One("Convolution2DTransposeBias", transpose_conv_with_bias)];

const SAME: i8 = 0;
const VALID: i8 = 1;

/// Each list ends with a height and a width.
fn windows<const N: usize>(padding: i8, sizes: &[i64], strides: [i32; N], dilations: [i32; N]) -> Result<[Window; N]> {
    ensure!(sizes.len() == N, "the filter does not have {} axes", N + 2);
    ensure!(matches!(padding, SAME | VALID), "there is no padding {padding}");
    let padding = if padding == SAME { Padding::SameUpper } else { Padding::Explicit(0, 0) };
    let window = |n: usize| Window { padding, ..Window::unpadded(sizes[n], strides[n].into(), dilations[n].into()) };
    Ok(std::array::from_fn(window))
}

/// The operands have these numbers.
fn convolution<'a>(node: &'a Node, [x, weights, bias]: [usize; 3], filter: Filter) -> Result<Convolution<'a>> {
    let (x, weights) =
        (node.input(x)?.expect_rank(4, "the input")?, node.input(weights)?.expect_rank(4, "the filter")?);
    Ok(Convolution { x, channels: Channels::Last, weights, filter, bias: node.optional(bias), groups: 1 })
}

pub fn conv(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, mut conv) = (node.options.conv(), convolution(node, [0, 1, 2], Filter::InputsLast)?);
    // No option marks a grouped convolution: its filter has fewer channels than its input. Open channels are taken
    // to be as many as the file states, which a run checks.
    let stated = node.operand(0)?.stored_shape().get(3).copied();
    let channels = conv.x.shape[3].fixed().or(stated).zip(conv.weights.shape[3].fixed());
    conv.groups = channels.and_then(|(all, each)| all.checked_div(each)).unwrap_or(1).max(1);
    let (strides, dilations) = ([options.stride_h(), options.stride_w()], [options.dilation_h(), options.dilation_w()]);
    conv.plain(graph, &windows(options.padding(), &conv.filter.kernel(conv.weights)?, strides, dilations)?)
}

pub fn depthwise_conv(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, mut conv) = (node.options.depthwise(), convolution(node, [0, 1, 2], Filter::OutputsLast)?);
    conv.groups = fixed(&conv.x.shape[3], "the number of channels")?;
    let (strides, dilations) = ([options.stride_h(), options.stride_w()], [options.dilation_h(), options.dilation_w()]);
    conv.plain(graph, &windows(options.padding(), &conv.filter.kernel(conv.weights)?, strides, dilations)?)
}

/// The padding is that of the plain convolution from the result back to the input.
fn transposed(graph: &mut Graph, conv: Convolution, windows: &[Window], space: &[Index]) -> Result<Tensor> {
    let crop = windows.iter().zip(space).map(|(window, extent)| Ok(window.sweep(graph, extent)?.before));
    let crop: Vec<Index> = crop.collect::<Result<_>>()?;
    conv.transposed(graph, windows, &crop, space)
}

/// The spatial extents of the shape that a transposed convolution's first input gives its result.
fn stated_space(graph: &mut Graph, node: &Node, conv: &Convolution) -> Result<Vec<Index>> {
    let (shape, rank) = (graph.indices(node.input(0)?, "the output's shape")?, conv.x.rank());
    ensure!(shape.len() == rank, "the output's shape {shape:?} does not have {rank} axes");
    graph.require_equal(&shape[0], &conv.x.shape[0], "the output's batch is not the input's")?;
    graph.require_equal(&shape[rank - 1], &conv.weights.shape[0], "the output's channels are not the filter's")?;
    Ok(shape[1..rank - 1].to_vec())
}

fn windows_3d(node: &Node, conv: &Convolution) -> Result<[Window; 3]> {
    let options = node.options.conv_3d();
    let strides = [options.stride_d(), options.stride_h(), options.stride_w()];
    let dilations = [options.dilation_d(), options.dilation_h(), options.dilation_w()];
    windows(options.padding(), &conv.filter.kernel(conv.weights)?, strides, dilations)
}

/// The filter's axes are the kernel's, then the input and the output channels.
fn conv_3d(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, weights) = (node.input(0)?, &shape::transpose(graph, node.input(1)?, &[4, 0, 1, 2, 3])?);
    let (filter, bias) = (Filter::InputsLast, node.optional(2));
    let conv = Convolution { x, channels: Channels::Last, weights, filter, bias, groups: 1 };
    let result = conv.plain(graph, &windows_3d(node, &conv)?)?;
    fused(graph, result, node.options.conv_3d().activation())
}

/// The filter's axes are the kernel's, then the output and the input channels.
fn transpose_conv_3d(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(2)?.expect_rank(5, "the input")?;
    let weights = &shape::transpose(graph, node.input(1)?, &[3, 0, 1, 2, 4])?;
    let (filter, bias) = (Filter::InputsLast, node.optional(3));
    let conv = Convolution { x, channels: Channels::Last, weights, filter, bias, groups: 1 };
    let space = stated_space(graph, node, &conv)?;
    let result = transposed(graph, conv, &windows_3d(node, &conv)?, &space)?;
    fused(graph, result, node.options.conv_3d().activation())
}

pub fn transpose_conv(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, conv) = (node.options.transpose_conv(), convolution(node, [2, 1, 3], Filter::InputsLast)?);
    let space = stated_space(graph, node, &conv)?;
    let strides = [options.stride_h(), options.stride_w()];
    let windows = windows(options.padding(), &conv.filter.kernel(conv.weights)?, strides, [1, 1])?;
    transposed(graph, conv, &windows, &space)
}

/// MediaPipe's operator. Its options are a C struct, which numbers the paddings from 1.
fn transpose_conv_with_bias(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let conv = convolution(node, [0, 1, 2], Filter::InputsLast)?;
    let fields: Vec<i32> = node.custom_options.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect();
    let [padding @ (1 | 2), stride_w, stride_h, ..] = fields[..] else {
        return Err(Error::invalid("its options are not a padding and two strides"));
    };
    let windows = windows(padding as i8 - 1, &conv.filter.kernel(conv.weights)?, [stride_h, stride_w], [1, 1])?;
    let extent = |n: usize| match windows[n].padding {
        Padding::SameUpper => &conv.x.shape[n + 1] * windows[n].stride,
        _ => (&conv.x.shape[n + 1] - 1) * windows[n].stride + windows[n].size,
    };
    transposed(graph, conv, &windows, &[0, 1].map(extent))
}

pub fn pool_windows(node: &Node) -> Result<[Window; 2]> {
    let options = node.options.pool();
    let (sizes, strides) =
        ([options.height(), options.width()].map(i64::from), [options.stride_h(), options.stride_w()]);
    windows(options.padding(), &sizes, strides, [1, 1])
}

/// With `squares`, it gives the root of the pooled squares.
fn pool(graph: &mut Graph, node: &Node, kind: Pool, squares: bool) -> Result<Tensor> {
    let (options, windows) = (node.options.pool(), pool_windows(node)?);
    let x = if squares { elementwise::square(graph, node.input(0)?)? } else { node.input(0)?.clone() };
    let result = Pooling { channels: Channels::Last, windows: &windows, kind }.apply(graph, &x)?;
    let result = if squares { elementwise::unary(graph, Op::Sqrt, &result)? } else { result };
    fused(graph, result, options.activation())
}

pub fn bilinear_transform(node: &Node) -> Result<Transform> {
    let options = node.options.resize_bilinear();
    transform(options.align_corners(), options.half_pixel_centers(), Transform::HalfPixel)
}

fn resize_nearest(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.resize_nearest();
    if options.align_corners() && options.half_pixel_centers() {
        let (x, [height, width]) = (node.input(0)?.expect_rank(4, "the input")?, size(graph, node)?);
        return centres_by_corners(graph, x, 1, &height).and_then(|x| centres_by_corners(graph, &x, 2, &width));
    }
    let transform = transform(options.align_corners(), options.half_pixel_centers(), Transform::Centre)?;
    let rounding = if options.align_corners() { Rounding::HalfUp } else { Rounding::Floor };
    resize(graph, node, Method::Nearest(rounding), transform)
}

/// With both flags, LiteRT scales each pixel's centre as it would the corners. So even an axis that keeps its extent
/// moves.
fn centres_by_corners(graph: &mut Graph, x: &Tensor, axis: usize, extent: &Index) -> Result<Tensor> {
    let (source, gaps) = (&x.shape[axis], extent - 1);
    let numbers = [Index::ZERO, extent.clone(), Index::ONE, source - 1, source - gaps.lesser(1), gaps.greater(1)];
    let [zero, count, one, last, from, to] = numbers.map(|number| shape::list(graph, Type::I64, &[number]));
    let places = iota::range(graph, &zero?, &count?, &one?)?;
    let [places, from, to] = [places, from?, to?].map(|each| elementwise::cast(graph, &each, Type::F32));
    let (centres, scale) =
        (elementwise::affine(graph, &places?, 1.0, 0.5)?, elementwise::binary(graph, Op::Div, &from?, &to?)?);
    let scaled = elementwise::binary(graph, Op::Mul, &centres, &scale)?;
    // In `f64` the half is added exactly.
    let scaled = elementwise::cast(graph, &scaled, Type::F64)?;
    let nearest = elementwise::affine(graph, &scaled, 1.0, 0.5)
        .and_then(|raised| elementwise::cast(graph, &raised, Type::I64))?;
    let nearest = elementwise::binary(graph, Op::Min, &nearest, &last?)?;
    slicing::gather(graph, x, axis, &nearest, 0, false)
}

fn transform(align_corners: bool, half_pixel_centers: bool, centred: Transform) -> Result<Transform> {
    match (align_corners, half_pixel_centers) {
        (true, true) => Err(Error::invalid("it sets both align_corners and half_pixel_centers")),
        (true, false) => Ok(Transform::AlignCorners),
        (false, true) => Ok(centred),
        (false, false) => Ok(Transform::Asymmetric),
    }
}

/// The height and width to resize to.
pub fn size(graph: &Graph, node: &Node) -> Result<[Index; 2]> {
    let size = graph.indices(node.input(1)?, "the size")?;
    size.try_into().map_err(|size| Error::invalid(format!("the size {size:?} is not a height and a width")))
}

fn resize(graph: &mut Graph, node: &Node, method: Method, transform: Transform) -> Result<Tensor> {
    let (x, size) = (node.input(0)?.expect_rank(4, "the input")?, size(graph, node)?);
    let targets = [&x.shape[0], &size[0], &size[1], &x.shape[3]].map(Target::sized);
    Resize { method, transform, arithmetic: Arithmetic::Multiplies }.apply(graph, x, &targets)
}
