//! How far the planner lets the weights grow, and how far kernels prefetch them.

use coco::evaluate::Tensor;
use coco::spec::Key;
use coco::{Function, Role};
use modelc_compiler::Options;

/// The bytes of weights in a library for this goal, over those in the model. It has three convolutions of this type.
fn growth(ty: &str, goal: &str) -> f64 {
    let layer = |n: usize| {
        format!(
            "const w{n}: {ty}[3, 3, 256, 256]
             output y{n}: f32[24, 24, 256]
             eval y{n} reduce [3, 3, 256] {{
               acc0 = 0.0; acc0 <- acc0 + x[i0 + i3, i1 + i4, i5] * cast.f32(w{n}[i3, i4, i5, i2]); yield acc0
             }}\n"
        )
    };
    let text = format!("input x: f32[26, 26, 256]\n{}", (0..3).map(layer).collect::<String>());
    let (function, spec): (Function, _) = (text.parse().unwrap(), harness::spec("x86-64-v3").with(Key::Optimise, goal));
    let before = function.bags.iter().flat_map(|bag| bag.constant()).flatten().count();
    let (world, _) = harness::lower(&Options::default(), &function, spec.unwrap()).unwrap();
    world.program.weights.bytes as f64 / before as f64
}

#[test]
fn winograd_at_most_doubles_the_weights_and_adds_2_mib() {
    let growth = growth("f32", "speed");
    assert!(growth > 1.0 && growth <= 2.3, "{growth}");
}

#[test]
fn optimising_for_size_never_grows_the_weights() {
    assert_eq!([growth("f32", "size"), growth("f16", "size")], [1.0; 2]);
}

#[test]
fn large_weights_stay_narrow_and_those_that_bf16_holds_become_so() {
    let bytes = |ty: &str, rows: i64, value: f32| {
        let text = format!(
            "input x: f32[{rows}, 512]  const w: {ty}[512, 256]  const scale: f32[256]  output y: f32[{rows}, 256]
             eval y reduce [512] {{ acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * cast.f32(w[i2, i1]); yield acc0 * scale[i1] }}"
        );
        let mut function: Function = text.parse().unwrap();
        let values = (0..512 * 256).map(|n| f64::from(value) * f64::from(n % 7));
        function.bags[1].role = Role::Constant(Tensor::from_f64(function.bags[1].ty, &[512, 256], values).data);
        let (world, _) = harness::lower(&Options::default(), &function, harness::spec("x86-64-v3")).unwrap();
        world.program.weights.bytes / (512 * 256)
    };
    assert_eq!([bytes("f16", 500, 0.1), bytes("bf16", 500, 0.1), bytes("i8", 500, 1.0)], [2, 2, 1]);
    assert_eq!([bytes("f32", 1, 0.5), bytes("f32", 1, 0.1), bytes("f32", 500, 0.5)], [2, 4, 4]);
}

#[test]
fn prefetches_stay_within_the_weights_that_a_run_reads() {
    let product = |n: usize| {
        format!(
            "const w{n}: f32[256, 256]
             output y{n}: f32[24, 256]
             eval y{n} reduce [256] {{ acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * w{n}[i2, i1]; yield acc0 }}\n"
        )
    };
    let text = format!("input x: f32[24, 256]\n{}", (0..3).map(product).collect::<String>());
    let options =
        Options::default().pipeline(harness::default_pipeline(Default::default()).replace("fit-weights,", ""));
    let (world, _) = harness::lower(&options, &text.parse().unwrap(), harness::spec("x86-64-v3")).unwrap();
    let is_clamped = |step: &mim::program::Step| {
        let text = world.kernels[step.kernel.0 as usize].to_string();
        assert!(text.contains("prefetch"), "{text}");
        // A tile takes a quarter of a panel of 16 columns, and the last such slice starts here.
        text.contains(&format!(", {})", 4 * 256 * (256 - 16 / 4)))
    };
    assert_eq!(world.program.entries[0].steps.iter().map(is_clamped).collect::<Vec<_>>(), [false, false, true]);
}
