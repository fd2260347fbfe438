//! ONNX's own operator tests, through compiled libraries.

use modelc_compiler::Options;
use models::{Case, Tensor, conformance};

use crate::harness::{Outcome, build, each, load, run_on};

fn outputs(case: &Case) -> Outcome<Vec<Tensor>> {
    Ok(run_on(&load(build(case, &Options::default())?.bytes())?, 1, case)?.remove(0))
}

#[test]
#[ignore = "compiles over a thousand libraries"]
fn node_cases() {
    let cases = conformance::cases().unwrap();
    each(&cases, |case| Ok(conformance::judge(case, outputs(case).map_err(|error| error.to_string()))?));
}
