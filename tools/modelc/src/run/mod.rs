//! `modelc run`: compiles or loads a model, feeds it, and shows or saves what it gives.

mod classes;
mod folder;
mod outputs;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use coco::{Error, Result};
use modelc_compiler::{Artifact, stages};
use modelc_runtime::{Entry, Library, Options, Session};
use remote::from_runtime;
use samples::extents::Extents;
use samples::listing::{self, Sample};
use samples::seeded::Seeds;
use samples::{Reader, metadata, search};

use self::outputs::Destination;
use crate::arguments::{Build, Media, Run};
use crate::compile::Shown;
use crate::{compile, print, progress};

/// What all the samples of one command share.
struct Runner<'a> {
    arguments: &'a Run,
    session: Session,
    entry: usize,
    extents: Extents,
    reader: Reader,
    labels: Option<Vec<String>>,
    /// What the metadata says of each output.
    stated: Vec<stages::metadata::Port>,
    /// The files that are read, other than the samples.
    read: Vec<PathBuf>,
    has_run: bool,
}

pub fn main(arguments: &Run) -> Result<()> {
    let labels = arguments.labels.as_deref().map(classes::read_labels).transpose()?;
    let (library, artifact) = load(&arguments.model, &arguments.build)?;
    let number = entry_number(&library, arguments.entry.as_deref())?;
    let (entry, metadata) = (&library.entries()[number], metadata::of_entry(&library, number));
    for fault in &metadata.faults {
        print::aside(&format!("warning: the model's metadata is left out in part or whole, since {fault}\n"));
    }
    let mut members = listing::members(&arguments.input, &entry.inputs)?;
    let destinations = outputs::destinations(&arguments.output, &entry.outputs)?;
    let mut read = arguments.build.files()?;
    read.extend(artifact.iter().flat_map(stages::sources).chain(&arguments.labels).chain([&arguments.model]).cloned());
    let options = Options::default().threads(arguments.threads.unwrap_or(0) as usize).seed(arguments.seed);
    let stated = entry.outputs.iter().map(|port| metadata.outputs.get(&port.name).cloned().unwrap_or_default());
    let mut runner = Runner {
        arguments,
        extents: extents(entry, &arguments.build, artifact.as_ref())?,
        session: library.session(&options).map_err(from_runtime)?,
        entry: number,
        reader: stages::reader(arguments.build.reading()),
        labels,
        stated: stated.collect(),
        read,
        has_run: false,
    };
    let has_pattern = destinations.iter().any(|destination| folder::is_pattern(&destination.path));
    let (shown, outcome) = if members.len() > 1 || has_pattern && members[0].entry.is_some() {
        folder::run(&mut runner, members, &destinations)?
    } else {
        let sample = members.remove(0).sample?;
        outputs::check(&destinations, sample.iter().flatten().map(|origin| &origin.path).chain(&runner.read), false)?;
        (runner.run(&sample, &destinations)?, Ok(()))
    };
    compile::print_with_statistics(shown, artifact.as_ref(), &arguments.build).and(outcome)
}

impl Runner<'_> {
    /// Each sample meets the model's initial state.
    fn run(&mut self, sample: &Sample, destinations: &[Destination]) -> Result<Shown> {
        let (arguments, stated) = (self.arguments, &self.stated[..]);
        if std::mem::replace(&mut self.has_run, true) {
            self.session.reset().map_err(from_runtime)?;
        }
        let seeds = Seeds { seed: arguments.seed, tables: &[] };
        let (fed, results) =
            search::run_sample(&mut self.session, self.entry, sample, &self.extents, &self.reader, seeds)?;
        let outcome = outputs::Outcome {
            entry: &self.session.library().entries()[self.entry],
            sources: sample,
            inputs: &fed,
            destinations,
            outputs: &results,
            stated,
            classes: &classes::top(&results, stated, arguments.top, self.labels.as_deref())?,
        };
        outcome.save(arguments)?;
        Ok(if arguments.json { Shown::Json(outcome.json()) } else { Shown::Text(outcome.text()) })
    }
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
        let Build { shape, dim, prefix, media, .. } = build.clone();
        if *build != (Build { shape, dim, prefix, media, ..Build::default() }) {
            let message =
                "is compiled already, so of the flags for compiling it takes only --shape, --dim and --prefix";
            return Err(Error::usage(format!("{} {message}", path.display())));
        }
        let library = open(path, build)?;
        let stated = metadata::of_entry(&library, 0).inputs;
        let Media { range, mean, std, .. } = &build.media;
        if stated.values().any(|port| port.frame.is_some()) && (range.is_some() || mean.len() + std.len() > 0) {
            let message = "prepares its pictures itself, so it takes no --range, --mean or --std";
            return Err(Error::usage(format!("{} {message}", path.display())));
        }
        return Ok((library, None));
    }
    let artifact = progress::compile(path, &build.options()?, indicatif::ProgressDrawTarget::stderr())?;
    let folder = files::temporary_folder()?;
    let file = stages::library_in(folder.path(), &artifact);
    artifact.write(&file)?;
    // Removing the file leaves its mapping.
    let library = open(&file, build).map_err(|error| Error::machine(error.message))?;
    Ok((library, Some(artifact)))
}
