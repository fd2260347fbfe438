//! Compiles a function with every access checked, and compares its library with the evaluator. One for AArch64
//! runs under qemu.

use std::ops::Range;

use coco::evaluate::{self, Tensor};
use coco::spec::{Architecture, Device, Spec};
use coco::{Error, Function, Module, Result};
use mim::World;
use modelc_compiler::{Numerics, Options, stages};
use modelc_runtime::{DataType, Library};
use rayon::prelude::*;

use crate::{Driver, Host, lower};

/// How far a float may be off, as a share of the largest in its tensor.
pub const TOLERANCE: f64 = 1e-4;

/// Fails with a list of the seeds that `check` fails on.
pub fn check_seeds(seeds: Range<u64>, check: impl Fn(u64) -> Result<()> + Sync) {
    let failure = |seed| Some(format!("seed {seed}: {}", phase::catch_panic(|| check(seed)).err()?));
    let failures: Vec<String> = seeds.into_par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

/// Makes the runs in order on one session. One that the evaluator refuses must fail in the library too.
pub fn compare(function: &Function, spec: Spec, passes: &str, threads: usize, runs: &[Vec<Tensor>]) -> Result<()> {
    compare_within(TOLERANCE, Options::default(), function, spec, passes, threads, runs)
}

/// An error ends with the function's text.
pub fn compare_within(
    tolerance: f64,
    options: Options,
    function: &Function,
    spec: Spec,
    passes: &str,
    threads: usize,
    runs: &[Vec<Tensor>],
) -> Result<()> {
    let on_gpu = spec.device() == Device::Cuda;
    assert!(on_gpu || passes.contains("kernel("), "there is no place for `check-accesses`");
    // The emulator checks a GPU's accesses.
    let passes = if on_gpu { passes.into() } else { passes.replace("kernel(", "kernel(check-accesses,") };
    let options = options.pipeline(passes).verify(true);
    phase::catch_panic(|| run(lower(&options, function, spec)?.0, function, threads, runs, tolerance))
        .map_err(|error| Error { message: format!("{}\n{function}", error.message), ..error })
}

/// As [`compare_within`] for the pipeline without Winograd, and the evaluator also runs the function as the passes leave it,
/// which this gives.
pub fn compare_planned(
    tolerance: f64,
    function: &Function,
    spec: Spec,
    threads: usize,
    runs: &[Vec<Tensor>],
) -> Result<Function> {
    let mut module = Module { spec: spec.clone(), functions: vec![function.clone()] };
    let judge = |module: &mut Module| {
        stages::optimise(module, &Options::default().numerics(Numerics::Exact).verify(true))?;
        for inputs in runs {
            let [wanted, got] = [function, &module.functions[0]].map(|function| evaluate::run(function, inputs));
            got?.iter().zip(&wanted?).try_for_each(|(got, wanted)| agree(got, wanted, tolerance))?;
        }
        let passes = crate::default_pipeline(Numerics::Exact);
        compare_within(tolerance, Options::default(), function, spec, &passes, threads, runs)
    };
    judge(&mut module).map_err(|error| Error { message: format!("{}\n{module}", error.message), ..error })?;
    Ok(module.functions.remove(0))
}

fn run(world: World, function: &Function, threads: usize, runs: &[Vec<Tensor>], tolerance: f64) -> Result<()> {
    let on_gpu = world.spec.device() == Device::Cuda;
    let folder = files::temporary_folder()?;
    let path = folder.path().join("model.so");
    llvm::link(std::slice::from_ref(&world), &llvm::Options::default(), &path, &|_, _| {})?;
    let mut evaluator = evaluate::Session::new(function);
    if world.spec.architecture() == Some(Architecture::Aarch64) && !cfg!(target_arch = "aarch64") {
        std::fs::write(path.with_extension("h"), llvm::header(&world.program, None, "modelc", &[])).unwrap();
        let host = Host::Qemu("aarch64", "max");
        let outputs = Driver::link(host, folder.path())?.run(host, folder.path(), threads, runs)?;
        let expected = runs.iter().map(|inputs| evaluator.run(inputs)).collect::<Result<Vec<_>>>()?.concat();
        assert_eq!(outputs.len(), expected.len());
        return outputs.iter().zip(&expected).try_for_each(|(got, wanted)| agree(got, wanted, tolerance));
    }

    let _driver = on_gpu.then(gpu_emulator::Installed::take_turn);
    // SAFETY: modelc has just written the file, in a folder that nothing else knows.
    let library = unsafe { Library::load(&path) }.unwrap();
    let mut session = library
        .session(&modelc_runtime::Options::default().threads(threads))
        .map_err(|it| Error::machine(it.to_string()))?;
    for inputs in runs {
        let owned: Vec<(Vec<usize>, Vec<u8>)> = inputs
            .iter()
            .map(|input| (input.shape.iter().map(|&n| n as usize).collect(), input.data.to_vec()))
            .collect();
        let tensors = inputs.iter().zip(&owned).map(|(input, (shape, data))| {
            modelc_runtime::Tensor::from_bytes(DataType::from_code(input.ty.code()).unwrap(), shape, data).unwrap()
        });
        match (session.run(&tensors.collect::<Vec<_>>()), evaluator.run(inputs)) {
            (Ok(outputs), Ok(expected)) => {
                assert_eq!(outputs.len(), expected.len());
                for (got, wanted) in outputs.iter().zip(&expected) {
                    let shape = got.shape().iter().map(|&n| n as i64).collect();
                    agree(&Tensor { ty: wanted.ty, shape, data: got.bytes().to_vec().into() }, wanted, tolerance)?;
                }
            }
            (Err(_), Err(error)) if error.kind == coco::ErrorKind::Invalid => {}
            (Err(error), Ok(_)) => return Err(Error::bug(error.to_string())),
            (_, Err(error)) => return Err(error),
        }
    }
    Ok(())
}

fn agree(got: &Tensor, wanted: &Tensor, tolerance: f64) -> Result<()> {
    let scale = wanted.to_f64().iter().fold(1.0, |scale, value| value.abs().max(scale));
    assert!(scale.is_finite(), "an infinite result would allow any error");
    let absolute = if wanted.ty.is_float() { tolerance * scale } else { 0.0 };
    compare::check_elements(got, wanted, 0.0, absolute).map_err(Error::bug)
}
