//! `winograd`: computes a convolution in tiles of several results, with fewer products: a quarter as many for 3×3
//! windows in tiles of 4×4.
//!
//! The five stages are the input transform along the height and along the width, a matrix product with transformed
//! weights at each of the tile's points, and the two output transforms. Where the weights are small they run as a
//! Group, whose tile is a *box*: a rectangle of Winograd tiles.
//!
//! A box of floats falls back to direct convolution if it holds a NaN, or pixels of very different magnitudes.
//!
//! Integer convolutions use four points a side. Their transformed weights are doubled for each dimension, which makes
//! them integers, so the result is exact.

mod convolution;
mod magnitudes;
mod stages;
mod transform;

use coco::schedule::{Window, Winograd};
use coco::spec::{Key, Spec};
use coco::{Backend, Eval, Function, Index, Instr, Result, Type, Work};
use phase::Context;
use rayon::prelude::*;

use crate::{FREE_BYTES, eliminate_dead};
use convolution::Convolution;
use magnitudes::Magnitudes;
use stages::Stages;
use transform::Transform;

/// Beyond [`FREE_BYTES`], each 1% that the weights grow must save this many percent of the whole model's time.
const TIME_FOR_SIZE: f64 = 0.15;

struct Plan {
    /// Down and across.
    transforms: [Transform; 2],
    /// See [`Winograd::boxes`].
    boxes: Option<[i64; 2]>,
}

struct Choice {
    convolution: Convolution,
    plan: Plan,
    /// In cycles.
    saving: f64,
}

impl Choice {
    fn of(function: &Function, eval: &Eval, forced: Option<i64>, spec: &Spec, backend: &dyn Backend) -> Option<Choice> {
        let convolution = Convolution::of(function, eval)?;
        let (images, space) = (Index::product(&convolution.batch()), convolution.space());
        let (taps, channels, factor) = (convolution.taps(), convolution.channels(), convolution.factor());
        let window = Window { images, space, taps, channels, factor };
        let Winograd { points, boxes, saving } = backend.winograd(function, eval, &window, forced, spec)?;
        let plan = Plan { transforms: [Transform::new(taps[0], points)?, Transform::new(taps[1], points)?], boxes };
        Some(Choice { convolution, plan, saving })
    }
}

/// The cycles that the method would save the Eval.
pub fn saving(function: &Function, eval: &Eval, spec: &Spec, backend: &dyn Backend) -> f64 {
    Choice::of(function, eval, None, spec, backend).map_or(0.0, |choice| choice.saving)
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let magnitudes = Magnitudes::of(function);
    let (body, spec, always) = (std::mem::take(&mut function.body), &planned_for(cx.spec())?, cx.option("points")?);
    let choose = |instr: &Instr| {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        Choice::of(function, eval, (always != 0).then_some(always), spec, backend)
    };
    let mut choices: Vec<_> = body.par_iter().map(choose).collect();
    if always == 0 {
        let [constants, room] = crate::room(function, cx)?;
        let ranges = function.ranges();
        let points =
            body.iter().flat_map(Instr::evals).map(|eval| ranges.typical(&Index::product(&eval.axes())) as f64);
        // Two vectors of multiply-adds issue in a cycle.
        let cycles = points.sum::<f64>() / f64::from(spec.vector_bits() / 16);
        keep_within(&mut choices, room, TIME_FOR_SIZE * cycles / constants.max(1) as f64);
    }
    let prepare = |choice: Option<Choice>| {
        let Choice { convolution, plan, .. } = choice?;
        let weights = convolution.weights(function)?;
        let is_float = convolution.factor() == Type::F32;
        let is_sound = match is_float {
            true => weights.iter().all(|weight| weight.is_finite()),
            false => convolution.fits(function, &magnitudes, &weights),
        };
        let bias_energy = is_float.then(|| convolution.bias_energy(function, &weights));
        let weights = is_sound.then(|| transformed(&convolution, &plan, &weights))?;
        Some((convolution, plan, weights, bias_energy))
    };
    let prepared: Vec<_> = choices.into_par_iter().map(prepare).collect();
    let count = prepared.iter().flatten().count();
    for (instr, prepared) in body.into_iter().zip(prepared) {
        let Some((convolution, plan, weights, bias_energy)) = prepared else {
            function.body.push(instr);
            continue;
        };
        let works = Stages::new(function, &convolution, &plan).write(weights, bias_energy);
        function.body.extend(works.into_iter().map(|work| Instr { work, nodes: instr.nodes.clone() }));
    }
    cx.count("winograd-convolutions", count);
    Ok(eliminate_dead::compact(function) || count > 0)
}

/// The spec for cost estimates. Where variants share their weights, the rare 128-bit processors plan as 256-bit ones
/// do, since a different plan would add another copy of the weights to the library.
fn planned_for(spec: &Spec) -> Result<Spec> {
    let least_bits = if spec.panel_elements().is_some() { 256 } else { 0 };
    spec.clone().with(Key::VectorBits, u64::from(spec.vector_bits().max(least_bits)))
}

/// Drops the choices that save least for the bytes that they add, until the rest add no more than `room`, and each saves
/// `price` cycles for a byte.
fn keep_within(choices: &mut [Option<Choice>], room: i64, price: f64) {
    let growth = |Choice { convolution, plan, .. }: &Choice| {
        let points: i64 = plan.transforms.iter().map(|each| each.points()).product();
        let taps: i64 = convolution.taps().iter().product();
        let bytes = points * convolution.factor().bytes() as i64 - taps * convolution.weight().bytes() as i64;
        bytes * convolution.channels().iter().product::<i64>()
    };
    let worth = |choice: &Option<Choice>| choice.as_ref().map_or(0.0, |it| it.saving / growth(it).max(1) as f64);
    let mut best_first: Vec<_> = choices.iter_mut().collect();
    best_first.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    let mut added = 0;
    for choice in best_first {
        let limit = if worth(choice) < price { room.min(FREE_BYTES) } else { room };
        choice.take_if(|choice| added + growth(choice) > limit);
        added += choice.as_ref().map_or(0, growth);
    }
}

/// The transformed weights, as bytes.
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
