//! The operator cases and small real models, against their references.

use modelc_compiler::{Numerics, Options};
use models::{Case, Tensor, conformance};

use super::{check, hosted, on, outputs};
use crate::harness::{CASES, build, case, each, real};
use crate::{public, quantised_onnx, quantised_tflite};

/// Whether it has sums of products of bytes.
fn multiplies_bytes(case: &&Case) -> bool {
    ["conv_", "dense", "matmul"].iter().any(|name| case.name.contains(name)) && !case.name.ends_with("int16")
}

#[test]
fn operators() {
    each(&*CASES, |case| check(case, &on(80), &[80]));
}

#[test]
fn quantised_operators() {
    each(&*quantised_tflite::EXACT, |case| {
        check(case, &on(80).numerics(Numerics::Exact).plugin_argument("gpu:tensor-cores=false"), &[80])
    });
}

#[test]
fn tensor_cores_of_both_generations() {
    for capability in [75, 80] {
        let options = on(capability);
        each(quantised_tflite::STANDARD.iter().filter(multiplies_bytes), |case| check(case, &options, &[capability]));
        let convolution = quantised_tflite::STANDARD.iter().find(|case| case.name == "tflite/conv_int8").unwrap();
        let library = build(convolution, &options).unwrap();
        assert!(String::from_utf8_lossy(library.bytes()).contains("mma.sync"), "sm_{capability}");
    }
}

#[test]
#[ignore = "assembles every case for three architectures"]
fn everything_on_the_oldest_architecture() {
    each(CASES.iter().chain(&*quantised_tflite::STANDARD), |case| check(case, &on(75), &[75, 80, 90]));
}

#[test]
#[ignore = "slow"]
fn quantised_onnx_operators() {
    let flat = |case: &Case, options: &Options| Ok(outputs(case, options, &[90])?.concat());
    each(&*quantised_onnx::CASES, |case| quantised_onnx::check_with(flat, case, &on(80), 1e-4));
}

#[test]
#[ignore = "compiles over a thousand libraries"]
fn onnx_node_cases() {
    let first = |case: &Case| match outputs(case, &on(80), &[]) {
        Ok(runs) => Ok(runs[0].iter().map(Tensor::to_coco).collect()),
        Err(error) => Err(error.to_string()),
    };
    each(&conformance::cases().unwrap(), |case| Ok(conformance::judge(case, first(case))?));
}

#[test]
fn real_models_in_a_library_for_any_gpu() {
    let options = Options::default().target("cuda");
    check(&real("face_detect_f16", &[&[]]), &options, &[90]).unwrap();
    each(&*quantised_tflite::STREAMING, |case| check(case, &options.clone().numerics(Numerics::Exact), &[90]));
}

#[test]
#[ignore = "slow"]
fn a_real_model_with_open_dimensions() {
    check(&public::CLASSIFIER, &on(80), &[80, 90]).unwrap();
}

#[test]
fn the_host_gets_a_loops_counter_and_no_arithmetic() {
    let recurrent = CASES.iter().find(|case| case.name.contains("lstm")).unwrap();
    let work = hosted(&build(recurrent, &on(80)).unwrap()).unwrap();
    assert!(!work.is_empty() && work.iter().all(|work| work.starts_with("shapes or control flow of")), "{work:?}");
    assert_eq!(hosted(&build(case("tflite/graph_ssd_heads"), &on(80)).unwrap()).unwrap(), [""; 0]);
}
