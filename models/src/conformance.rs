//! ONNX's own operator tests, from the pinned `onnx` package, and the judgement of what modelc makes of them.

use std::io;

use crate::case::{BF16, Case, F16, Tensor, floats};
use crate::reference::answer;

const OLD_OPSET: &str = "opset 1 is older than 7";
const TRAINING: &str = "training mode is not supported";

/// The cases that modelc refuses, and the words of the refusal. Every other must pass.
const REFUSED: &[(&str, &str)] = &[
    ("batchnorm_epsilon_training_mode", TRAINING),
    ("batchnorm_example_training_mode", TRAINING),
    ("not_2d", OLD_OPSET),
    ("not_3d", OLD_OPSET),
    ("not_4d", OLD_OPSET),
];

/// Every node case whose ports are numeric tensors, with the operands that decide its structure made constant.
pub fn cases() -> io::Result<Vec<Case>> {
    let cases = answer("reference.conformance", include_bytes!("../reference/conformance.py"), &[])?;
    match REFUSED.iter().find(|(name, _)| cases.iter().all(|case| case.name != *name)) {
        Some((name, _)) => Err(io::Error::other(format!("`{name}` is listed as refused, but is no case"))),
        None => Ok(cases),
    }
}

/// Succeeds if the outputs of the case's run are right, or if it is refused as listed.
pub fn judge(case: &Case, outputs: Result<Vec<Tensor>, String>) -> Result<(), String> {
    let outputs = match (REFUSED.iter().find(|(name, _)| *name == case.name), outputs) {
        (Some((_, words)), Err(error)) if error.contains(words) => return Ok(()),
        (Some(_), Ok(_)) => return Err("it runs, but is listed as refused".into()),
        (_, outputs) => outputs?,
    };
    let (expected, tolerance) = (&case.runs[0].outputs, case.tolerance.ok_or("it states no tolerance")?);
    if outputs.len() != expected.len() {
        return Err(format!("there are {} outputs, not {}", outputs.len(), expected.len()));
    }
    let mut pairs = outputs.iter().zip(expected).enumerate();
    pairs.try_for_each(|(n, (got, expected))| {
        compare(got, expected, tolerance).map_err(|fault| format!("output {n}: {fault}"))
    })
}

/// Each element is judged alone, as ONNX's own runner does.
fn compare(got: &Tensor, expected: &Tensor, [relative, absolute]: [f64; 2]) -> Result<(), String> {
    let (Some(values), Some(wanted)) = (floats(got.dtype, &got.bytes), floats(expected.dtype, &expected.bytes)) else {
        return expected.compare(got.dtype, &got.shape, &got.bytes, 0.0);
    };
    if (got.dtype, &got.shape) != (expected.dtype, &expected.shape) {
        return Err(format!(
            "got type {} {:?}, expected type {} {:?}",
            got.dtype, got.shape, expected.dtype, expected.shape
        ));
    }
    // The expected values come from NumPy, which rounds a 16-bit float at every step, and sums in its own order.
    let [relative, absolute] = match got.dtype {
        F16 => [relative.max(2e-3), absolute.max(2e-3)],
        BF16 => [relative.max(1.0 / 64.0), absolute.max(1.0 / 64.0)],
        _ => [relative, absolute.max(1e-5)],
    };
    let near = |a: f64, b: f64| {
        a == b || a.is_nan() && b.is_nan() || b.is_finite() && (a - b).abs() <= absolute + relative * b.abs()
    };
    let place = values.iter().zip(&wanted).position(|(&a, &b)| !near(a, b));
    place.map_or(Ok(()), |n| Err(format!("element {n} is {}, expected {}", values[n], wanted[n])))
}
