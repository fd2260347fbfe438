//! Takes a model through every stage: import, the pipeline, and machine code.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;

use coco::spec::Spec;
use coco::{Error, ErrorKind, Module, Result};
use memmap2::MmapOptions;
use mim::World;
use mim::program::{Port, Program};
use ops::metadata::{self, Metadata};
use phase::{Manager, Statistics};
use serde_json::{Value, json};

use crate::error::guard;
use crate::import::{self, Imported};
use crate::source::{self, Source};
use crate::{
    Artifact, Emit, Numerics, Options, budget, naming, narrowing, pipeline, report, target, threads, variants,
};

/// What [`compile_watched`] reports on its way.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Work goes on.
    #[non_exhaustive]
    Progress {
        /// A pass's name, or a few words.
        stage: &'a str,
        /// A rough share of the work that is done, from 0 to 1. It falls back when passes repeat.
        fraction: f64,
    },
    /// Text that [`Options::print_after`] asked for.
    Dump(&'a str),
}

/// The share of a typical compile that comes before LLVM.
const PASSES_SHARE: f64 = 0.3;

const SAMPLES_SHARE: f64 = 0.8;

/// Compiles the TFLite or ONNX file at `model`. The same file and options give the same bytes.
pub fn compile(model: impl AsRef<Path>, options: &Options) -> crate::Result<Artifact> {
    compile_watched(model, options, |_| {})
}

/// As [`compile`], and calls `watch`, from any thread, as the work goes on.
pub fn compile_watched(
    model: impl AsRef<Path>,
    options: &Options,
    watch: impl Fn(Event) + Sync,
) -> crate::Result<Artifact> {
    guard(|| build(model.as_ref(), options, &watch))
}

/// What the pipeline leaves.
enum Lowered {
    Module(Module),
    Worlds(Vec<World>),
}

enum Product {
    Dump(String),
    /// A file in a temporary folder.
    Library(files::TempDir, PathBuf),
}

