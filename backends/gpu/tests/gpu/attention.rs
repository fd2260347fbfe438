//! Random attentions, in any of the tiles that fit, against the evaluator.

use coco::{Error, Result, Type};
use fastrand::Rng;

use harness::{Attention, check_seeds, compare_within, gpu_spec, lower};
use modelc_compiler::{Numerics, Options};

/// `f16` and `tf32` round the exponentials to 11 bits, before they are normalised or after.
const ROUNDED: f64 = 2e-3;

fn check(seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let (mut attention, is_few) = (Attention::random(random), seed % 4 == 3);
    if is_few {
        attention.extents[2..4].copy_from_slice(&[random.i64(1..4), random.i64(129..700)]);
    }
    let (function, runs) = (attention.function(), attention.runs(random));
    let numerics = if random.u8(..3) == 0 { Numerics::Relaxed } else { Numerics::Standard };
    let options = Options::default()
        .numerics(numerics)
        .plugin_argument(format!("gpu:choice={}", random.u32(..) >> random.u32(22..32)))
        .plugin_argument(format!("gpu:tensor-cores={}", random.u8(..4) > 0))
        .plugin_argument(format!("gpu:overlap={}", random.bool()));
    let spec = gpu_spec(random);
    let (world, _) = lower(&options, &function, spec.clone())?;
    let names: Vec<&str> =
        world.kernels.iter().filter(|each| each.launch.is_some()).map(|each| &each.name[..]).collect();
    // One kernel for many queries; for a few, one over blocks of keys and one that merges them.
    let (tiled, split) = (!is_few || attention.is_open, is_few || attention.is_open);
    let kinds = Vec::from_iter(names.iter().map(|name| name.contains("attention")));
    if kinds != [&[true][..tiled.into()], &[false; 2][..2 * usize::from(split)]].concat() {
        return Err(Error::bug(format!("the kernels are {names:?}\n{function}")));
    }
    let tolerance = if attention.ty == Type::F16 || numerics == Numerics::Relaxed { ROUNDED } else { 1e-5 };
    compare_within(tolerance, options, &function, spec, &harness::default_pipeline(numerics), 1, &runs)
}

#[test]
fn attention_is_fused_and_agrees_with_the_evaluator() {
    check_seeds(0..40, check);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_attentions_agree_with_the_evaluator() {
    check_seeds(40..400, check);
}
