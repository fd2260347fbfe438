//! `winograd`: computes a convolution in tiles of several results, with fewer products: a quarter as many for 3×3
//! windows in tiles of 4×4.
//!
//! The data is transformed down the image and then across, multiplied by transformed weights at each of the tile's
//! points, and transformed back. Where the weights are small these five Evals run as a Group, a box of tiles at a time.

mod convolution;
mod plan;
mod stages;
mod transform;

use coco::{Backend, Eval, Function, Instr, Result, Work};
use phase::Context;
use rayon::prelude::*;

use crate::eliminate_dead;
use convolution::Convolution;
use plan::Plan;
use stages::Stages;

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let (body, spec, always) = (std::mem::take(&mut function.body), cx.spec(), cx.option("points")?);
    let prepare = |instr: &Instr| {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        let convolution = Convolution::of(function, eval)?;
        let plan = Plan::best(function, &convolution, backend, spec, always)?;
        let [down, across] = plan.transforms;
        let half = down.weights(&convolution.weights(function)?);
        let mut weights = Vec::with_capacity(half.len() / across.taps as usize * across.points() as usize * 4);
        for row in half.chunks(half.len() / down.points() as usize) {
            weights.extend(across.weights(row).into_iter().map(f32::to_le_bytes).collect::<Vec<_>>().as_flattened());
        }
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
