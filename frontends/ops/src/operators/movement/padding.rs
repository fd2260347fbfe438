//! Extends a tensor past its edges.

use coco::{Expr, Index, Result, Scalar};

use crate::elementwise::common_type;
use crate::graph::expr::{choose, less};
use crate::graph::{Graph, Tensor};
use crate::limits::SIZE_LIMIT;

#[derive(Clone, Copy, Debug)]
pub enum Border<'a> {
    /// The one element of a tensor, or zero.
    Constant(Option<&'a Tensor>),
    Edge,
    /// A mirror on the last element.
    Reflect,
    /// A mirror just past the last element.
    Symmetric,
    Wrap,
}

/// Each axis gains elements before and after. A negative number removes some first.
pub fn pad(graph: &mut Graph, x: &Tensor, pads: &[(Index, Index)], border: Border) -> Result<Tensor> {
    ensure!(pads.len() == x.rank(), "{} paddings do not suit shape {:?}", pads.len(), x.shape);
    let modest = |pad: &Index| pad.constant().unsigned_abs() < SIZE_LIMIT as u64;
    ensure!(pads.iter().all(|(before, after)| modest(before) && modest(after)), "the padding {pads:?} is out of range");
    let shape: Vec<Index> = x.shape.iter().zip(pads).map(|(extent, (before, after))| extent + before + after).collect();
    let shape = graph.checked(x.ty, &shape)?;
    let mut at = Vec::new();
    for (axis, (before, after)) in pads.iter().enumerate() {
        let (position, kept) =
            (Index::axis(axis) - before.greater(0), &x.shape[axis] + before.lesser(0) + after.lesser(0));
        let mirrored = |period: Index, last: Index| (&position % &period).lesser(last - &position % &period);
        let plain = matches!(border, Border::Constant(_)) || before.is(0) && after.is(0);
        if !plain {
            graph.require_order(&Index::ONE, &kept, "nothing of an axis is left to repeat")?;
        }
        let source = match border {
            Border::Edge if !plain => position.greater(0).lesser(kept - 1),
            Border::Reflect if !plain => mirrored((&kept * 2 - 2).greater(1), &kept * 2 - 2),
            Border::Symmetric if !plain => mirrored(&kept * 2, &kept * 2 - 1),
            Border::Wrap if !plain => position % kept,
            _ => position,
        };
        at.push(source - before.lesser(0));
    }

    let Border::Constant(filler) = border else { return graph.compute(&shape, graph.load(x, at)) };
    common_type([x].into_iter().chain(filler))?;
    ensure!(filler.is_none_or(|filler| filler.elements().is(1)), "the value to pad with is not one element");
    let zero = Scalar::zero(x.ty);
    let filler = filler.map_or(Expr::constant(zero), |filler| graph.load(filler, vec![Index::ZERO; filler.rank()]));
    if let Some(fill) = filler.as_const() {
        return graph.compute(&shape, x.load_or(at, fill, 0..x.rank()));
    }
    // The least distance to an edge is negative outside.
    let margin =
        at.iter().zip(&x.shape).fold(Index::ZERO, |least, (at, extent)| least.lesser(at).lesser(extent - at - 1));
    let outside = less(Expr::index(margin), Expr::constant(0));
    graph.compute(&shape, choose(outside, filler, x.load_or(at, zero, 0..x.rank())))
}

/// Adds `count` zeros at the end of one axis.
pub fn extend(graph: &mut Graph, x: &Tensor, axis: usize, count: Index) -> Result<Tensor> {
    let mut pads = vec![(Index::ZERO, Index::ZERO); x.rank()];
    pads[axis].1 = count;
    pad(graph, x, &pads, Border::Constant(None))
}
