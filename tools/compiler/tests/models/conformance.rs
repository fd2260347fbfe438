//! ONNX's own operator tests, through compiled libraries.

use coco::evaluate;
use modelc_compiler::Options;
use models::{Case, Tensor, conformance};

use crate::harness::{Outcome, build, each, load, run_on};

fn outputs(case: &Case) -> Outcome<Vec<evaluate::Tensor>> {
    Ok(run_on(&load(build(case, &Options::default())?.bytes())?, 1, case)?[0].iter().map(Tensor::to_coco).collect())
}

#[test]
#[ignore = "compiles over a thousand libraries"]
fn node_cases() {
    let cases = conformance::cases().unwrap();
    each(&cases, |case| Ok(conformance::judge(case, outputs(case).map_err(|error| error.to_string()))?));
}
