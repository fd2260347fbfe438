//! ONNX's quantised operators in both numerics, against ONNX Runtime and against each other.

use std::sync::LazyLock;

use compare::{Difference, Tolerance};
use modelc_compiler::{Numerics, Options, stages};
use models::{Case, Tensor};

use crate::harness::{Outcome, build, each, load, registers, run_on};

pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| models::quantised_onnx().unwrap());
/// A real model in each form that ONNX Runtime's quantiser gives it.
pub static CLASSIFIERS: LazyLock<Vec<Case>> =
    LazyLock::new(|| models::quantise_onnx(&models::fetch("ppocr_cls").unwrap(), &[1, 3, 48, 192]).unwrap());

/// The outputs of all runs, one after another.
fn outputs(case: &Case, options: &Options) -> Outcome<Vec<Tensor>> {
    Ok(run_on(&load(build(case, options)?.bytes())?, 2, case)?.concat())
}

/// Quantised elements may be one step apart, but few of them: only halves and what is all but one round either way.
fn compare(got: &Tensor, expected: &Tensor, tolerance: f64) -> Result<(), String> {
    let (got, wanted) = (got.to_coco(), expected.to_coco());
    let is_quantised = wanted.ty.is_integer() && wanted.ty.bits() <= 16;
    let tolerance = if is_quantised { Tolerance::Steps(1) } else { expected.tolerance(tolerance, 0) };
    let Difference { differing, elements, .. } = compare::check(&got, &wanted, tolerance)?;
    let is_rare = !is_quantised || differing <= 1 + elements / 25;
    is_rare.then_some(()).ok_or(format!("{differing} of {elements} elements are a step off"))
}

fn agree<'a>(what: &str, got: &[Tensor], expected: impl Iterator<Item = &'a Tensor>, tolerance: f64) -> Outcome {
    let expected: Vec<&Tensor> = expected.collect();
    assert_eq!(got.len(), expected.len());
    let fault = |n: usize| Some(format!("{what}, output {n}: {}", compare(&got[n], expected[n], tolerance).err()?));
    let faults: Vec<String> = (0..got.len()).filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
}

pub fn check(case: &Case, options: &Options, tolerance: f64) -> Outcome {
    check_with(outputs, case, options, tolerance)
}

pub fn check_with(
    outputs: impl Fn(&Case, &Options) -> Outcome<Vec<Tensor>>,
    case: &Case,
    options: &Options,
    tolerance: f64,
) -> Outcome {
    let (standard, exact) = (outputs(case, options)?, outputs(case, &options.clone().numerics(Numerics::Exact))?);
    let expected = || case.runs.iter().flat_map(|run| &run.outputs);
    agree("standard", &standard, expected(), tolerance)?;
    agree("exact", &exact, expected(), tolerance)?;
    agree("standard against exact", &standard, exact.iter(), tolerance)
}

#[test]
fn operators() {
    each(&*CASES, |case| check(case, &Options::default(), 1e-4));
}

#[test]
#[ignore = "slow"]
fn operators_in_narrow_vectors() {
    each(&*CASES, |case| check(case, &registers(16, 128), 1e-4));
}

#[test]
fn sandwiches_are_summed_in_integers() {
    let named = |case: &&Case| ["products_", "convolutions_"].iter().any(|name| case.name.contains(name));
    each(CASES.iter().filter(named).filter(|case| case.name.ends_with("int8")), |case| {
        let module = stages::import(&case.model, &Options::default())?.module;
        let sums = module.functions[0].body.iter().flat_map(|instr| instr.evals()).flat_map(|eval| &eval.accumulators);
        // One convolution has a scale for each input channel, which no integer sum can take.
        let (floats, allowed) =
            (sums.filter(|sum| sum.init.ty().is_float()).count(), usize::from(case.name.contains("convol")));
        if floats == allowed { Ok(()) } else { Err(format!("{floats} sums are of floats").into()) }
    });
}

#[test]
fn blocked_weights_stay_narrow() {
    each(CASES.iter().filter(|case| case.name.contains("large_")), |case| {
        let artifact = build(case, &Options::default())?;
        let report: serde_json::Value = serde_json::from_str(artifact.report())?;
        let (size, arena) = (artifact.bytes().len(), report["memory"]["arena_bytes"].as_u64().ok_or("no arena")?);
        // Half a megabyte of codes, 80 KiB of scales and zero points, and the code.
        if size < 700 << 10 && arena < 64 << 10 {
            Ok(())
        } else {
            Err(format!("{size} bytes, and {arena} of arena").into())
        }
    });
}

/// Rounding steps add up over its fifty layers.
#[test]
fn a_real_model() {
    each(&*CLASSIFIERS, |case| {
        check(&Case { shapes: vec!["1,3,48,192".into()], ..case.clone() }, &Options::default(), 0.05)
    });
}
