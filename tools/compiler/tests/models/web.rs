//! The cases as WebAssembly, under Node.

use modelc_compiler::{Numerics, Options};

use crate::harness::{CASES, check_all, each, real};
use crate::quantised_onnx;
use crate::quantised_tflite::{EXACT, STANDARD, STREAMING};

/// One case in so many runs for each variant in `make test`.
const SLICE: usize = 16;

fn variants() -> [Options; 2] {
    ["wasm-simd", "wasm-relaxed-simd"].map(|target| Options::default().target(target))
}

fn check_cases(step: usize) {
    for (way, options) in variants().into_iter().enumerate() {
        let first = way * step / 2;
        check_all(CASES.iter().chain(&*STANDARD).skip(first).step_by(step), &options);
        each(quantised_onnx::CASES.iter().skip(first).step_by(step), |case| {
            quantised_onnx::check(case, &options, 1e-4)
        });
        check_all(EXACT.iter().skip(first).step_by(step), &options.numerics(Numerics::Exact));
    }
}

#[test]
fn some_cases_are_right() {
    check_cases(SLICE);
}

#[test]
#[ignore = "compiles every case twice"]
fn every_case_is_right() {
    check_cases(1);
}

#[test]
fn real_models_are_right() {
    let float = real("selfie_seg_f16", &[&[]]);
    for options in variants() {
        check_all([&float], &options);
        check_all(&*STREAMING, &options.numerics(Numerics::Exact));
    }
}
