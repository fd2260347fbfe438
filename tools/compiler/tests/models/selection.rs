//! `MODELC_CASE`, which keeps only the cases whose names hold its text.

use std::sync::LazyLock;

use models::{Case, MANIFEST, conformance};

use crate::{harness, microcontroller, quantised_onnx, quantised_tflite};

/// Whether the case is to run. It panics if the text selects no case of any suite, since every test would then pass.
pub fn is_selected(case: &Case) -> bool {
    static SELECTION: LazyLock<Option<(String, bool)>> =
        LazyLock::new(|| std::env::var("MODELC_CASE").ok().map(|text| (text.clone(), selects_any(&text))));
    SELECTION.as_ref().is_none_or(|(text, selects_any)| {
        assert!(selects_any, "MODELC_CASE={text} is part of no case's name");
        case.name.contains(text)
    })
}

/// The suites that take longest to generate come last.
fn selects_any(text: &str) -> bool {
    let selects = |cases: &[Case]| cases.iter().any(|case| case.name.contains(text));
    MANIFEST.iter().any(|entry| entry.is_model() && entry.name.contains(text))
        || selects(&harness::CASES)
        || selects(&quantised_tflite::EXACT)
        || selects(&quantised_tflite::STREAMING)
        || selects(&microcontroller::TINY)
        || selects(&quantised_onnx::CASES)
        || selects(&quantised_onnx::CLASSIFIERS)
        || selects(&conformance::cases().unwrap())
}

#[test]
fn a_mistyped_name_fails_and_one_of_another_suite_passes() {
    let run = |text: &str| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "generated::native"]).env("MODELC_CASE", text).output().unwrap()
    };
    let [mistyped, elsewhere] = ["conv_stme", "tflite/svdf_int8"].map(run);
    assert!(!mistyped.status.success() && String::from_utf8_lossy(&mistyped.stdout).contains("no case's name"));
    assert!(elsewhere.status.success() && String::from_utf8_lossy(&elsewhere.stdout).contains("1 passed"));
}
