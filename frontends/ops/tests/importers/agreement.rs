//! Generated cases and real models give what LiteRT and ONNX Runtime give.

use std::path::Path;

use coco::evaluate;
use modelc_ops::Numerics;
use models::{Case, Tensor};
use rayon::prelude::*;

use crate::{CASES, import_as, read, replace};

fn faults(case: &Case, numerics: Numerics, tolerance: f64) -> coco::Result<Vec<String>> {
    let module = import_as(numerics, read(&case.model), case.model.parent(), &case.shapes)?;
    let (mut session, mut faults) = (evaluate::Session::new(&module.functions[0]), Vec::new());
    for (number, run) in case.runs.iter().enumerate() {
        let outputs = session.run(&run.inputs.iter().map(Tensor::to_coco).collect::<Vec<_>>())?;
        assert_eq!(outputs.len(), run.outputs.len(), "{}", case.name);
        for (port, got) in outputs.iter().enumerate() {
            let fault = run.compare(port, got, tolerance).err();
            faults.extend(fault.map(|fault| format!("run {number}, output {port}: {fault}")));
        }
    }
    Ok(faults)
}

fn check(cases: &[Case], tolerance: f64) {
    check_as(Numerics::Standard, cases, tolerance);
}

pub fn check_as(numerics: Numerics, cases: &[Case], tolerance: f64) {
    let report = |case: &Case| {
        let faults = faults(case, numerics, tolerance).unwrap_or_else(|error| vec![error.to_string()]);
        faults.iter().map(|fault| format!("{}: {fault}\n", case.name)).collect::<String>()
    };
    let report: String = cases.par_iter().map(report).collect();
    assert!(!cases.is_empty() && report.is_empty(), "\n{report}");
}

#[test]
fn generated_cases() {
    check(&CASES, Tensor::TOLERANCE);
}

fn check_real(name: &str, runs: &[&[&[usize]]]) {
    check(&[models::reference(&models::fetch(name).unwrap(), runs).unwrap()], 1e-4);
}

#[test]
fn face_detector() {
    check_real("face_detect_f16", &[&[]]);
}

#[test]
fn text_classifier_with_open_dimensions() {
    check_real("ppocr_cls", &[&[&[1, 3, 48, 192]], &[&[2, 3, 32, 70]]]);
}

/// Noise holds no text, so every probability is tiny, and ONNX Runtime's sigmoid has few right digits there. The
/// logits are compared instead: the one `Sigmoid` becomes a `Dropout`, which does nothing and has as long a name.
#[test]
fn text_detector_with_open_dimensions() {
    let model = replace(&read(&models::fetch("ppocr_det").unwrap()), b"\x22\x07Sigmoid", b"\x22\x07Dropout");
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ppocr_det_without_sigmoid.onnx");
    std::fs::write(&path, model).unwrap();
    check(&[models::reference(&path, &[&[&[2, 3, 32, 64]]]).unwrap()], 1e-4);
}
