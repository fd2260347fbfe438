//! A few cases on emulated AArch64 processors, through the C interface. The ignored tests run all the others there.

use modelc_compiler::{Numerics, Options};
use models::Case;

use crate::c_program::{emulate, emulate_each, try_emulating};
use crate::harness::{build, case};
use crate::quantised_tflite::{EXACT, STANDARD};

const PLAIN: &str = "cortex-a53";
const WITH_DOTPROD: &str = "neoverse-n1";

fn named<'a>(cases: &'a [Case], name: &str) -> &'a Case {
    cases.iter().find(|case| case.name == name).expect(name)
}

#[test]
fn floats() {
    let names = ["onnx/unary", "onnx/arithmetic_float16", "onnx/gemm", "tflite/graph_squeeze_excite", "tflite/softmax"];
    emulate(PLAIN, Options::default(), names.map(case));
}

#[test]
fn open_dimensions_state_and_control_flow() {
    let names = ["tflite/conv_free_channels", "tflite/variables", "onnx/loop_with_growing_cache"];
    emulate(PLAIN, Options::default(), names.map(case));
}

#[test]
fn integers_with_and_without_dot_products() {
    for processor in [PLAIN, WITH_DOTPROD] {
        let exact = ["tflite/extreme_sums_int8", "tflite/dense_int8"].map(|name| named(&EXACT, name));
        emulate(processor, Options::default().numerics(Numerics::Exact), exact);
        emulate(processor, Options::default(), [named(&STANDARD, "tflite/conv_open_int8")]);
    }
}

#[test]
fn integers_with_matrix_instructions() {
    let exact = ["tflite/extreme_sums_int8", "tflite/dense_int8"].map(|name| named(&EXACT, name));
    emulate_each("aarch64", &["max"], &Options::default().numerics(Numerics::Exact).target("neoverse-v2"), exact);
}

#[test]
fn a_library_takes_the_variant_that_suits_the_processor_or_refuses_to_start() {
    let (case, target) = (named(&STANDARD, "tflite/dense_int8"), |name| Options::default().target(name));
    emulate_each("aarch64", &[PLAIN, WITH_DOTPROD, "max"], &target("aarch64"), [case]);
    let newer = build(case, &target(WITH_DOTPROD)).unwrap();
    let refusal = try_emulating("aarch64", PLAIN, &newer, case).unwrap_err().to_string();
    assert!(refusal.contains("this machine lacks"), "{refusal}");
}
