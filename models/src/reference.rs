//! Runs the Python package `reference`, which builds models and asks LiteRT and ONNX Runtime for their outputs.
//! Its answers are kept under `target/reference` until the package or the question changes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use crate::case::Case;
use crate::fetch::{lock, run, sha256};

/// The generated cases: single operators, and small graphs of them.
pub fn cases() -> io::Result<Vec<Case>> {
    ask(&["cases".into()], &[])
}

/// The cases of ONNX's quantised operators, whose integers may be a rounding step from the reference's.
pub fn quantised_onnx() -> io::Result<Vec<Case>> {
    ask(&["quantised-onnx".into()], &[])
}

/// An ONNX classifier in each form that ONNX Runtime's quantiser gives it, with a run on an input of this shape.
pub fn quantise_onnx(model: &Path, shape: &[usize]) -> io::Result<Vec<Case>> {
    let path = std::path::absolute(model)?.display().to_string();
    ask(&["quantise-onnx".into(), path, serde_json::to_string(shape)?], &fs::read(model)?)
}

/// Models that are invalid or that modelc does not support. They have no runs.
pub fn faulty() -> io::Result<Vec<Case>> {
    ask(&["faulty".into()], &[])
}

/// The cases of TFLite's quantised operators, with what LiteRT's reference kernels give.
pub fn quantised_tflite() -> io::Result<Vec<Case>> {
    ask(&["quantised-tflite".into()], &[])
}

/// Networks of 8 bits with the layers of MLPerf Tiny's `kws`, `vww` and `resnet8`, and seeded weights.
pub fn tiny_networks() -> io::Result<Vec<Case>> {
    ask(&["tiny".into()], &[])
}

/// A quantised TFLite model with each layer's result as a further output, and what LiteRT's reference kernels give for
/// it over many runs.
pub fn quantised_layers(model: &Path) -> io::Result<Vec<Case>> {
    ask(&["quantised-layers".into(), std::path::absolute(model)?.display().to_string()], &fs::read(model)?)
}

/// What the format's own interpreter gives for a model on seeded values between -1 and 1. There is one run for each
/// item of `runs`, which lists the inputs' shapes; an empty list stands for the shapes in the file.
pub fn reference(model: &Path, runs: &[&[&[usize]]]) -> io::Result<Case> {
    let model = std::path::absolute(model)?;
    let arguments = ["model".into(), model.display().to_string(), serde_json::to_string(runs)?];
    ask(&arguments, &fs::read(&model)?)?.pop().ok_or_else(|| io::Error::other("the reference gave no case"))
}

/// What ONNX Runtime gives for a model that takes BERT's three inputs, on seeded tokens with padding. There is one run
/// for each batch size and length.
pub fn text_encoder(model: &Path, runs: &[[usize; 2]]) -> io::Result<Vec<Case>> {
    let path = std::path::absolute(model)?.display().to_string();
    ask(&["text-encoder".into(), path, serde_json::to_string(runs)?], &fs::read(model)?)
}

fn ask(arguments: &[String], model: &[u8]) -> io::Result<Vec<Case>> {
    answer("reference", arguments, model)
}

/// The cases that a module of the package writes. `model` has the bytes of the file that the arguments name, if any.
pub(crate) fn answer(module: &str, arguments: &[String], model: &[u8]) -> io::Result<Vec<Case>> {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut sources: Vec<_> =
        fs::read_dir(package.join("reference"))?.map(|file| Ok(file?.path())).collect::<io::Result<_>>()?;
    sources.retain(|path| path.is_file());
    sources.sort();
    let mut question = [module.as_bytes(), arguments.join("\n").as_bytes(), model].concat();
    for source in sources.into_iter().chain([package.join("requirements.txt")]) {
        question.extend(fs::read(source)?);
    }
    let target = package.with_file_name("target");
    let folder = target.join("reference").join(&sha256(&question)[..16]);
    let _lock = lock(&folder)?;
    // The index is written last, so a folder that has one is whole.
    let index = folder.join("index.json");
    if !index.exists() {
        let python = target.join("venv/bin/python");
        if !python.exists() {
            return Err(io::Error::other(format!("{} is missing; `make test` sets it up", python.display())));
        }
        run(Command::new(python).current_dir(package).args(["-m", module]).arg(&folder).args(arguments))?;
    }

    let mut cases: Vec<Case> = serde_json::from_slice(&fs::read(index)?)?;
    let mut data = File::open(folder.join("tensors.bin"))?;
    for case in &mut cases {
        case.model = folder.join(&case.model);
        for run in &mut case.runs {
            run.inputs.iter_mut().chain(&mut run.outputs).try_for_each(|tensor| data.read_exact(&mut tensor.bytes))?;
        }
    }
    Ok(cases)
}
