//! Reductions, pooling and resizing.

use coco::Result;
use ops::integer::{Quantised, convert, interpolation, reduction as reduce, softmax};
use ops::pooling::{Pool, Pooling};
use ops::window::Channels;
use ops::{Graph, Tensor};

use crate::node::{Node, One, Row};
use crate::operators::fused_activation::{activated, refuse_activation};
use crate::operators::{image, reduction};

pub const ROWS: &[Row] = &[
    One("MEAN", |g, n| total(g, n, true)),
    One("SUM", |g, n| total(g, n, false)),
    One("REDUCE_PROD", |g, n| {
        reduce::product(g, n.quantised(0)?, (&reduction::axes(g, n)?, n.options.reducer().keep_dims()), n.grid()?)
    }),
    One("L2_NORMALIZATION", |g, n| {
        refuse_activation(n.options.l2_norm().activation())?;
        reduce::l2_normalise(g, n.quantised(0)?)
    }),
    One("LOG_SOFTMAX", |g, n| softmax::log_softmax(g, n.quantised(0)?, n.grid()?)),
    One("SOFTMAX", |g, n| softmax::softmax(g, n.quantised(0)?, n.options.softmax().beta(), n.grid()?)),
    One("AVERAGE_POOL_2D", |g, n| {
        let grid = activated(n.grid()?, n.options.pool().activation())?;
        reduce::pool(g, n.quantised(0)?.tensor, &image::pool_windows(n)?, grid)
    }),
    One("MAX_POOL_2D", |g, n| {
        let pooling = Pooling { channels: Channels::Last, windows: &image::pool_windows(n)?, kind: Pool::Max };
        let (tensor, grid) = (&pooling.apply(g, n.input(0)?)?, n.grid()?);
        convert::rescale(g, Quantised { tensor, grid }, activated(grid, n.options.pool().activation())?)
    }),
    One("RESIZE_BILINEAR", |g, n| {
        interpolation::bilinear(g, n.input(0)?, &image::size(g, n)?, image::bilinear_transform(n)?)
    }),
];

fn total(graph: &mut Graph, node: &Node, mean: bool) -> Result<Tensor> {
    let axes = reduction::axes(graph, node)?;
    reduce::total(graph, node.quantised(0)?, (&axes, node.options.reducer().keep_dims()), mean, node.grid()?)
}
