//! Real models of both formats.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use modelc_compiler::Options;
use models::Case;

use crate::harness::{check, check_all, other_widths, real};

macro_rules! tflite {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(&real(stringify!($name), &[&[]]), &Options::default()).unwrap();
        }
    )*};
}

tflite!(selfie_seg_f16, face_detect_f16, face_landmark_f16, hand_landmark_f16, palm_detect_f16);

pub static CLASSIFIER: LazyLock<Case> =
    LazyLock::new(|| real("ppocr_cls", &[&[&[1, 3, 48, 192]], &[&[3, 3, 48, 100]]]));

/// Noise holds no text, so every probability is tiny, and there ONNX Runtime's last Sigmoid is itself off by 1e-3.
/// The reference is the exact sigmoid of the logits that ONNX Runtime gives.
static DETECTOR: LazyLock<Case> = LazyLock::new(|| {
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
    Case { name: "ppocr_det".into(), model, ..case }
});

/// Fixes the model's only input to the shape of the first run.
fn fixed(case: &Case) -> Case {
    let extents: Vec<_> = case.runs[0].inputs[0].shape.iter().map(usize::to_string).collect();
    Case { shapes: vec![extents.join(",")], runs: case.runs[..1].to_vec(), ..case.clone() }
}

fn check_open_and_fixed(case: &Case) {
    check(case, &Options::default()).unwrap();
    check(&fixed(case), &Options::default()).unwrap();
}

#[test]
fn ppocr_cls() {
    check_open_and_fixed(&CLASSIFIER);
}

#[test]
fn ppocr_det() {
    check_open_and_fixed(&DETECTOR);
}

#[test]
fn minilm() {
    let case = &models::text_encoder(&models::fetch("minilm").unwrap(), &[[2, 21], [1, 70]]).unwrap()[0];
    check(case, &Options::default()).unwrap();
    let fixed = Options::default().dim("batch_size=2").dim("sequence_length=21");
    check(&Case { runs: case.runs[..1].to_vec(), ..case.clone() }, &fixed).unwrap();
}

fn check_other_widths(cases: &[Case]) {
    other_widths().iter().for_each(|options| check_all(cases, options));
}

#[test]
fn a_model_of_each_format_at_other_widths() {
    check_other_widths(&[real("face_detect_f16", &[&[]]), fixed(&CLASSIFIER)]);
}

#[test]
#[ignore = "compiles five networks again for each width"]
fn the_other_models_at_other_widths() {
    let names = ["selfie_seg_f16", "face_landmark_f16", "hand_landmark_f16", "palm_detect_f16"];
    check_other_widths(&[&names.map(|name| real(name, &[&[]]))[..], &[fixed(&DETECTOR)]].concat());
}
