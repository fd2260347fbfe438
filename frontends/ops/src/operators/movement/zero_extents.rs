//! ONNX's `Reshape`, in which an extent of 0 stands for the operand's own along that axis.
//!
//! An extent that is computed from shapes may turn out 0 too. Exporters compute nearly all so, and a formula that
//! allows for it would be too complex for the proofs of later nodes. So whether it happens is a dimension of its own, a
//! flag. A later node that needs the stated extent forces the flag to 0, and the next translation is without it.

use coco::index::map;
use coco::{Index, Result};

use crate::broadcast::cases;
use crate::graph::{Graph, Tensor};
use crate::limits::check_extents;
use crate::shape::{self, is_signed};

/// As [`shape::reshape`], but for the zeros.
pub fn reshape(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Tensor> {
    check_extents(shape)?;
    let (mut stated, mut copies) = (shape.to_vec(), Vec::new());
    for (axis, extent) in shape.iter().enumerate() {
        match x.shape.get(axis) {
            _ if extent.is(0) => stated[axis] = x.shape[x.axis(axis as i64)?].clone(),
            Some(own) if is_signed(graph, extent) => stated[axis] = extent + own * (-shape::differs(extent, 0) + 1),
            Some(own) if extent.fixed().is_none() && graph.dry_run.is_none() && !vanishes(graph, own, extent) => {
                let copied = graph.canonical(&((-extent.lesser(1) + 1) * own.lesser(1)));
                copies.extend((!graph.equal(&copied, &Index::ZERO)).then_some((axis, copied)));
            }
            _ => {}
        }
    }
    if copies.is_empty() {
        return shape::reshape(graph, x, &stated);
    }
    let with = |copies: &[(usize, Index)]| {
        let mut shape = stated.clone();
        copies.iter().for_each(|(axis, copied)| shape[*axis] = &stated[*axis] + &x.shape[*axis] * copied);
        shape
    };
    let empty = !stated.iter().any(|extent| is_signed(graph, extent))
        && copies.iter().all(|(axis, _)| vanishes(graph, &x.elements(), &stated[*axis]));
    let rest = stated.iter().position(|extent| extent.is(-1));
    if empty && rest.is_none() {
        // The copy would give elements to an empty tensor, so the stated shape is the only sound one. That fails to
        // hold only where another extent is 0 as well.
        let least = with(&copies).iter().fold(Index::ONE, |least, extent| least.lesser(extent));
        for (_, copied) in &copies {
            graph.require_order(copied, &graph.canonical(&least), "two extents of the new shape are 0")?;
        }
        return shape::reshape(graph, x, &stated);
    }
    let flags =
        copies.iter().map(|(axis, copied)| Ok((*axis, graph.zero_flag(copied)?))).collect::<Result<Vec<_>>>()?;
    let mut flagged = with(&flags);
    let Some(rest) = rest.filter(|_| empty) else { return shape::reshape(graph, x, &flagged) };
    // Wherever there are elements, they move as if nothing were copied.
    let plain = shape::reshape(graph, x, &stated)?;
    flagged[rest] = flags.iter().fold(plain.shape[rest].clone(), |extent, (_, flag)| extent * (-flag.clone() + 1));
    graph.view(&plain, &flagged, map::identity(flagged.len()))
}

/// Whether `a` is 0 in every run in which the extent is.
fn vanishes(graph: &Graph, a: &Index, extent: &Index) -> bool {
    let factor = extent.terms().first().map_or(1, |term| term.coefficient);
    graph.at_most(&Index::ONE, extent)
        || graph.equal(a, extent)
        || (graph.canonical(a) * factor).divide_exactly(extent).is_some()
        || cases(graph, extent).is_some_and(|cases| {
            cases.iter().all(|case| case.less(&Index::ZERO, extent) || case.equal(a, &Index::ZERO))
        })
}
