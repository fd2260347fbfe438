//! `modelc diff`: runs a library and a reference on the same samples, and says whether they agree.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use coco::{Error, ErrorKind, Result};
use diff::python::Python;
use diff::{Against, Comparison, Model, Overrides, Probe};
use files::Output;
use modelc_runtime::{Dim, Entry, Options, Port};
use serde_json::Value;

use crate::arguments::{Build, Mode};
use crate::compile::Shown;
use crate::{compile, print, run};
use remote::from_runtime;
use samples::array::to_coco;
use samples::extents::Extents;
use samples::listing::{self, Sample};
use samples::seeded::Seeds;
use samples::{metadata, search};

/// Enough seeded samples for state to show.
const SEEDED_SAMPLES: u32 = 3;

#[derive(Args)]
pub struct Diff {
    /// A TFLite or ONNX file
    pub model: PathBuf,
    /// What to compare with [default: the format's own interpreter if it is installed, else a built-in one]
    #[arg(long, value_name = "REFERENCE")]
    pub against: Option<Against>,
    /// Checks a library that is already built
    #[arg(long, value_name = "FILE.so")]
    pub library: Option<PathBuf>,
    /// Compares only this TFLite signature, and gives it the inputs [default: all, and the inputs go to the main graph]
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// A .npy or .npz file, raw bytes, a picture, a WAV file or a folder of samples. An input that is not given gets seeded values
    #[arg(short, long, value_name = "[NAME=]FILE")]
    pub input: Vec<OsString>,
    /// How many samples to run [default: all of a folder, 1 for files, 3 of seeded values]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub samples: Option<u32>,
    /// The seed of the values of inputs that are not given
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Examines every kernel, and names the first source node that goes wrong [default: in a quantised model]
    #[arg(long)]
    pub layers: bool,
    /// Compares only the outputs. It is quicker, and lets a wrong layer of a quantised model pass
    #[arg(long, conflicts_with_all = ["layers", "report"])]
    pub no_layers: bool,
    /// Writes a page with the verdict, charts and pictures. It implies --layers
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// The relative L2 error that floats may have [default: 1e-4 for f32, 1e-2 for f16, 0.15 if quantised layers agree]
    #[arg(long, visible_alias = "rtol", value_name = "R", value_parser = tolerance)]
    pub tolerance: Option<f64>,
    /// The root mean square error that they may have besides [default: 1e-7 for f32, 1e-4 for f16]
    #[arg(long, visible_alias = "atol", value_name = "A", value_parser = tolerance)]
    pub absolute_tolerance: Option<f64>,
    /// How far an integer may be from the reference's [default: 0, unless a quantised one is judged by its norm]
    #[arg(long, value_name = "N")]
    pub steps: Option<u64>,
    /// The Python that has the reference's package [default: $MODELC_PYTHON, else python3]
    #[arg(long, value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
    /// The threads that share the library's runs [default: suits the machine and the model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1024))]
    pub threads: Option<u32>,
    /// Prints the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub build: Build,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number)).ok_or("it takes a number from zero up")
}