fn build(path: &Path, options: &Options, watch: &(dyn Fn(Event) + Sync)) -> Result<Artifact> {
    // Running the samples takes most of a compile that has any.
    let start = if options.calibration.is_empty() { 0.0 } else { SAMPLES_SHARE };
    let progress = |stage: &str, done: f64| watch(Event::Progress { stage, fraction: start + (1.0 - start) * done });
    let (specs, registry) = (target::specs(options)?, pipeline::registry(options.numerics));
    check(options)?;
    let manager = pipeline::manager(&registry, options)?
        .print_after(&options.print_after, |dump| watch(Event::Dump(dump)))
        .on_progress(|at| progress(at.phase, PASSES_SHARE * at.position as f64 / at.total as f64));
    pipeline::check(&manager, options, &specs)?;
    let system = llvm::System::of(&specs[0])?;
    let soname = naming::soname(path, options, system)?;

    watch(Event::Progress { stage: "import", fraction: 0.0 });
    let source = Source::open(path)?;
    threads::start_pool()?;
    let (mut files, mut metadata, mut precision, mut narrowed) = Default::default();
    let ((lowered, statistics), sha256) = thread::scope(|scope| -> Result<_> {
        let sha256 = thread::Builder::new().spawn_scoped(scope, || source.sha256()).map_err(threads::refused)?;
        let import = |spec: &Spec| {
            // Every device gets the same narrow model.
            if let Some(module) = Option::clone(&narrowed) {
                return Ok(Module { spec: spec.clone(), ..module });
            }
            let mut module;
            Imported { module, external_data: files, metadata, .. } =
                stage("the importer", || import::import(&source, path, options, spec))?;
            let progress = |stage: &str, done: f64| watch(Event::Progress { stage, fraction: start * done });
            precision = stage("narrowing", || narrowing::narrow(&mut module, &metadata, options, &progress))?;
            narrowed = options.narrows().then(|| module.clone());
            Ok(module)
        };
        Ok((lower(&manager, import, &specs, options)?, sha256.join()))
    })?;
    let sha256 = sha256.map_err(|_| Error::bug("hashing the model failed"))?;

    let variants: Vec<_> = match &lowered {
        Lowered::Module(module) => vec![(&module.spec, None)],
        Lowered::Worlds(worlds) => worlds.iter().map(|world| (&world.spec, Some(&world.program))).collect(),
    };
    let (mut details, program) =
        (report::details(source.format, &sha256, &metadata, &variants, options), variants[0].1);
    let block = if let Lowered::Worlds(worlds) = &lowered { llvm::Block::of(&worlds[0])? } else { None };
    block.iter().for_each(|block| report::add_block(&mut details, block));
    let prefix = options.prefix.as_deref().unwrap_or("modelc");
    if options.narrows() {
        let external = files.iter().filter_map(|file| Some(file.metadata().ok()?.len()));
        details["precision"] = precision;
        details["precision"]["model_bytes"] = external.fold(source.size() as u64, |sum, size| sum + size).into();
    }
    let has_own_ports = !crate::stages::cuts(options) && options.pictures.is_empty();
    if let Some(entries) = source.declared_entries()?.filter(|_| has_own_ports) {
        details["source"]["entries"] = entries;
    }
    progress("machine code", PASSES_SHARE);
    let (product, mut details) = stage("code generation", || match (&lowered, options.emit.library()) {
        (Lowered::Worlds(worlds), Some(kind)) => {
            link(worlds, details, (prefix, kind, soname.as_deref()), &|done, all| {
                let fraction = PASSES_SHARE + (1.0 - PASSES_SHARE) * done as f64 / all as f64;
                progress(&format!("kernel {done} of {all}"), fraction);
            })
        }
        _ => Ok((Product::Dump(dump(&lowered, options.emit)?), details)),
    })?;
    let library = program.filter(|_| options.emit.library().is_some());
    let entries = library.map(|program| program.entries.clone());
    let header = library
        .filter(|_| system != llvm::WEB)
        .map(|program| llvm::header(program, block.as_ref(), prefix, &labels(program, &metadata)));
    if let (Product::Library(_, file), Some(_)) = (&product, &block) {
        let [code, tables, weights] = llvm::flash_bytes(&files::read(file)?)?;
        details["flash"] = json!({ "code_bytes": code, "table_bytes": tables, "weight_bytes": weights });
    }
    if let (Numerics::Standard, Some(gain)) = (options.numerics, passes::relaxed_gain(&statistics)) {
        details["relaxed_gain"] = gain.into();
    }
    let report = report::report(details, &statistics);
    // The packed weights go before the library's pages come.
    drop(lowered);
    progress("writing", 1.0);
    let (bytes, import_library, relaxed_module) = match product {
        Product::Dump(text) => (text.into(), None, None),
        Product::Library(_folder, file) => {
            // Written from pages that are mapped already, a file stays in the system's cache in huge pages.
            let map = |path: &Path| source::map(path, MmapOptions::new().populate());
            let beside = |path: PathBuf| path.exists().then(|| map(&path)).transpose();
            let imports = if system.format == llvm::Format::Coff { beside(llvm::import_library(&file))? } else { None };
            (map(&file)?, imports, beside(llvm::web::relaxed_module(&file))?)
        }
    };
    let sources = [path.into()]
        .into_iter()
        .chain(files)
        .chain(import::files(options))
        .map(|file| std::path::absolute(&file).unwrap_or(file));
    let (sources, entries) = (sources.collect(), entries.unwrap_or_default());
    let (emit, file_name) = (options.emit, soname.filter(|_| options.soname.is_none()));
    Ok(Artifact {
        sources,
        emit,
        system,
        file_name,
        entries,
        bytes,
        header,
        import_library,
        relaxed_module,
        report,
        statistics,
        narrowed,
    })
}

