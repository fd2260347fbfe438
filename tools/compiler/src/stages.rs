//! The stages of a compile one by one, for the project's own tools. They are no part of the public interface.

use std::path::{Path, PathBuf};

use coco::{Error, Module, Result};
use mim::World;
pub use onnx::{is_random, rewire};
pub use ops::Catalogue;
pub use ops::outline::Outline;
pub use ops::{metadata, picture};
use serde_json::{Map, Value};

pub use crate::host::reader;
pub use crate::import::{Imported, files};
pub use crate::naming::default_name;
pub use crate::source::Format;
use crate::source::Source;
pub use crate::target::specs;
use crate::{Artifact, Options, narrowing, pipeline, report, threads};

/// The operators of each format.
pub fn catalogues() -> [Catalogue; 2] {
    [onnx::catalogue(), tflite::catalogue()]
}

/// What the file holds, whether or not it can be compiled.
pub fn outline(path: &Path) -> Result<Outline> {
    Source::open(path)?.outline(path)
}

/// What the file says of the model's use.
pub fn metadata(path: &Path) -> Result<metadata::Metadata> {
    Source::open(path)?.metadata(path)
}

/// The file's ports and tensors in its format's own terms, for the Python package.
pub fn declarations(path: &Path, all_tensors: bool) -> Result<Value> {
    Source::open(path)?.declarations(path, all_tensors)
}

/// The digest of the model's file, as a library's details give it.
pub fn sha256(path: &Path) -> Result<String> {
    Ok(Source::open(path)?.sha256())
}

/// The model as its importer gives it, for the preferred target.
pub fn import(path: &Path, options: &Options) -> Result<Imported> {
    let (spec, source) = (specs(options)?.remove(0), Source::open(path)?);
    threads::start_pool()?;
    crate::import::import(&source, path, options, &spec)
}

/// The model as the pipeline gets it. An artifact of the same options has that already.
pub fn narrow(imported: &Imported, options: &Options, artifact: Option<&Artifact>) -> Result<Module> {
    if let Some(module) = artifact.and_then(|artifact| artifact.narrowed.clone()) {
        return Ok(module);
    }
    let mut module = imported.module.clone();
    narrowing::check(options)?;
    narrowing::narrow(&mut module, &imported.metadata, options, &|_, _| ()).map(|_| module)
}

/// The model, the files of its external data, and those that the options read.
pub fn sources(artifact: &Artifact) -> &[PathBuf] {
    &artifact.sources
}

/// A path in the folder that suits the artifact's system.
pub fn library_in(folder: &Path, artifact: &Artifact) -> PathBuf {
    folder.join(artifact.file_name.clone().unwrap_or_else(|| format!("model.{}", artifact.system.extensions[0])))
}

/// Runs the whole pipeline.
pub fn lower(module: Module, options: &Options) -> Result<(World, phase::Statistics)> {
    pipeline::manager(&pipeline::registry(options.numerics), options)?.convert(module)
}

/// Runs the passes over coco.
pub fn optimise(module: &mut Module, options: &Options) -> Result<()> {
    pipeline::manager(&pipeline::registry(options.numerics), options)?.run(module).map(drop)
}

/// Runs the rest of the pipeline, on what [`optimise`] leaves.
pub fn emit(module: Module, options: &Options) -> Result<World> {
    pipeline::manager(&pipeline::registry(options.numerics), options)?.resume(module).map(|(world, _)| world)
}

/// Links a library whose details have only its ports.
pub fn link(worlds: &[World], out: &Path) -> Result<()> {
    let outline = report::outline(worlds)?;
    let details = |costs: &[llvm::Cost]| report::with_costs(outline.clone(), costs).to_string();
    llvm::link(worlds, &llvm::Options { details: &details, ..Default::default() }, out, &|_, _| ())
}

/// The fields of [`Artifact::report`](crate::Artifact::report), but for the statistics.
pub fn report(
    path: &Path,
    metadata: &metadata::Metadata,
    options: &Options,
    world: &World,
) -> Result<Map<String, Value>> {
    let (source, program) = (Source::open(path)?, Some(&world.program));
    let details = report::details(source.format, &source.sha256(), metadata, &[(&world.spec, program)], options);
    let text = report::report(details, &phase::Statistics::default());
    let mut fields: Map<_, _> = serde_json::from_str(&text).map_err(|error| Error::bug(error.to_string()))?;
    fields.remove("statistics");
    Ok(fields)
}

/// What the options narrow the model to, and the error that they allow.
pub fn precision(options: &Options) -> Option<(crate::Precision, Option<f64>)> {
    Some((options.quantise.or(options.weights)?, options.max_error))
}

pub fn reading(options: Options, reading: samples::Reading) -> Options {
    Options { reading, ..options }
}

/// Whether the options drop or add ports.
pub fn cuts(options: &Options) -> bool {
    options.kept.len() + options.fixes.len() > 0
}

pub fn numerics(options: &Options) -> crate::Numerics {
    options.numerics
}
