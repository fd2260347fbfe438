//! Takes a model through every stage: import, the pipeline, and machine code.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;

use coco::spec::Spec;
use coco::{Error, ErrorKind, Module, Result};
use memmap2::MmapOptions;
use mim::World;
use ops::Shapes;
use phase::{Manager, Statistics};
use serde_json::Value;

use crate::error::guard;
use crate::source::{self, Source};
use crate::{Artifact, Emit, Options, naming, pipeline, report, target, threads, variants};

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
    let progress = |stage: &str, fraction| watch(Event::Progress { stage, fraction });
    let (specs, shapes, registry) = (target::specs(options)?, shapes(options)?, pipeline::registry(options.numerics));
    let manager = pipeline::manager(&registry, options)?
        .print_after(&options.print_after, |dump| watch(Event::Dump(dump)))
        .on_progress(|at| progress(at.phase, PASSES_SHARE * at.position as f64 / at.total as f64));
    pipeline::check(&manager, options, &specs)?;
    let system = llvm::System::of(&specs[0])?;
    let soname = naming::soname(path, options, system)?;

    progress("import", 0.0);
    let source = Source::open(path)?;
    let metadata = stage("the importer", || source.metadata(path))?;
    threads::start_pool()?;
    let ((lowered, statistics), files, sha256) = thread::scope(|scope| -> Result<_> {
        let sha256 = thread::Builder::new().spawn_scoped(scope, || source.sha256()).map_err(threads::refused)?;
        let mut files = Vec::new();
        let import = |spec: &Spec| {
            let module;
            (module, files) = stage("the importer", || source.import(path, &shapes, options, spec.device()))?;
            Ok(Module { spec: spec.clone(), ..module })
        };
        Ok((lower(&manager, import, &specs, options.emit)?, files, sha256.join()))
    })?;
    let sha256 = sha256.map_err(|_| Error::bug("hashing the model failed"))?;

    let variants: Vec<_> = match &lowered {
        Lowered::Module(module) => vec![(&module.spec, None)],
        Lowered::Worlds(worlds) => worlds.iter().map(|world| (&world.spec, Some(&world.program))).collect(),
    };
    let (mut details, program) =
        (report::details(source.format, &sha256, &metadata, &variants, options), variants[0].1);
    let prefix = options.prefix.as_deref().unwrap_or("modelc");
    if let Some(entries) = source.declared_entries()? {
        details["source"]["entries"] = entries;
    }
    progress("machine code", PASSES_SHARE);
    let (product, details) = stage("code generation", || match (&lowered, options.emit.library()) {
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
    let header = library.filter(|_| system != llvm::WEB).map(|program| llvm::header(program, prefix));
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
    let sources = [path.into()].into_iter().chain(files).map(|file| std::path::absolute(&file).unwrap_or(file));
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
    })
}

pub(crate) fn shapes(options: &Options) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    options.shapes.iter().try_for_each(|setting| shapes.add_shape(setting))?;
    options.dims.iter().try_for_each(|setting| shapes.add_dim(setting))?;
    Ok(shapes)
}

fn lower(
    manager: &Manager,
    mut import: impl FnMut(&Spec) -> Result<Module>,
    specs: &[Spec],
    emit: Emit,
) -> Result<(Lowered, Statistics)> {
    if emit == Emit::Coco {
        let (module, statistics) = manager.convert(import(&specs[0])?)?;
        return Ok((Lowered::Module(module), statistics));
    }
    let (mut worlds, mut statistics) = (Vec::new(), None);
    for specs in if emit.library().is_some() { specs } else { &specs[..1] }.chunk_by(|a, b| a.device() == b.device()) {
        let (own, counted) = variants::lower(manager, import(&specs[0])?, specs)?;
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
