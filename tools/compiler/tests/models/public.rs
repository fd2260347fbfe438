//! Real models of both formats.

use std::fs;
use std::path::Path;

use modelc_compiler::Options;
use models::Case;

use crate::harness::{check, registers};

fn check_widths(case: &Case) {
    for options in [Options::default(), registers(32, 512), registers(16, 128)] {
        check(case, &options).unwrap_or_else(|error| panic!("{error}\nwith {options:?}"));
    }
}

/// `runs` lists the inputs' shapes for each run; an empty list stands for the shapes in the file.
fn reference(name: &str, runs: &[&[&[usize]]]) -> Case {
    models::reference(&models::fetch(name).unwrap(), runs).unwrap()
}

macro_rules! tflite {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_widths(&reference(stringify!($name), &[&[]]));
        }
    )*};
}

tflite!(selfie_seg_f16, face_detect_f16, face_landmark_f16, hand_landmark_f16, palm_detect_f16);

/// Fixes the model's only input to the shape of the first run.
fn fixed(mut case: Case) -> Case {
    case.runs.truncate(1);
    let extents: Vec<_> = case.runs[0].inputs[0].shape.iter().map(usize::to_string).collect();
    Case { shapes: vec![extents.join(",")], ..case }
}

fn check_open_and_fixed(case: Case) {
    check(&case, &Options::default()).unwrap();
    check_widths(&fixed(case));
}

#[test]
fn ppocr_cls() {
    check_open_and_fixed(reference("ppocr_cls", &[&[&[1, 3, 48, 192]], &[&[3, 3, 48, 100]]]));
}

/// Noise holds no text, so every probability is tiny, and there ONNX Runtime's last Sigmoid is itself off by 1e-3.
/// The reference is the exact sigmoid of the logits that ONNX Runtime gives.
#[test]
fn ppocr_det() {
    let model = models::fetch("ppocr_det").unwrap();
    // Protobuf merges an appended `graph { output { name } }` into the file's graph.
    let field = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let logits = field(0x3a, &field(0x62, &field(0x0a, b"p2o.pd_op.add.97.0")));
    let with_logits = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ppocr_det_logits.onnx");
    fs::write(&with_logits, [fs::read(&model).unwrap(), logits].concat()).unwrap();

    let mut case = models::reference(&with_logits, &[&[&[1, 3, 96, 160]], &[&[2, 3, 64, 32]]]).unwrap();
    for run in &mut case.runs {
        run.outputs.remove(0);
        for word in run.outputs[0].bytes.as_chunks_mut().0 {
            *word = ((1.0 / (1.0 + f64::from(-f32::from_le_bytes(*word)).exp())) as f32).to_le_bytes();
        }
    }
    check_open_and_fixed(Case { model, ..case });
}
