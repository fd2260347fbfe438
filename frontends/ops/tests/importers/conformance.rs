//! ONNX's own operator tests.

use coco::evaluate;
use models::{Case, Tensor, conformance};
use rayon::prelude::*;

use crate::{NO_SETTINGS, import, read};

fn outputs(case: &Case) -> coco::Result<Vec<evaluate::Tensor>> {
    let module = import(read(&case.model), None, NO_SETTINGS)?;
    evaluate::run(&module.functions[0], &case.runs[0].inputs.iter().map(Tensor::to_coco).collect::<Vec<_>>())
}

#[test]
fn node_cases() {
    let cases = conformance::cases().unwrap();
    let fault = |case: &Case| {
        let outputs = std::panic::catch_unwind(|| outputs(case).map_err(|error| error.to_string()));
        let fault = conformance::judge(case, outputs.unwrap_or_else(|_| Err("it panics".into()))).err()?;
        Some(format!("{}: {fault}", case.name))
    };
    let faults: Vec<String> = cases.par_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} of {} cases fail:\n{}", faults.len(), cases.len(), faults.join("\n"));
}