/// Succeeds if the flags for ports and samples make sense, whatever the model is.
fn check(options: &Options) -> Result<()> {
    import::port_flags(options)?;
    narrowing::check(options)?;
    let is_used = options.pictures.len() + options.calibration.len() > 0 || options.reading == Default::default();
    let flags = "--range, --mean, --std, --bgr, --rgb, --layout and --sample-rate";
    is_used
        .then_some(())
        .ok_or_else(|| Error::usage(format!("{flags} change a library only with --picture or --calibrate")))
}

/// Those of each output of the main entry.
fn labels<'a>(program: &Program, metadata: &'a Metadata) -> Vec<llvm::Labels<'a>> {
    let labels = |port: &Port| {
        let Some(stated) = metadata.outputs.get(&port.name) else { return llvm::Labels::default() };
        let shape = port.shape.iter().map(|size| size.fixed().unwrap_or(1) as usize);
        match metadata::classes(&Vec::from_iter(shape)).and_then(|classes| metadata::fitted(&stated.labels, classes)) {
            Some(names) => llvm::Labels { names, are_scored: true },
            None => {
                let names = if stated.labels.is_empty() { &stated.value_labels } else { &stated.labels };
                llvm::Labels { names: names.iter().map(String::as_str).collect(), are_scored: false }
            }
        }
    };
    program.entries[0].outputs.iter().map(labels).collect()
}

fn lower(
    manager: &Manager,
    mut import: impl FnMut(&Spec) -> Result<Module>,
    specs: &[Spec],
    &Options { emit, max_memory, .. }: &Options,
) -> Result<(Lowered, Statistics)> {
    if emit == Emit::Coco {
        let (module, statistics) = manager.convert(import(&specs[0])?)?;
        return Ok((Lowered::Module(module), statistics));
    }
    let (mut worlds, mut statistics) = (Vec::new(), None);
    for specs in if emit.library().is_some() { specs } else { &specs[..1] }.chunk_by(|a, b| a.device() == b.device()) {
        let module = import(&specs[0])?;
        let (own, counted) = match max_memory {
            Some(limit) => budget::fit(limit, specs, |specs| variants::lower(manager, module.clone(), specs))?,
            None => variants::lower(manager, module, specs)?,
        };
        worlds.extend(own);
        statistics.get_or_insert(counted);
    }
    Ok((Lowered::Worlds(worlds), statistics.unwrap_or_default()))
}

fn dump(lowered: &Lowered, emit: Emit) -> Result<String> {
    match (lowered, emit) {
        (Lowered::Module(module), _) => Ok(module.to_string()),
        (Lowered::Worlds(worlds), Emit::Llvm) => llvm::llvm_text(&worlds[0]),
        (Lowered::Worlds(worlds), Emit::Asm) => llvm::assembly(&worlds[0]),
        (Lowered::Worlds(worlds), Emit::Ptx) => llvm::ptx_text(&worlds[0]),
        (Lowered::Worlds(worlds), _) => Ok(worlds[0].to_string()),
    }
}

/// The library, and its details with each variant's cost.
fn link(
    worlds: &[World],
    details: Value,
    (prefix, kind, soname): (&str, llvm::Kind, Option<&str>),
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<(Product, Value)> {
    let (folder, costed) = (files::temporary_folder()?, OnceLock::new());
    // A DLL takes its name from its file, and so does a signature.
    let path = folder.path().join(soname.and_then(|name| Path::new(name).file_name()).unwrap_or("library".as_ref()));
    let describe = |costs: &[llvm::Cost]| costed.get_or_init(|| report::with_costs(details.clone(), costs)).to_string();
    llvm::link(worlds, &llvm::Options { details: &describe, prefix, kind, soname }, &path, progress)?;
    Ok((Product::Library(folder, path), costed.into_inner().unwrap_or(details)))
}

/// Blames a stage that is no pass for its bugs, as the pass manager blames a pass.
fn stage<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    phase::catch_panic(work)
        .map_err(|error| if error.kind == ErrorKind::Bug { error.within(format_args!("in {name}")) } else { error })
}
