//! `winograd`: computes a convolution in tiles of several results, with fewer products: a quarter as many for 3×3
//! windows in tiles of 4×4.
//!
//! The data is transformed down the image and then across, multiplied by transformed weights at each of the tile's
//! points, and transformed back. Where the weights are small these five Evals run as a Group, a box of tiles at a time.
//!
//! Sums of 16-bit integers take four points a side. Their weights are doubled for each side, which makes them whole, so
//! the result is exact.

mod convolution;
mod magnitudes;
mod plan;
mod stages;
mod transform;

use coco::{Backend, Eval, Function, Instr, Result, Type, Work};
use phase::Context;
use rayon::prelude::*;

use crate::eliminate_dead;
use convolution::Convolution;
use magnitudes::Magnitudes;
use plan::Plan;
use stages::Stages;

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let magnitudes = Magnitudes::of(function);
    let (body, spec, always) = (std::mem::take(&mut function.body), cx.spec(), cx.option("points")?);
    let prepare = |instr: &Instr| {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        let convolution = Convolution::of(function, eval)?;
        let plan = Plan::best(function, &convolution, backend, spec, always)?;
        let weights = convolution.weights(function)?;
        let exact = convolution.factor() == Type::F32 || convolution.fits(function, &magnitudes, &weights);
        let weights = exact.then(|| transformed(&convolution, &plan, &weights))?;
        Some((convolution, plan, weights))
    };
    let prepared: Vec<_> = body.par_iter().map(prepare).collect();
    let count = prepared.iter().flatten().count();
    for (instr, prepared) in body.into_iter().zip(prepared) {
        let Some((convolution, plan, weights)) = prepared else {
            function.body.push(instr);
            continue;
        };
        let works = Stages::new(function, &convolution, &plan).write(weights);
        function.body.extend(works.into_iter().map(|work| Instr { work, nodes: instr.nodes.clone() }));
    }
    cx.count("winograd-convolutions", count);
    Ok(eliminate_dead::compact(function) || count > 0)
}

/// The bytes of the weights at each point.
fn transformed(convolution: &Convolution, plan: &Plan, weights: &[f32]) -> Vec<u8> {
    let ([down, across], ty, gain) = (plan.transforms, convolution.factor(), (1 << convolution.sides()) as f32);
    let half = down.weights(weights);
    let mut bytes = Vec::with_capacity(half.len() / across.taps as usize * across.points() as usize * ty.bytes());
    for row in half.chunks(half.len() / down.points() as usize) {
        let row = across.weights(row).into_iter();
        match ty {
            Type::F32 => bytes.extend(row.flat_map(f32::to_le_bytes)),
            _ => bytes.extend(row.flat_map(|weight| ((weight * gain) as i16).to_le_bytes())),
        }
    }
    bytes
}
