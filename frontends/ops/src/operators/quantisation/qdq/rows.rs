//! Gathers from a quantised table, and dequantises only what is gathered.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Type};

use super::packed::Codes;
use super::{QParams, QTensor, integers_of};
use crate::graph::{Granularity, Graph, Tensor};
use crate::indexing::position;
use crate::{shape, slicing};

/// As [`slicing::gather`] without batch axes. With `wrap`, a negative position counts from the back.
pub fn gather(graph: &mut Graph, x: &Tensor, axis: usize, positions: &Tensor, wrap: bool) -> Result<Tensor> {
    let pick = |graph: &mut Graph, from: &Tensor| slicing::gather(graph, from, axis, positions, 0, wrap);
    let usable = |QTensor { params, .. }: &QTensor| {
        params.axis(x).is_some() || matches!(params.granularity, Granularity::Blocks { .. })
    };
    let Some(QTensor { integers, params }) = integers_of(graph, x).filter(usable) else { return pick(graph, x) };
    let last = x.rank() - 1;
    let integers = match if axis < last { Codes::of(graph, &integers, last, 2)? } else { None } {
        Some(codes) => {
            let bytes = pick(graph, &codes.bytes)?;
            Codes { axis: bytes.rank() - 1, bytes, ..codes }.unpack(graph, &x.shape[last], integers.ty)?
        }
        None => pick(graph, &integers)?,
    };
    let moved = |own: usize| if own > axis { own + positions.rank() - 1 } else { own } as i64;
    let (own, size) = match params.granularity {
        Granularity::Blocks { axis, size } => (Some(x.axis(axis)?), Some(size)),
        Granularity::Axis(_) => (params.axis(x).flatten(), None),
    };
    let mut parameter = |list: &Tensor| match (own == Some(axis), size) {
        _ if list.elements().is(1) => Ok(list.clone()),
        (false, None) => Ok(list.clone()),
        (false, Some(_)) => pick(graph, list),
        (true, None) => {
            let shape = [&vec![Index::ONE; axis][..], &positions.shape, &vec![Index::ONE; last - axis]].concat();
            slicing::gather(graph, list, 0, positions, 0, wrap).and_then(|list| shape::reshape(graph, &list, &shape))
        }
        (true, Some(size)) => {
            let place = position(graph, positions, map::identity(positions.rank()))?;
            let place = Expr::apply(Op::FloorMod, [place, Expr::index(x.shape[axis].clone())]);
            let blocks = graph.compute(&positions.shape, place / Expr::number(Type::I64, size as f64))?;
            slicing::gather(graph, list, axis, &blocks, 0, false)
        }
    };
    let (scale, zero) = (parameter(&params.scale)?, params.zero.as_ref().map(parameter).transpose()?);
    let granularity = match (own.filter(|own| *own != axis), size) {
        (Some(own), Some(size)) => Granularity::Blocks { axis: moved(own), size },
        (Some(own), None) => Granularity::Axis(moved(own)),
        (None, _) => Granularity::Axis(0),
    };
    QTensor { integers, params: QParams { scale, zero, granularity } }.dequantise(graph, x.ty)
}
