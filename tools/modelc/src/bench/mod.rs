//! `modelc bench`: times a model or a library, beside its peers or kernel by kernel.

mod text;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use bench::{Benchmark, Outcome, Peer, Profiler, Rounds, Subject, Workload};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use coco::{Error, Result};
use diff::Variants;
use diff::python::Python;
use modelc_compiler::{Artifact, stages};
use modelc_runtime::{Options, Session};
use serde_json::{Value, json};

use crate::arguments::Build;
use crate::compile::Shown;
use crate::{compile, memory, print, run};
use remote::from_runtime;
use samples::array::{Array, to_coco};
use samples::seeded::Seeds;

#[derive(Args)]
pub struct Bench {
    /// A TFLite or ONNX file, or a library that modelc compiled
    model: PathBuf,
    /// The thread counts to measure
    #[arg(long, value_name = "N,…", value_delimiter = ',', default_value = "1")]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    threads: Vec<u16>,
    /// Interpreters to take turns with
    #[arg(long, value_name = "PEER,…", value_delimiter = ',', value_parser = peer())]
    against: Vec<Peer>,
    /// Lists each kernel, sorted by the time that it loses against this machine's peaks
    #[arg(long)]
    profile: bool,
    /// How many turns each engine has. Its best counts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of a turn, which has at least six runs
    #[arg(long, value_name = "S", default_value = "0.5", value_parser = seconds)]
    seconds: Duration,
    /// A .npy or .npz file, raw bytes, a picture or a WAV file. An input that is not given gets seeded values
    #[arg(short, long, value_name = "[NAME=]FILE")]
    input: Vec<OsString>,
    /// The seed of the values of inputs that are not given
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The Python that has the peers' packages [default: $MODELC_PYTHON, else python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// Prints the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    build: Build,
}

fn peer() -> impl TypedValueParser<Value = Peer> {
    let named = |name: String| Peer::ALL.into_iter().find(|peer| peer.name() == name).ok_or("there is no such peer");
    PossibleValuesParser::new(Peer::ALL.map(Peer::name)).try_map(named)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it takes a number from 0 to 3600")
}

pub fn main(arguments: &Bench) -> Result<()> {
    let Bench { model, build, against, .. } = arguments;
    if run::is_library(model) && (arguments.profile || !against.is_empty()) {
        return Err(Error::usage(format!("{} is a library; --against and --profile need its model", model.display())));
    }
    if !against.is_empty() && build.keep.len() + build.fix.len() + build.picture.len() > 0 {
        return Err(Error::usage(
            "the peers run the model with its own ports, so --against takes no --keep, --fix or --picture",
        ));
    }
    memory::keep_freed_pages();
    let (library, artifact) = run::load(model, build)?;
    let ports = library.entries()[run::entry_number(&library, None)?].inputs.clone();
    let mut session = library.session(&Options::default().threads(1)).map_err(from_runtime)?;
    let (fed, results) = first_run(arguments, &mut session, artifact.as_ref())?;
    let variants = arguments.profile.then(|| Variants::of(&session)).transpose()?.flatten();
    // Each round times its loading.
    drop((session, library));
    let inputs = fed.iter().map(Array::to_tensor).collect::<Result<Vec<_>>>()?;

    let folder = files::temporary_folder()?;
    let path = artifact.as_ref().map_or(model.clone(), |artifact| stages::library_in(folder.path(), artifact));
    artifact.as_ref().map(|artifact| artifact.write(&path)).transpose()?;
    let subject = Subject { library: &path, prefix: build.prefix(), inputs: &inputs };
    let shapes = ports.iter().map(|port| &port.name).zip(fed.iter().map(|array| &array.shape));
    let described: Value = shapes.clone().map(|(name, shape)| json!({ "name": name, "shape": shape })).collect();
    let mut page: String =
        shapes.map(|(name, s)| format!("input {}: {}\n", print::name(name), print::shape(s))).collect();
    if remote::is_emulated(&path) {
        if arguments.profile || !against.is_empty() {
            return Err(Error::usage(
                "a microcontroller's library is counted, not timed, so it takes no --against or --profile",
            ));
        }
        let count = remote::count(&path, build.prefix(), &inputs)?;
        let shown = match arguments.json {
            true => Shown::Json(json!({ "inputs": described, "instructions": count })),
            false => Shown::Text(format!(
                "{page}{count} instructions in a run, by the emulator's count; this is no time on a board\n"
            )),
        };
        return compile::print_with_statistics(shown, artifact.as_ref(), build);
    }
    let spec = variants.as_ref().map(Variants::running);
    let build_profiler =
        || Profiler::build(model, &build.options()?, artifact.as_ref(), spec, folder.path().join("timed.so"));
    let profiler = arguments.profile.then(build_profiler).transpose()?;
    let outline = (!against.is_empty()).then(|| stages::outline(model)).transpose()?;
    let python = Python::new(arguments.python.as_deref());
    let workload = outline.as_ref().map(|outline| Workload {
        python,
        model,
        outline,
        inputs: to_coco(&fed),
        outputs: to_coco(&results),
    });

    let rounds = Rounds { count: arguments.rounds.into(), length: arguments.seconds };
    let (mut benchmarks, mut profiles) = (Vec::new(), Vec::new());
    for threads in arguments.threads.iter().map(|&threads| threads.into()) {
        benchmarks.push(bench::benchmark(
            &subject,
            workload.as_ref().map(|workload| (&against[..], workload)),
            threads,
            rounds,
        )?);
        profiles.extend(profiler.as_ref().map(|profiler| profiler.profile(&subject, threads, rounds)).transpose()?);
    }

    let shown = if arguments.json {
        let mut json = json!({ "inputs": described, "results": benchmarks });
        profiles.iter().enumerate().for_each(|(place, profile)| json["results"][place]["profile"] = json!(profile));
        Shown::Json(json)
    } else {
        page += &text::benchmarks(&benchmarks);
        page.extend(
            benchmarks.iter().zip(&profiles).map(|(benchmark, profile)| text::profile(benchmark.threads, profile)),
        );
        Shown::Text(page)
    };
    compile::print_with_statistics(shown, artifact.as_ref(), build)?;
    check_peers(&benchmarks)
}

/// The inputs and the outputs.
fn first_run(
    arguments: &Bench,
    session: &mut Session,
    artifact: Option<&Artifact>,
) -> Result<(Vec<Array>, Vec<Array>)> {
    let entry = &session.library().entries()[0];
    let extents = run::extents(entry, &arguments.build, artifact)?;
    let [sample] = &samples::listing::samples(&arguments.input, &entry.inputs)?[..] else {
        return Err(Error::usage("bench takes one sample, not a folder of several"));
    };
    samples::search::run_sample(
        session,
        0,
        sample,
        &extents,
        &stages::reader(arguments.build.reading()),
        Seeds { seed: arguments.seed, tables: &[] },
    )
}

/// A comparison that compares nothing is a failure.
fn check_peers(benchmarks: &[Benchmark]) -> Result<()> {
    let outcomes = || benchmarks.iter().flat_map(|benchmark| &benchmark.peers).map(|peer| &peer.outcome);
    if outcomes().next().is_none() || outcomes().any(|outcome| matches!(outcome, Outcome::Timed { .. })) {
        Ok(())
    } else if outcomes().all(|outcome| matches!(outcome, Outcome::Inapplicable { .. })) {
        Err(Error::usage("no peer of --against reads this model's format"))
    } else {
        Err(Error::machine("no peer of --against could be timed"))
    }
}
