//! Rounds floats to the levels of a quantised type, as training for quantisation does.

use coco::{Op, Result};

use crate::elementwise::real;
use crate::graph::expr::{apply, choose, less, max, min, number};
use crate::graph::{Graph, Tensor};

/// The levels are numbered `0..2^bits`. They span the range once it is moved so that zero is one of them.
pub fn quantise_dequantise(graph: &mut Graph, x: &Tensor, low: f32, high: f32, bits: i32) -> Result<Tensor> {
    ensure!(low < high && (1..=24).contains(&bits), "{bits} bits from {low} to {high} make no levels");
    let last = ((1 << bits) - 1) as f32;
    let scale = (high - low) / last;
    let zero = (-low / scale).round().max(0.0).min(last);
    let (low, high) = (-zero * scale, (last - zero) * scale);
    real(graph, x, |x| {
        let steps = (min(max(&x, number(&x, low)), number(&x, high)) - number(&x, low)) * number(&x, 1.0 / scale);
        let below = apply(Op::Floor, steps.clone());
        let level = choose(less(steps - below.clone(), number(&x, 0.5)), below.clone(), below + number(&x, 1));
        level * number(&x, scale) + number(&x, low)
    })
}
