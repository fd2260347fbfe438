//! ONNX's own operator tests, from the pinned `onnx` package, and the judgement of what modelc makes of them.

use std::io;

use coco::Type;
use coco::evaluate::Tensor;

use crate::case::Case;
use crate::reference::answer;

const TRAINING: &str = "training mode is not supported";

/// The cases that fail, and the words of the failure. Every other must pass.
const FAILING: &[(&str, &str)] = &[
    // It counts what overhangs the padding as padding. ONNX Runtime does not, and so neither does modelc.
    ("averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True", "output 0: element 8 is"),
    ("batchnorm_epsilon_training_mode", TRAINING),
    ("batchnorm_example_training_mode", TRAINING),
];

/// Every node case whose ports are numeric tensors, with the operands that decide its structure made constant.
/// A few more, judged by ONNX's reference implementation, try the block formats that those leave out, and one for each
/// operator states its default attributes.
pub fn cases() -> io::Result<Vec<Case>> {
    let cases = answer("reference.conformance", &[], &[])?;
    match FAILING.iter().find(|(name, _)| cases.iter().all(|case| case.name != *name)) {
        Some((name, _)) => Err(io::Error::other(format!("`{name}` is listed as failing, but is no case"))),
        None => Ok(cases),
    }
}

/// Succeeds if the outputs of the case's run are right, or if it fails as listed.
pub fn judge(case: &Case, outputs: Result<Vec<Tensor>, String>) -> Result<(), String> {
    match (FAILING.iter().find(|(name, _)| *name == case.name), outputs.and_then(|outputs| check(case, &outputs))) {
        (Some((_, words)), Err(error)) if error.contains(words) => Ok(()),
        (Some(_), Ok(())) => Err("it passes, but is listed as failing".into()),
        (_, outcome) => outcome,
    }
}

fn check(case: &Case, outputs: &[Tensor]) -> Result<(), String> {
    let (expected, tolerance) = (&case.runs[0].outputs, case.tolerance.ok_or("it states no tolerance")?);
    if outputs.len() != expected.len() {
        return Err(format!("there are {} outputs, not {}", outputs.len(), expected.len()));
    }
    let mut pairs = outputs.iter().zip(expected).enumerate();
    pairs.try_for_each(|(n, (got, expected))| {
        compare(got, &expected.to_coco(), tolerance).map_err(|fault| format!("output {n}: {fault}"))
    })
}

/// Each element is judged alone, as ONNX's own runner does.
fn compare(got: &Tensor, expected: &Tensor, [relative, absolute]: [f64; 2]) -> Result<(), String> {
    // The expected values come from NumPy, which rounds a 16-bit float at every step, and sums in its own order.
    let [relative, absolute] = match expected.ty {
        Type::F16 => [relative.max(2e-3), absolute.max(2e-3)],
        Type::Bf16 => [relative.max(1.0 / 64.0), absolute.max(1.0 / 64.0)],
        ty if ty.is_float() => [relative, absolute.max(1e-5)],
        _ => [0.0; 2],
    };
    compare::check_elements(got, expected, relative, absolute)
}