/// Gives whether they agree.
pub fn main(arguments: &Diff) -> Result<bool> {
    let Diff { model: path, build, .. } = arguments;
    if run::is_library(path) {
        return Err(Error::usage(format!("{} is a library; give its model, and it after --library", path.display())));
    }
    if !build.carry.is_empty() {
        return Err(Error::usage("diff compares one run with the reference's, so it takes no --carry"));
    }
    let (library, artifact) = match &arguments.library {
        Some(file) => (run::open(file, build)?, None),
        None => run::load(path, build)?,
    };
    let details = metadata::details(&library);
    let numerics = build.numerics.or_else(|| Mode::from_str(details["numerics"].as_str()?, false).ok());
    let mut model = Model::open(path, &Build { numerics, ..build.clone() }.options()?, artifact.as_ref())?;
    if details["precision"].is_object() && build.weights.or(build.quantise).is_none() {
        return Err(Error::usage("the library is narrowed; give the flags for that, which it was compiled with"));
    }
    model.check_ports(library.entries())?;
    let given = run::entry_number(&library, arguments.entry.as_deref())?;
    let samples = list(arguments, listing::samples(&arguments.input, &library.entries()[given].inputs)?)?;
    if let Some(report) = &arguments.report {
        let read = samples.iter().flatten().flatten().map(|origin| origin.path.as_path());
        let flagged = build.files()?;
        files::check_output(
            report,
            read.chain(flagged.iter().map(PathBuf::as_path)).chain(model.files()).chain(arguments.library.as_deref()),
        )?;
    }

    let (python, threads) = (Python::new(arguments.python.as_deref()), arguments.threads.unwrap_or(0) as usize);
    let start = || library.session(&Options::default().threads(threads).seed(Model::SEED)).map_err(from_runtime);
    // The search for inputs that suit must leave alone the state that is compared.
    let (mut session, mut search_session) = (start()?, model.has_state().then(start).transpose()?);
    model.use_targets_of(&session)?;
    let flags =
        Overrides { relative: arguments.tolerance, absolute: arguments.absolute_tolerance, steps: arguments.steps };
    let mut comparison = Comparison::new(&model, library.entries(), arguments.against, &python, flags)?;
    let other_source = arguments.library.as_deref().and_then(|file| other_source(&details, file, path));
    comparison.notes.extend(other_source.clone());
    let (mut entries, reader) = (Vec::new(), modelc_compiler::stages::reader(build.reading()));
    for (number, entry) in library.entries().iter().enumerate() {
        if number == given || arguments.entry.is_none() {
            entries.push((number, entry, extents(entry, number == 0, build)?, model.table_sizes(number)));
        }
    }
    // The entries take turns, so that each meets the state that the others leave.
    for (turn, sample) in samples.iter().enumerate() {
        for &(number, entry, ref extents, ref tables) in &entries {
            let sample = if number == given { sample } else { &vec![None; entry.inputs.len()] };
            let seeds = Seeds { seed: arguments.seed.wrapping_add(turn as u64), tables };
            let mut sources: Vec<String> = sample.iter().flatten().map(ToString::to_string).collect();
            sources.extend((sources.len() < sample.len().max(1)).then(|| format!("seed {}", seeds.seed)));
            let label = sources.join(" + ");
            let mut compare = || {
                let searching = search_session.as_mut().unwrap_or(&mut session);
                let (fed, results) = search::run_sample(searching, number, sample, extents, &reader, seeds)?;
                let results =
                    if search_session.is_some() { search::run_exactly(&mut session, number, &fed)? } else { results };
                comparison.add(number, label.clone(), to_coco(&fed), to_coco(&results)).map_err(|mut error| {
                    if error.kind == ErrorKind::Machine && sample.iter().any(Option::is_none) {
                        error.message += "\nIf it is the seeded values that do not suit it, give others with --input.";
                    }
                    error
                })
            };
            let place = if entries.len() > 1 { format!(", in entry `{}`", entry.name) } else { String::new() };
            compare().map_err(|error| error.within(format_args!("on {label}{place}")))?;
        }
    }
    // A wrong layer may hide in a quantised model's drift, and a wrong weight of another file's library from any samples.
    let asked = arguments.layers || arguments.report.is_some();
    if asked || !arguments.no_layers && (model.is_quantised() || other_source.is_some() && comparison.agrees()) {
        let probe = Probe::build(&model, arguments.library.as_deref());
        match probe.and_then(|probe| comparison.examine(&probe, threads)) {
            // A difference that is found already is worth more than the error.
            Err(error) if !(asked && comparison.agrees()) => comparison.do_without_layers(&error),
            examined => examined?,
        }
    }

    if let Some(report) = &arguments.report {
        files::write(&[Output::plain(report, comparison.page()?.as_bytes())])?;
    }
    let shown = if arguments.json {
        let mut json = comparison.json();
        json["report"] = arguments.report.as_ref().map(|report| report.to_string_lossy()).into();
        Shown::Json(json)
    } else {
        let wrote = arguments.report.iter().map(|report| format!("wrote   {}", report.display()));
        Shown::Text(comparison.lines(asked).into_iter().chain(wrote).map(|line| print::name(&line) + "\n").collect())
    };
    compile::print_with_statistics(shown, artifact.as_ref(), build)?;
    Ok(comparison.agrees())
}

/// The samples to run. A single one repeats, with a new seed each time.
fn list(arguments: &Diff, given: Vec<Sample>) -> Result<Vec<Sample>> {
    let count = arguments.samples.or(arguments.input.is_empty().then_some(SEEDED_SAMPLES));
    match (count.map_or(given.len(), |count| count as usize), given.len()) {
        (count, held @ 2..) if count > held => {
            Err(Error::usage(format!("--samples is {count}, but the folder holds {held}")))
        }
        (count, _) => Ok(given.into_iter().cycle().take(count).collect()),
    }
}

/// The flags may be for another entry, or have fixed their dimensions already when the library was compiled.
fn extents(entry: &Entry, is_main: bool, build: &Build) -> Result<Extents> {
    let is_open = |port: &&Port| port.dims.iter().any(|dim| matches!(dim, Dim::Open(_)));
    let open = || entry.inputs.iter().filter(is_open);
    let (mut shapes, mut dims) = (build.shape.clone(), build.dim.clone());
    shapes.retain(|flag| open().any(|port| flag.rsplit_once('=').map_or(is_main, |(name, _)| name == port.name)));
    dims.retain(|flag| {
        open()
            .flat_map(|port| &port.dims)
            .any(|dim| matches!(dim, Dim::Open(Some(name)) if flag.starts_with(&format!("{name}="))))
    });
    Extents::for_library(&entry.inputs, &shapes, &dims)
}

/// A note, if the library's details say that it was compiled from a file other than the model's.
fn other_source(details: &Value, file: &Path, model: &Path) -> Option<String> {
    let differs = details["source"]["sha256"].as_str()? != modelc_compiler::stages::sha256(model).ok()?;
    differs.then(|| format!("{} was compiled from a file other than {}", file.display(), model.display()))
}
