//! Convolution and pooling of images, whose channels come first.

use coco::{Index, Result};
use ops::convolution::{Convolution, Filter};
use ops::pooling::{self, Pool, Pooling};
use ops::window::{Channels, Overhang, Padding, Window};
use ops::{Graph, Tensor, activation, broadcast, ensure, fixed, sampling, shape, slicing};

use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("Conv", conv),
    One("ConvTranspose", conv_transpose),
    One("DeformConv", deform_conv),
    Many("CausalConvWithState", causal_conv),
    Many("MaxPool", max_pool),
    One("AveragePool", |g, n| pool(g, n, n.input(0)?, average(n)?)),
    One("LpPool", |g, n| lp_pool(g, n, n.int("p", 2)?)),
    One("Col2Im", |g, n| {
        let windows = windows(n, &g.integers(n.input(2)?, "the block's shape")?, Overhang::None)?;
        let space = g.indices(n.input(1)?, "the image's shape")?;
        pooling::col2im(g, n.input(0)?, &windows, &space)
    }),
];

/// An attribute of `count` numbers, which are all `default` if it is absent or empty.
fn list(node: &Node, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    let list = node.ints(name)?.filter(|list| !list.is_empty()).map_or_else(|| vec![default; count], <[i64]>::to_vec);
    ensure!(list.len() == count, "`{name}` has {} numbers, not {count}", list.len());
    Ok(list)
}

fn windows(node: &Node, sizes: &[i64], overhang: Overhang) -> Result<Vec<Window>> {
    let rank = sizes.len();
    let (strides, dilations, pads) =
        (list(node, "strides", rank, 1)?, list(node, "dilations", rank, 1)?, list(node, "pads", 2 * rank, 0)?);
    let window = |n: usize| {
        let stated = Padding::Explicit(pads[n], pads[rank + n]);
        let paddings = [
            ("NOTSET", stated),
            ("", stated),
            ("VALID", Padding::Explicit(0, 0)),
            ("SAME_UPPER", Padding::SameUpper),
            ("SAME_LOWER", Padding::SameLower),
        ];
        let padding = node.choice("auto_pad", &paddings)?;
        Ok(Window { size: sizes[n], stride: strides[n], dilation: dilations[n], padding, overhang })
    };
    (0..rank).map(window).collect()
}

/// The convolution that the attributes describe, without a bias.
fn convolution<'a>(
    node: &Node,
    x: &'a Tensor,
    weights: &'a Tensor,
    filter: Filter,
) -> Result<(Convolution<'a>, Vec<Window>)> {
    let (weights, groups) = (weights.expect_rank(x.rank(), "the filter")?, node.int("group", 1)?);
    let kernel = filter.kernel(weights)?;
    let stated = node.ints("kernel_shape")?.unwrap_or(&kernel);
    ensure!(stated == kernel, "`kernel_shape` is {stated:?}, but the filter's is {kernel:?}");
    let conv = Convolution { x, channels: Channels::First, weights, filter, bias: None, groups };
    Ok((conv, windows(node, &kernel, Overhang::None)?))
}

fn conv_transpose(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (conv, windows) = convolution(node, node.input(0)?, node.input(1)?, Filter::InputsFirst)?;
    let extra = list(node, "output_padding", windows.len(), 0)?;
    let stated = node.ints("output_shape")?.filter(|shape| !shape.is_empty());
    // Some exporters state the batch and the channels too.
    let stated = stated.map(|shape| if shape.len() == conv.x.rank() { &shape[2..] } else { shape });
    ensure!(stated.is_none_or(|shape| shape.len() == windows.len()), "`output_shape` does not suit the input");
    let (mut crop, mut space) = (Vec::new(), Vec::new());
    for (n, (window, extent)) in windows.iter().zip(&conv.x.shape[2..]).enumerate() {
        let natural = (extent - 1) * window.stride + window.reach()? + extra[n];
        let size = match (stated, window.padding) {
            (Some(shape), _) => Index::from(shape[n]),
            (None, Padding::Explicit(before, after)) => &natural - before - after,
            (None, _) => natural.lesser(extent * window.stride),
        };
        let surplus = (natural - &size).greater(0);
        crop.push(match (stated, window.padding) {
            (None, Padding::Explicit(before, _)) => before.into(),
            (_, Padding::SameUpper) => surplus / 2,
            _ => surplus.div_ceil(2),
        });
        space.push(size);
    }
    Convolution { bias: node.optional(2), ..conv }.transposed(graph, &windows, &crop, &space)
}

