//! ONNX's own operator tests, through compiled libraries.

use modelc_compiler::Options;
use modelc_runtime::Library;
use models::{Case, Tensor, conformance};

use crate::harness::{Outcome, build, each, keep, lend};

fn outputs(case: &Case) -> Outcome<Vec<Tensor>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.so");
    build(case, &Options::default())?.write(&path)?;
    // SAFETY: modelc has just written the file.
    let library = unsafe { Library::load(&path) }?;
    let mut session = library.session(&modelc_runtime::Options::default().threads(1))?;
    let inputs = case.runs[0].inputs.iter().map(lend).collect::<Outcome<Vec<_>>>()?;
    Ok(session.run(&inputs)?.iter().map(keep).collect())
}

#[test]
#[ignore = "compiles over a thousand libraries"]
fn node_cases() {
    let cases = conformance::cases().unwrap();
    each(&cases, |case| Ok(conformance::judge(case, outputs(case).map_err(|error| error.to_string()))?));
}
