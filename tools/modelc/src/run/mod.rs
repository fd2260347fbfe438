//! `modelc run`: compiles or loads a model, feeds it once, and shows or saves what it gives.

pub mod array;
mod classes;
pub mod extents;
mod inputs;
pub mod metadata;
mod normalisation;
mod npy;
mod outputs;
mod picture;
mod ports;
mod raw;
pub mod samples;
pub mod search;
pub mod seeded;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use coco::{Error, Result};
use modelc_compiler::{Artifact, stages};
use modelc_runtime::{Entry, Library, Options};

use self::extents::Extents;
use self::seeded::Seeds;
use crate::arguments::{Build, Run};
use crate::compile::Shown;
use crate::failure::from_runtime;
use crate::{compile, print, progress};

pub fn main(arguments: &Run) -> Result<()> {
    let labels = arguments.labels.as_deref().map(classes::read_labels).transpose()?;
    let (library, artifact) = load(&arguments.model, &arguments.build)?;
    let number = entry_number(&library, arguments.entry.as_deref())?;
    let (entry, metadata) = (&library.entries()[number], metadata::of_entry(&library, number));
    for fault in &metadata.faults {
        print::aside(&format!("warning: the model's metadata is left out in part or whole, since {fault}\n"));
    }

    let [sample] = &samples::list(&arguments.input, &entry.inputs)?[..] else {
        return Err(Error::usage("the folder holds several samples, and `run` takes one; `diff` takes them all"));
    };
    let destinations = ports::assign_all(&arguments.output, &entry.outputs, "output")?;
    let read = sample.iter().flatten().map(|origin| origin.path.as_path());
    let read = read.chain(arguments.labels.as_deref()).chain(arguments.build.files());
    let read = read.chain(artifact.iter().flat_map(stages::sources).map(PathBuf::as_path));
    outputs::check(&destinations, &read.chain([arguments.model.as_path()]).collect::<Vec<_>>())?;
    let extents = extents(entry, &arguments.build, artifact.as_ref())?;

    let options = Options::default().threads(arguments.threads.unwrap_or(0) as usize).seed(arguments.seed);
    let mut session = library.session(&options).map_err(from_runtime)?;
    let seeds = Seeds { seed: arguments.seed, tables: &[] };
    let (fed, results) = search::run_sample(&mut session, number, sample, &extents, &arguments.pictures, seeds)?;

    let stated = entry.outputs.iter().map(|port| metadata.outputs.get(&port.name).cloned().unwrap_or_default());
    let stated: Vec<_> = stated.collect();
    let classes = classes::top(&results, &stated, arguments.top, labels.as_deref())?;
    outputs::save(&destinations, &results, &stated, &arguments.pictures, arguments.dequantise)?;
    let outcome = outputs::Outcome {
        entry,
        sources: sample,
        inputs: &fed,
        destinations: &destinations,
        outputs: &results,
        stated: &stated,
        classes: &classes,
    };
    let shown = if arguments.json { Shown::Json(outcome.json()) } else { Shown::Text(outcome.text()) };
    compile::print_with_statistics(shown, artifact.as_ref(), &arguments.build)
}

/// The position of the entry of this name, or else of the main one.
pub fn entry_number(library: &Library, name: Option<&str>) -> Result<usize> {
    let entries = library.entries();
    entries.iter().position(|entry| name.is_none_or(|name| entry.name == name)).ok_or_else(|| {
        let names = entries.iter().map(|entry| format!("`{}`", entry.name)).collect::<Vec<_>>().join(", ");
        Error::usage(format!("there is no entry `{}`; the entries are {names}", name.unwrap_or("main")))
    })
}

/// What the flags leave of the open dimensions. With an artifact, the compile has applied them already.
pub fn extents(entry: &Entry, build: &Build, artifact: Option<&Artifact>) -> Result<Extents> {
    match artifact {
        Some(_) => Extents::bounded(&build.dim),
        None => Extents::for_library(&entry.inputs, &build.shape, &build.dim),
    }
}

pub fn is_library(path: &Path) -> bool {
    let mut header = [0; 17];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    // The last byte is the kind of ELF file, where 1 is an object. The others are how lld starts a DLL, and Mach-O.
    let is_elf = header.starts_with(b"\x7fELF") && header[16] != 1;
    remote::is_remote(path)
        || is_read && (is_elf || [&b"MZ\x78\0"[..], b"\xcf\xfa\xed\xfe"].iter().any(|magic| header.starts_with(magic)))
}

/// Loads a library that is compiled already.
pub fn open(path: &Path, build: &Build) -> Result<Library> {
    // SAFETY: running this library is what the user asks for.
    unsafe { remote::load(path, build.prefix(), from_runtime) }
}

/// Loads a library, or compiles a model into one.
pub fn load(path: &Path, build: &Build) -> Result<(Library, Option<Artifact>)> {
    if is_library(path) {
        if (Build { shape: Vec::new(), dim: Vec::new(), prefix: None, ..build.clone() }) != Build::default() {
            let message =
                "is compiled already, so of the flags for compiling it takes only --shape, --dim and --prefix";
            return Err(Error::usage(format!("{} {message}", path.display())));
        }
        return Ok((open(path, build)?, None));
    }
    let artifact = progress::compile(path, &build.options()?, indicatif::ProgressDrawTarget::stderr())?;
    let folder = files::temporary_folder()?;
    let file = stages::library_in(folder.path(), &artifact);
    artifact.write(&file)?;
    // Removing the file leaves its mapping.
    let library = open(&file, build).map_err(|error| Error::machine(error.message))?;
    Ok((library, Some(artifact)))
}
