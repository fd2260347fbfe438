//! Compiles a World, its kernels in parallel, into a shared library or a dump.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use coco::spec::Spec;
use coco::{Error, Result};
use mim::World;
use mim::program::{KernelId, Program};
use rayon::prelude::*;

use crate::linker::Inputs;
use crate::machine::{self, Form};
use crate::platform::Platform;
use crate::{emit, features, tables, timing};

/// What a library holds besides its World.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The JSON that `modelc_describe` gives.
    pub details: String,
    /// The exported symbols are `PREFIX_run` and so on.
    pub prefix: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { details: "{}".into(), prefix: "modelc".into() }
    }
}

/// Writes the library to `out`, by rename. `progress` hears how many kernels are done, and of how many.
pub fn link(world: &World, options: &Options, out: &Path, progress: &(dyn Fn(usize, usize) + Sync)) -> Result<()> {
    link_program(world, &world.program, None, options, out, progress)
}

/// As [`link`], but each step runs through the function that [`crate::TIMER`] points at.
pub fn link_timed(world: &World, out: &Path) -> Result<()> {
    let (program, diversions) = timing::divert(world);
    link_program(world, &program, Some(diversions), &Options::default(), out, &|_, _| ())
}

/// `program` calls the World's kernels, or else those that the module `diversions` defines.
fn link_program(
    world: &World,
    program: &Program,
    diversions: Option<String>,
    options: &Options,
    out: &Path,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<()> {
    check_prefix(&options.prefix)?;
    let platform = Platform::of(&world.spec)?;
    let kernels = kernel_specs(world)?;
    let mut needed = Vec::new();
    for spec in [&world.spec].into_iter().chain(kernels.iter().map(|(_, spec)| spec)) {
        needed.extend(features::features_of(platform, spec)?);
    }
    needed.sort_by_key(|feature| feature.name);
    needed.dedup_by_key(|feature| feature.name);

    let prepare = || -> Result<_> {
        let tables = machine::compile(platform, tables::module(program, &needed, options), Form::Object)?;
        Ok((tables, Inputs::prepare(platform, program)?))
    };
    let (objects, prepared) = rayon::join(|| compile_kernels(world, &kernels, Form::Object, progress), prepare);
    let (mut objects, (tables, inputs)) = (objects?, prepared?);
    objects.push(tables);
    objects.extend(diversions.map(|text| machine::compile(platform, text, Form::Object)).transpose()?);
    inputs.link(&objects, out)
}

/// The module of each kernel, after LLVM's passes.
pub fn llvm_text(world: &World) -> Result<String> {
    dump(world, Form::Optimised)
}

/// The assembly of each kernel.
pub fn assembly(world: &World) -> Result<String> {
    dump(world, Form::Assembly)
}

fn dump(world: &World, form: Form) -> Result<String> {
    let texts = compile_kernels(world, &kernel_specs(world)?, form, &|_, _| ())?;
    Ok(String::from_utf8_lossy(&texts.join(&b'\n')).into_owned())
}

fn check_prefix(prefix: &str) -> Result<()> {
    let is_word = prefix.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || prefix.chars().next().is_none_or(|c| c.is_ascii_digit()) {
        Err(Error::usage(format!("the prefix {prefix:?} is not a C identifier")))
    } else if prefix == "pthread" {
        Err(Error::usage("the prefix \"pthread\" would hide the C library's pthread_create"))
    } else {
        Ok(())
    }
}

/// The kernels that the program calls, each with the spec that holds inside it.
fn kernel_specs(world: &World) -> Result<Vec<(KernelId, Spec)>> {
    let with_spec = |id: KernelId| Ok((id, world.spec.combine_with(&world.kernels[id.0 as usize].spec)?));
    tables::called_kernels(&world.program).into_iter().map(with_spec).collect()
}

fn compile_kernels(
    world: &World,
    kernels: &[(KernelId, Spec)],
    form: Form,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Vec<u8>>> {
    let done = AtomicUsize::new(0);
    let compile = |(id, spec): &(KernelId, Spec)| {
        let kernel = &world.kernels[id.0 as usize];
        let compiled =
            Platform::of(spec).and_then(|platform| machine::compile(platform, emit::module(*id, kernel, spec)?, form));
        progress(done.fetch_add(1, Ordering::Relaxed) + 1, kernels.len());
        compiled.map_err(|error| error.within(format_args!("kernel {} ({})", id.0, kernel.name)))
    };
    // Gathering every result first makes the error that is reported the same in every compile.
    let results: Vec<_> = kernels.par_iter().with_max_len(1).map(compile).collect();
    results.into_iter().collect()
}
