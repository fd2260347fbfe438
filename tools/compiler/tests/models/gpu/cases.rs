//! The operator cases and small real models, against their references.

use modelc_compiler::{Numerics, Options};
use models::{Case, conformance};

use super::{check, hosted, on, outputs};
use crate::harness::{CASES, build, case, each};
use crate::{quantised_onnx, quantised_tflite};

fn multiplies(case: &&Case) -> bool {
    ["conv", "matmul", "gemm", "fully", "attention", "products"].iter().any(|name| case.name.contains(name))
}

#[test]
fn operators() {
    each(&*CASES, |case| check(case, &on(80), &[80]));
}

#[test]
fn quantised_operators() {
    each(&*quantised_tflite::EXACT, |case| check(case, &on(80).numerics(Numerics::Exact), &[80]));
}

#[test]
fn tensor_cores_of_both_generations() {
    let halves = CASES.iter().filter(|case| case.name.contains("f16") || case.name.contains("half"));
    let cases: Vec<&Case> = quantised_tflite::STANDARD.iter().filter(multiplies).chain(halves).collect();
    for capability in [75, 80] {
        each(cases.iter().copied(), |case| {
            check(case, &on(capability).plugin_argument("gpu:tensor-cores"), &[capability])
        });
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
    let first =
        |case: &Case| outputs(case, &on(80), &[]).map(|mut runs| runs.remove(0)).map_err(|error| error.to_string());
    each(&conformance::cases().unwrap(), |case| Ok(conformance::judge(case, first(case))?));
}

#[test]
fn real_models_in_a_library_for_any_gpu() {
    let options = Options::default().target("cuda").plugin_argument("gpu:tensor-cores");
    let faces = models::reference(&models::fetch("face_detect_f16").unwrap(), &[&[]]).unwrap();
    check(&faces, &options, &[90]).unwrap();
    let layers = models::quantised_layers(&models::fetch("wake_word_int8").unwrap()).unwrap();
    each(&layers, |case| check(case, &options.clone().numerics(Numerics::Exact), &[90]));
}

#[test]
#[ignore = "slow"]
fn a_real_model_with_open_dimensions() {
    let runs: [&[&[usize]]; 2] = [&[&[1, 3, 48, 192]], &[&[3, 3, 48, 100]]];
    check(&models::reference(&models::fetch("ppocr_cls").unwrap(), &runs).unwrap(), &on(80), &[80, 90]).unwrap();
}

#[test]
fn the_host_gets_a_loops_counter_and_no_arithmetic() {
    let recurrent = CASES.iter().find(|case| case.name.contains("lstm")).unwrap();
    let work = hosted(&build(recurrent, &on(80)).unwrap()).unwrap();
    assert!(!work.is_empty() && work.iter().all(|work| work.starts_with("shapes or control flow of")), "{work:?}");
    assert_eq!(hosted(&build(case("tflite/graph_ssd_heads"), &on(80)).unwrap()).unwrap(), [""; 0]);
}
