//! Takes cases through the compiler and the runtime, and gathers every failure.

use std::sync::LazyLock;

use coco::spec::Spec;
use modelc_compiler::{Artifact, Options, compile, target_specs};
use modelc_runtime::{DataType, Library, Session, Tensor};
use models::{Case, Run};
use rayon::prelude::*;

use crate::selection::is_selected;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The relative L2 error that an output may have.
const TOLERANCE: f64 = 1e-4;

pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| models::cases().unwrap());

pub fn case(name: &str) -> &'static Case {
    CASES.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("there is no case {name}"))
}

/// A model of the manifest. `runs` lists the inputs' shapes for each run; an empty list stands for those in the file.
pub fn real(name: &str, runs: &[&[&[usize]]]) -> Case {
    models::reference(&models::fetch(name).unwrap(), runs).unwrap()
}

/// Where every item could be tried in each of several ways, the pairs that one test takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairs {
    /// Each item in one way, by turns. These are for `make test`.
    ByTurns,
    TheRest,
}

impl Pairs {
    /// The items to try in the way with this number.
    pub fn of<T>(self, items: impl IntoIterator<Item = T>, way: usize, ways: usize) -> impl Iterator<Item = T> {
        let taken = move |(place, item)| ((place % ways == way) == (self == Pairs::ByTurns)).then_some(item);
        items.into_iter().enumerate().filter_map(taken)
    }
}

/// This machine's instructions, scheduled as if it had other registers. LLVM splits the vectors that are too wide.
pub fn registers(count: u32, bits: u32) -> Options {
    Options::default()
        .data_layout(format!(r#"dl_spec<"modelc.vector_bits" = {bits}, "modelc.vector_registers" = {count}>"#))
}

/// The registers of AVX-512, AVX2 and SSE, but for those that this machine's own target has.
pub fn other_widths() -> Vec<Options> {
    let native: Spec = target_specs("native").unwrap()[0].parse().unwrap();
    let is_other = |pair: &(u32, u32)| *pair != (native.vector_registers(), native.vector_bits());
    [(32, 512), (16, 256), (16, 128)].into_iter().filter(is_other).map(|(count, bits)| registers(count, bits)).collect()
}

pub fn build(case: &Case, options: &Options) -> Outcome<Artifact> {
    Ok(compile(&case.model, &case.shapes.iter().fold(options.clone().verify(true), Options::shape))?)
}

pub fn load(library: &[u8]) -> Outcome<Library> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.so");
    std::fs::write(&path, library)?;
    // SAFETY: modelc has just made these bytes, and nothing else knows the folder.
    Ok(unsafe { remote::load(&path, "modelc", |error| coco::Error::machine(error.to_string())) }?)
}

/// The outputs of each of the case's runs.
pub fn run_all(session: &mut Session, case: &Case) -> Outcome<Vec<Vec<models::Tensor>>> {
    let outputs = |run: &Run| {
        Ok(session.run(&run.inputs.iter().map(lend).collect::<Outcome<Vec<_>>>()?)?.iter().map(keep).collect())
    };
    case.runs.iter().map(outputs).collect()
}

/// As [`run_all`], in a new session with this many threads.
pub fn run_on(library: &Library, threads: usize, case: &Case) -> Outcome<Vec<Vec<models::Tensor>>> {
    run_all(&mut library.session(&modelc_runtime::Options::default().threads(threads))?, case)
}

/// Succeeds if every run of the case matches the reference, with the same bits on one thread as on three.
pub fn check(case: &Case, options: &Options) -> Outcome<Artifact> {
    let artifact = build(case, options)?;
    let library = load(artifact.bytes())?;
    let (alone, shared) = (run_on(&library, 1, case)?, run_on(&library, 3, case)?);
    compare_all(case, &alone)?;
    if alone.iter().flatten().zip(shared.iter().flatten()).any(|(alone, shared)| alone.bytes != shared.bytes) {
        return Err("three threads give other bits than one".into());
    }
    Ok(artifact)
}

pub fn check_all<'a>(cases: impl IntoIterator<Item = &'a Case>, options: &Options) {
    each(cases, |case| check(case, options).map(drop).map_err(|error| format!("{error}, with {options:?}").into()));
}

pub fn lend(tensor: &models::Tensor) -> Outcome<Tensor<'_>> {
    Ok(Tensor::from_bytes(DataType::from_code(tensor.dtype).ok_or("an unknown type")?, &tensor.shape, &tensor.bytes)?)
}

pub fn keep(tensor: &Tensor) -> models::Tensor {
    models::Tensor { dtype: tensor.dtype().code(), shape: tensor.shape().to_vec(), bytes: tensor.bytes().to_vec() }
}

pub fn compare_all(case: &Case, outputs: &[Vec<models::Tensor>]) -> Outcome {
    assert_eq!(outputs.len(), case.runs.len());
    case.runs.iter().zip(outputs).try_for_each(|(run, outputs)| compare(run, outputs))
}

pub fn compare(run: &Run, outputs: &[models::Tensor]) -> Outcome {
    if outputs.len() != run.outputs.len() {
        return Err(format!("there are {} outputs, not {}", outputs.len(), run.outputs.len()).into());
    }
    for (place, (expected, got)) in run.outputs.iter().zip(outputs).enumerate() {
        let compared = run.compare(place, &got.to_coco(), TOLERANCE);
        compared.map_err(|fault| format!("output {place} of shape {:?}: {fault}", expected.shape))?;
    }
    Ok(())
}

/// Fails with a list of the cases that `test` fails on. Those that `MODELC_CASE` leaves out do not run.
pub fn each<'a>(cases: impl IntoIterator<Item = &'a Case>, test: impl Fn(&Case) -> Outcome + Sync) {
    let mut cases: Vec<_> = cases.into_iter().collect();
    assert!(!cases.is_empty());
    cases.retain(|case| is_selected(case));
    let failure = |case: &&Case| Some(format!("{} ({}): {}", case.name, case.model.display(), test(case).err()?));
    let failures: Vec<_> = cases.par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} cases fail:\n{}", failures.len(), cases.len(), failures.join("\n"));
}