pub fn conv(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (conv, windows) = convolution(node, node.input(0)?, node.input(1)?, Filter::OutputsFirst)?;
    Convolution { bias: node.optional(2), ..conv }.plain(graph, &windows)
}

/// Once the moved windows' elements are channels, the rest is a convolution of single pixels.
fn deform_conv(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (conv, windows) = convolution(node, node.input(0)?, node.input(1)?, Filter::OutputsFirst)?;
    let (offsets, groups) = (node.input(2)?, node.int("offset_group", 1)?);
    let x = sampling::deformable_im2col(graph, conv.x, &windows, offsets, node.optional(4), groups)?;
    // The kernel's elements are one more spatial axis, which a single window covers.
    let mut flat = vec![Index::ONE; x.rank()];
    flat[..3].clone_from_slice(&[&conv.weights.shape[..2], &x.shape[2..3]].concat());
    let weights = shape::reshape(graph, conv.weights, &flat)?;
    let windows: Vec<_> = conv.filter.kernel(&weights)?.into_iter().map(|size| Window::unpadded(size, 1, 1)).collect();
    let sums = Convolution { x: &x, weights: &weights, bias: node.optional(3), ..conv }.plain(graph, &windows)?;
    shape::squeeze(graph, &sums, Some(&[2]))
}

pub fn causal_conv(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, weights) = (node.input(0)?.expect_rank(3, "the input")?, node.input(1)?.expect_rank(3, "the filter")?);
    let (filter, groups) = (Filter::OutputsFirst, fixed(&weights.shape[0], "the number of channels")?);
    let window = Window::unpadded(filter.kernel(weights)?[0], 1, node.int("dilation", 1)?);
    let history = [x.shape[0].clone(), x.shape[1].clone(), (window.reach()? - 1).into()];
    let past = node.optional(3).cloned().map_or_else(|| graph.scalar(x.ty, 0.0), Ok)?;
    let past = broadcast::to(graph, &past, &history)?;
    let whole = slicing::concat(graph, &[&past, x], 2)?;
    let present = slicing::split(graph, &whole, 2, &[x.shape[2].clone(), history[2].clone()])?.remove(1);
    if x.shape[2].is(0) {
        return Ok(vec![x.clone(), present]);
    }
    let conv = Convolution { x: &whole, channels: Channels::First, weights, filter, bias: node.optional(2), groups };
    let mut result = conv.plain(graph, &[window])?;
    if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        result = activation::swish(graph, &result, 1.0)?;
    }
    Ok(vec![result, present])
}

pub fn average(node: &Node) -> Result<Pool> {
    Ok(if node.flag("count_include_pad")? { Pool::AverageWithPadding } else { Pool::Average })
}

pub fn pool_windows(node: &Node) -> Result<Vec<Window>> {
    let overhang = if node.flag("ceil_mode")? { Overhang::Any } else { Overhang::First };
    windows(node, node.required_ints("kernel_shape")?, overhang)
}

fn pool(graph: &mut Graph, node: &Node, x: &Tensor, kind: Pool) -> Result<Tensor> {
    Pooling { channels: Channels::First, windows: &pool_windows(node)?, kind }.apply(graph, x)
}

pub fn lp_pool(graph: &mut Graph, node: &Node, power: i64) -> Result<Tensor> {
    pooling::norm(graph, node.input(0)?, power, |graph, x| pool(graph, node, x, Pool::Sum))
}

fn max_pool(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let mut results = vec![pool(graph, node, x, Pool::Max)?];
    if node.wants(1) {
        results.push(pooling::positions(graph, x, &results[0], &pool_windows(node)?, node.flag("storage_order")?)?);
    }
    Ok(results)
}
