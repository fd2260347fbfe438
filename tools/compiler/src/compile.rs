//! Takes a model through every stage: import, the pipeline, and machine code.

use std::path::Path;
use std::thread;

use bytes::Bytes;
use coco::spec::{Device, Key, Spec};
use coco::{Error, ErrorKind, Module, Result};
use mim::{Stmt, Warp, World};
use ops::Shapes;
use phase::{Manager, Statistics};

use crate::error::guard;
use crate::source::{self, Source};
use crate::{Artifact, Emit, Options, pipeline, report, target};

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

fn build(path: &Path, options: &Options, watch: &(dyn Fn(Event) + Sync)) -> Result<Artifact> {
    let progress = |stage: &str, fraction| watch(Event::Progress { stage, fraction });
    let (specs, shapes, registry) = (target::specs(options)?, shapes(options)?, pipeline::registry(options.numerics));
    let manager = pipeline::manager(&registry, options)?
        .print_after(&options.print_after, |dump| watch(Event::Dump(dump)))
        .on_progress(|at| progress(at.phase, PASSES_SHARE * at.position as f64 / at.total as f64));
    pipeline::check(&manager, options, &specs)?;

    progress("import", 0.0);
    let source = Source::open(path)?;
    let (lowered, sha256) = thread::scope(|scope| {
        let sha256 = scope.spawn(|| source.sha256());
        let module = stage("the importer", || source.import(path, &shapes, options.numerics));
        (module.and_then(|module| lower(&manager, module, &specs, options.emit)), sha256.join())
    });
    let ((lowered, statistics), sha256) = (lowered?, sha256.map_err(|_| Error::bug("hashing the model failed"))?);

    let (held, program) = match &lowered {
        Lowered::Module(module) => (vec![&module.spec], None),
        Lowered::Worlds(worlds) => (worlds.iter().map(|world| &world.spec).collect(), Some(&worlds[0].program)),
    };
    let details = report::details(source.format, &sha256, &held, options, program);
    let prefix = options.prefix.as_deref().unwrap_or("modelc");
    progress("machine code", PASSES_SHARE);
    let (bytes, header) = stage("code generation", || match (&lowered, options.emit) {
        (Lowered::Module(module), _) => Ok((module.to_string().into(), None)),
        (Lowered::Worlds(worlds), Emit::Coco | Emit::Mim) => Ok((worlds[0].to_string().into(), None)),
        (Lowered::Worlds(worlds), Emit::Llvm) => Ok((llvm::llvm_text(&worlds[0])?.into(), None)),
        (Lowered::Worlds(worlds), Emit::Asm) => Ok((llvm::assembly(&worlds[0])?.into(), None)),
        (Lowered::Worlds(worlds), Emit::Ptx) => Ok((llvm::ptx_text(&worlds[0])?.into(), None)),
        (Lowered::Worlds(worlds), Emit::Shared) => {
            let library =
                link(worlds, &llvm::Options { details: details.to_string(), prefix: prefix.into() }, &|done, all| {
                    progress(
                        &format!("kernel {done} of {all}"),
                        PASSES_SHARE + (1.0 - PASSES_SHARE) * done as f64 / all as f64,
                    );
                })?;
            Ok((library, Some(llvm::header(&worlds[0].program, prefix))))
        }
    })?;
    let report = report::report(details, program, &statistics);
    Ok(Artifact { source: std::path::absolute(path).unwrap_or(path.into()), bytes, header, report, statistics })
}

pub(crate) fn shapes(options: &Options) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    options.shapes.iter().try_for_each(|setting| shapes.add_shape(setting))?;
    options.dims.iter().try_for_each(|setting| shapes.add_dim(setting))?;
    Ok(shapes)
}

/// The statistics are those of the first spec.
fn lower(manager: &Manager, module: Module, specs: &[Spec], emit: Emit) -> Result<(Lowered, Statistics)> {
    let for_spec = |spec: &Spec| Module { spec: spec.clone(), ..module.clone() };
    if emit == Emit::Coco {
        return manager.convert(for_spec(&specs[0])).map(|(module, statistics)| (Lowered::Module(module), statistics));
    }
    let (first, statistics) = manager.convert(for_spec(&specs[0]))?;
    let mut worlds: Vec<World> = vec![first];
    for spec in specs[1..].iter().filter(|_| emit == Emit::Shared) {
        let (world, _) = manager.convert(for_spec(spec))?;
        worlds.pop_if(|newer| gains_nothing(newer, &world));
        worlds.push(world);
    }
    Ok((Lowered::Worlds(worlds), statistics))
}

/// Whether a GPU's variant is the same as the next, which is for older GPUs. Tensor cores differ even for equal kernels.
fn gains_nothing(newer: &World, older: &World) -> bool {
    let multiplies = |stmt: &Stmt| matches!(stmt, Stmt::Warp { operation: Warp::Multiply(_), .. });
    newer.spec.device() == Device::Cuda
        && newer.spec.capability() > older.spec.capability()
        && newer.spec.clone().with(Key::Processor, older.spec.processor()).is_ok_and(|spec| spec == older.spec)
        && (&newer.kernels, &newer.program) == (&older.kernels, &older.program)
        && !newer.kernels.iter().any(|kernel| kernel.any_stmt(multiplies))
}

/// The library's bytes, mapped from a file that is already removed.
fn link(worlds: &[World], options: &llvm::Options, progress: &(dyn Fn(usize, usize) + Sync)) -> Result<Bytes> {
    let folder = files::temporary_folder()?;
    let path = folder.path().join("model.so");
    llvm::link(worlds, options, &path, progress)?;
    source::map(&path)
}

/// Blames a stage that is no pass for its bugs, as the pass manager blames a pass.
fn stage<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    phase::catch_panic(work)
        .map_err(|error| if error.kind == ErrorKind::Bug { error.within(format_args!("in {name}")) } else { error })
}
