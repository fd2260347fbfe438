//! Convolution and pooling of images, whose channels come first.

use coco::{Index, Result};
use ops::convolution::{Convolution, Filter};
use ops::pooling::{self, Pool};
use ops::window::{Channels, Overhang, Padding, Window};
use ops::{Graph, Tensor, ensure};

use super::Row::{self, One};
use crate::node::{Node, required};

pub const ROWS: &[Row] = &[
    One("Conv", |g, n| convolution(n, Filter::OutputsFirst).and_then(|(conv, windows)| conv.plain(g, &windows))),
    One("ConvTranspose", conv_transpose),
    One("MaxPool", |g, n| pool(g, n, Pool::Max)),
    One("AveragePool", |g, n| {
        pool(g, n, if n.flag("count_include_pad")? { Pool::AverageWithPadding } else { Pool::Average })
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

fn convolution<'a>(node: &'a Node, filter: Filter) -> Result<(Convolution<'a>, Vec<Window>)> {
    let (x, groups) = (node.input(0)?, node.int("group", 1)?);
    let weights = node.input(1)?.expect_rank(x.rank(), "the filter")?;
    let kernel = filter.kernel(weights)?;
    let stated = node.ints("kernel_shape")?.unwrap_or(&kernel);
    ensure!(stated == kernel, "`kernel_shape` is {stated:?}, but the filter's is {kernel:?}");
    let conv = Convolution { x, channels: Channels::First, weights, filter, bias: node.optional(2), groups };
    Ok((conv, windows(node, &kernel, Overhang::None)?))
}

fn conv_transpose(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (conv, windows) = convolution(node, Filter::InputsFirst)?;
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
    conv.transposed(graph, &windows, &crop, &space)
}

fn pool(graph: &mut Graph, node: &Node, kind: Pool) -> Result<Tensor> {
    let overhang = if node.flag("ceil_mode")? { Overhang::Any } else { Overhang::First };
    let windows = windows(node, required(node.ints("kernel_shape")?, "kernel_shape")?, overhang)?;
    pooling::pool(graph, node.input(0)?, Channels::First, &windows, kind)
}
