//! What the references cannot show of the sequential operators: values that they refuse, or leave undefined.

use coco::evaluate::{self, Tensor};
use coco::{ErrorKind, Result, Type};

use crate::{CASES, NO_SETTINGS, import, model};

/// Runs a case on the inputs of its first run, but with other values in one of them.
fn run_with(name: &str, port: usize, value: impl Fn(usize) -> f64) -> Result<Vec<Tensor>> {
    let case = CASES.iter().find(|case| case.name == name).unwrap();
    let mut inputs: Vec<Tensor> = case.runs[0].inputs.iter().map(models::Tensor::to_coco).collect();
    let Tensor { ty, shape, .. } = &inputs[port];
    inputs[port] = Tensor::from_f64(*ty, shape, (0..shape.iter().product::<i64>() as usize).map(value));
    evaluate::run(&import(model(name), None, NO_SETTINGS)?.functions[0], &inputs)
}

#[test]
fn positions_out_of_range_fail_the_run() {
    // Each with the port, the last value that is in range, and the first that is not.
    let edges = [
        ("onnx/scatter_old", 1, 3.0, 4.0),
        ("onnx/scatter_old", 1, -4.0, -5.0),
        ("onnx/scatter_nd", 2, 3.0, 4.0),
        ("tflite/scatters", 2, 2.0, 3.0),
        ("tflite/scatters", 2, 0.0, -1.0),
        ("onnx/top_k_open", 1, 2.0, 3.0),
        ("onnx/top_k_open", 1, -1.0, -2.0),
        ("onnx/gru", 2, 4.0, 5.0),
        ("onnx/gru", 2, 0.0, -1.0),
    ];
    for (name, port, inside, outside) in edges {
        assert!(run_with(name, port, |_| inside).is_ok(), "{name} with {inside}");
        let kind = run_with(name, port, |_| outside).err().map(|error| error.kind);
        assert_eq!(kind, Some(ErrorKind::Invalid), "{name} with {outside}");
    }
}

#[test]
fn nan_is_the_greatest_and_zeros_tie() {
    let first = [-0.0, f64::NEG_INFINITY, -f64::NAN, 0.0, f64::INFINITY, -0.0, f64::NAN];
    let outputs = run_with("tflite/top_k", 0, |n| first.get(n).copied().unwrap_or(-1.0)).unwrap();
    let [best, few, all] = [1, 3, 5].map(|port| outputs[port].to_f64());
    assert_eq!(outputs[1].ty, Type::I32);
    assert_eq!((best[0], &few[..4]), (2.0, &[2.0, 6.0, 4.0, 0.0][..]));
    assert_eq!((&all[..7], all[49]), (&[2.0, 6.0, 4.0, 0.0, 3.0, 5.0, 7.0][..], 1.0));
}

#[test]
fn damaged_detector_options_are_imported_or_refused() {
    let whole = model("tflite/detection_regular");
    let start = whole.windows(14).position(|window| window == b"max_detections").unwrap();
    for (place, byte) in
        (start.saturating_sub(100)..whole.len().min(start + 300)).flat_map(|place| [(place, 0), (place, 0xff)])
    {
        let mut bytes = whole.to_vec();
        bytes[place] = byte;
        let error = import(bytes.into(), None, NO_SETTINGS).err();
        assert!(error.as_ref().is_none_or(|error| error.kind != ErrorKind::Bug), "byte {place}: {error:?}");
    }
}
