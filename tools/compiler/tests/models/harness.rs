//! Takes cases through the compiler and the runtime, and gathers every failure.

use std::sync::LazyLock;

use modelc_compiler::{Artifact, Options, compile};
use modelc_runtime::{DataType, Library, Tensor};
use models::{Case, Run};
use rayon::prelude::*;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The relative L2 error that an output may have.
const TOLERANCE: f64 = 1e-4;

pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| models::cases().unwrap());

pub fn case(name: &str) -> &'static Case {
    CASES.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("there is no case {name}"))
}

/// This machine's instructions, scheduled as if it had other registers. LLVM splits the vectors that are too wide.
pub fn registers(count: u32, bits: u32) -> Options {
    Options::default()
        .data_layout(format!(r#"dl_spec<"modelc.vector_bits" = {bits}, "modelc.vector_registers" = {count}>"#))
}

pub fn build(case: &Case, options: &Options) -> Outcome<Artifact> {
    Ok(compile(&case.model, &case.shapes.iter().fold(options.clone().verify(true), Options::shape))?)
}

/// Succeeds if every run of the case matches the reference, with the same bits on one thread as on three.
pub fn check(case: &Case, options: &Options) -> Outcome<Artifact> {
    let (artifact, folder) = (build(case, options)?, tempfile::tempdir()?);
    let path = folder.path().join("model.so");
    artifact.write(&path)?;
    // SAFETY: modelc has just written the file.
    let library = unsafe { Library::load(&path) }?;
    let session = |threads| library.session(&modelc_runtime::Options::default().threads(threads));
    let (mut alone, mut shared) = (session(1)?, session(3)?);
    for run in &case.runs {
        let inputs = run.inputs.iter().map(lend).collect::<Outcome<Vec<_>>>()?;
        let outputs: Vec<_> = alone.run(&inputs)?.iter().map(keep).collect();
        compare(run, &outputs)?;
        if shared.run(&inputs)?.iter().zip(&outputs).any(|(shared, alone)| shared.bytes() != alone.bytes) {
            return Err("three threads give other bits than one".into());
        }
    }
    Ok(artifact)
}

pub fn lend(tensor: &models::Tensor) -> Outcome<Tensor<'_>> {
    Ok(Tensor::from_bytes(DataType::from_code(tensor.dtype).ok_or("an unknown type")?, &tensor.shape, &tensor.bytes)?)
}

pub fn keep(tensor: &Tensor) -> models::Tensor {
    models::Tensor { dtype: tensor.dtype().code(), shape: tensor.shape().to_vec(), bytes: tensor.bytes().to_vec() }
}

pub fn compare(run: &Run, outputs: &[models::Tensor]) -> Outcome {
    if outputs.len() != run.outputs.len() {
        return Err(format!("there are {} outputs, not {}", outputs.len(), run.outputs.len()).into());
    }
    for (place, (expected, got)) in run.outputs.iter().zip(outputs).enumerate() {
        let compared = run.compare(place, got.dtype, &got.shape, &got.bytes, TOLERANCE);
        compared.map_err(|fault| format!("output {place} of shape {:?}: {fault}", expected.shape))?;
    }
    Ok(())
}

/// Fails with a list of the cases that `test` fails on. `MODELC_CASE` keeps only the cases whose names hold it.
pub fn each<'a>(cases: impl IntoIterator<Item = &'a Case>, test: impl Fn(&Case) -> Outcome + Sync) {
    let mut cases: Vec<_> = cases.into_iter().collect();
    assert!(!cases.is_empty());
    if let Ok(part) = std::env::var("MODELC_CASE") {
        cases.retain(|case| case.name.contains(&part));
    }
    let failure = |case: &&Case| Some(format!("{} ({}): {}", case.name, case.model.display(), test(case).err()?));
    let failures: Vec<_> = cases.par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} cases fail:\n{}", failures.len(), cases.len(), failures.join("\n"));
}
