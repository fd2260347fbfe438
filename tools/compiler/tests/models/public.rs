//! Real models of both formats.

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

macro_rules! onnx {
    ($($name:ident: $fixed:expr, $other:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn fixed() {
                let shapes = vec![$fixed.map(|extent: usize| extent.to_string()).join(",")];
                check_widths(&Case { shapes, ..reference(stringify!($name), &[&[&$fixed]]) });
            }

            #[test]
            fn open() {
                let case = reference(stringify!($name), &[&[&$fixed], &[&$other]]);
                check(&Case { shapes: vec!["?,3,?,?".into()], ..case }, &Options::default()).unwrap();
            }
        }
    )*};
}

onnx! {
    ppocr_cls: [1, 3, 48, 192], [3, 3, 48, 100];
    ppocr_det: [1, 3, 96, 160], [2, 3, 64, 32];
}
