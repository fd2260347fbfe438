//! The activations that an operator's options may name.

use coco::{Error, Result};
use ops::integer::Grid;
use ops::{Graph, Tensor, activation, unsupported_if};

/// What the activation that an operator's options name clamps to, if they name one.
fn bounds(code: i8) -> Result<Option<(f32, f32)>> {
    match code {
        0 => Ok(None),
        1 => Ok(Some((0.0, f32::INFINITY))),
        2 => Ok(Some((-1.0, 1.0))),
        3 => Ok(Some((0.0, 6.0))),
        _ => Err(Error::unsupported(format!("the fused activation {code} is not supported"))),
    }
}

/// Applies that activation.
pub fn fused(graph: &mut Graph, x: Tensor, code: i8) -> Result<Tensor> {
    bounds(code)?.map_or(Ok(x.clone()), |(low, high)| activation::clamp(graph, &x, low.into(), high.into()))
}

/// A fused activation clamps on the result's grid.
pub fn activated(grid: Grid, code: i8) -> Result<Grid> {
    Ok(bounds(code)?.map_or(grid, |(low, high)| grid.between(low, high)))
}

pub fn refuse_activation(code: i8) -> Result<()> {
    unsupported_if!(code != 0, "a fused activation is not supported on quantised elements");
    Ok(())
}
