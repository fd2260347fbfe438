//! StableHLO's padding between elements, and its reduction of windows that slide along every axis.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar};

use crate::elementwise::{check_type, common_type};
use crate::graph::expr::{choose, equal, int64};
use crate::graph::{Graph, Tensor};
use crate::padding::{self, Border};
use crate::window::Window;

/// Moves neighbours along each axis this far apart, then pads, or crops where a padding is negative.
pub fn dilate_and_pad(
    graph: &mut Graph,
    x: &Tensor,
    steps: &[i64],
    pads: &[(i64, i64)],
    filler: &Tensor,
) -> Result<Tensor> {
    let sound = steps.iter().all(|step| (1..=i32::MAX.into()).contains(step));
    ensure!(sound && steps.len() == x.rank(), "the dilations {steps:?} do not suit shape {:?}", x.shape);
    let small = |pad: i64| i32::try_from(pad).is_ok();
    ensure!(pads.iter().all(|&(low, high)| small(low) && small(high)), "the padding {pads:?} is out of range");
    common_type([x, filler])?;
    let mut x = x.clone();
    if steps.iter().any(|step| *step > 1) {
        let axes = || map::identity(steps.len()).into_iter().zip(steps);
        let shape: Vec<_> =
            x.shape.iter().zip(steps).map(|(extent, step)| ((extent - 1) * *step + 1).greater(0)).collect();
        let astray = axes().fold(Index::ZERO, |sum, (at, step)| sum + at % *step);
        let own = graph.load(&x, axes().map(|(at, step)| at / *step).collect());
        x = graph
            .compute(&shape, choose(equal(int64(astray), int64(0)), own, graph.load_only(filler, "the filler")?))?;
    }
    if pads.iter().all(|pad| *pad == (0, 0)) {
        return Ok(x);
    }
    let pads: Vec<_> = pads.iter().map(|&(low, high)| (low.into(), high.into())).collect();
    padding::pad(graph, &x, &pads, Border::Constant(Some(filler)))
}

/// Combines `start` with the elements under each window. The lists hold the sizes, strides and dilations.
pub fn reduce_windows(graph: &mut Graph, x: &Tensor, lists: [&[i64]; 3], op: Op, start: &Tensor) -> Result<Tensor> {
    ensure!(lists.iter().all(|list| list.len() == x.rank()), "the windows {lists:?} do not suit shape {:?}", x.shape);
    let ty = check_type(common_type([x, start])?, op)?;
    let (mut shape, mut at, mut taps) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, extent) in x.shape.iter().enumerate() {
        let [size, stride, dilation] = lists.map(|list| list[axis]);
        let reach = Window::unpadded(size, stride, dilation).reach()?;
        shape.push(((extent - reach) / stride + 1).greater(0));
        at.push(Index::axis(axis) * stride + Index::axis(x.rank() + axis) * dilation);
        taps.push(size.into());
    }
    if shape.iter().any(|extent| extent.is(0)) {
        return graph.filled(&shape, Scalar::zero(ty));
    }
    let start = graph.load_only(start, "the first value")?.cast(ty.computed());
    graph.reduce(&shape, taps, op, graph.read(x, at), |total| Expr::apply(op, [start, total]).cast(ty))
}
