//! Max and average pooling.

use coco::index::map;
use coco::{Index, Op, Result, Scalar};

use crate::elementwise::check_type;
use crate::graph::{Graph, Tensor};
use crate::reduction::average;
use crate::window::{Channels, Image, Window, sweeps};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    Max,
    /// Divides by the number of elements inside the image.
    Average,
    /// Divides by the number of elements inside the image or its padding.
    AverageWithPadding,
}

pub fn pool(graph: &mut Graph, x: &Tensor, channels: Channels, windows: &[Window], kind: Pool) -> Result<Tensor> {
    let ty = check_type(x.ty, if kind == Pool::Max { Op::Max } else { Op::Exp })?;
    let image = channels.split(&x.shape)?;
    let sweeps = sweeps(graph, windows, &image.space)?;
    let shape =
        channels.join(Image { space: sweeps.iter().map(|sweep| sweep.count.clone()).collect(), ..image.clone() });
    let (ranges, mut at) = (graph.ranges.with_axes(&shape), channels.split(&map::identity(x.rank()))?);

    let mut count = Index::ONE;
    for (axis, (window, sweep)) in windows.iter().zip(&sweeps).enumerate() {
        let start = window.source(sweep, &at.space[axis], &Index::ZERO);
        let (low, high) = match kind {
            Pool::AverageWithPadding => (-sweep.before.clone(), &image.space[axis] + &sweep.after),
            _ => (Index::ZERO, image.space[axis].clone()),
        };
        let taps_before = |end: Index| (end - &start).div_ceil(window.dilation);
        let taps = ranges.simplify(&(taps_before(high).lesser(window.size) - taps_before(low).greater(0)));
        // A window that holds only padding averages to zero.
        count = count * ranges.simplify(&taps.greater(1));
        at.space[axis] = window.source(sweep, &at.space[axis], &Index::axis(x.rank() + axis));
    }

    let (op, fill) = if kind == Pool::Max { (Op::Max, Scalar::lowest(ty)) } else { (Op::Add, Scalar::zero(ty)) };
    let term = x.load_or(channels.join(at), fill, channels.space(x)).cast(ty.computed());
    let taps = windows.iter().map(|window| window.size.into()).collect();
    graph.reduce(&shape, taps, op, term, |total| if kind == Pool::Max { total } else { average(total, count) }.cast(ty))
}
