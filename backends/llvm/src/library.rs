//! Compiles Worlds, their kernels in parallel, into a shared library or a dump.

use std::path::Path;

use coco::{Error, Result};
use mim::World;

use crate::images::Images;
use crate::linker::Inputs;
use crate::machine::{self, Form};
use crate::tables;
use crate::variant::{Progress, Variant};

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

/// Writes a library with these variants, the preferred first, to `out` by rename. `progress` hears how many kernels are
/// done, and of how many.
pub fn link(worlds: &[World], options: &Options, out: &Path, progress: &(dyn Fn(usize, usize) + Sync)) -> Result<()> {
    link_variants(worlds, false, options, out, progress)
}

/// As [`link`], but each step reports to the function that [`crate::TIMER`] or [`crate::GPU_TIMER`] points at.
pub fn link_timed(world: &World, out: &Path) -> Result<()> {
    link_variants(std::slice::from_ref(world), true, &Options::default(), out, &|_, _| ())
}

fn link_variants(
    worlds: &[World],
    is_timed: bool,
    options: &Options,
    out: &Path,
    hear: &(dyn Fn(usize, usize) + Sync),
) -> Result<()> {
    check_prefix(&options.prefix)?;
    let variants =
        worlds.iter().enumerate().map(|(number, world)| Variant::new(number, world)).collect::<Result<Vec<_>>>()?;
    let platform = variants[0].platform;
    if let Some(other) = variants.iter().find(|variant| variant.platform.architecture != platform.architecture) {
        return Err(Error::usage(format!(
            "one library cannot be for both {} and {}",
            platform.name, other.platform.name
        )));
    }
    let total = variants.iter().map(|variant| variant.on_host.len() + variant.on_gpu.len()).sum();
    let (progress, images) = (Progress { done: 0.into(), total, hear }, Images::of(worlds));
    let compile = || -> Result<_> {
        let modules = variants.iter().map(|variant| variant.ptx(&progress)).collect::<Result<Vec<_>>>()?;
        let tables = || {
            machine::compile(
                &platform.into(),
                tables::module(&variants, &modules, &images, is_timed, options),
                Form::Object,
            )
        };
        let kernels = || {
            variants
                .iter()
                .map(|variant| variant.compile(&variant.on_host, Form::Object, &progress))
                .collect::<Result<Vec<_>>>()
        };
        let (kernels, tables) = rayon::join(kernels, tables);
        Ok([kernels?.concat(), vec![tables?]].concat())
    };
    let (objects, inputs) = rayon::join(compile, || Inputs::prepare(platform, &images));
    inputs?.link(&objects?, out)
}

/// The module of each kernel, after LLVM's passes.
pub fn llvm_text(world: &World) -> Result<String> {
    dump(world, Form::Optimised)
}

/// The assembly of each kernel.
pub fn assembly(world: &World) -> Result<String> {
    dump(world, Form::Assembly)
}

/// The module that a library hands the driver.
pub fn ptx_text(world: &World) -> Result<String> {
    Variant::new(0, world)?
        .ptx(&unheard())?
        .ok_or_else(|| Error::usage("only a GPU's target has PTX; add --target cuda"))
}

fn unheard() -> Progress<'static> {
    Progress { done: 0.into(), total: 0, hear: &|_, _| () }
}

fn dump(world: &World, form: Form) -> Result<String> {
    let variant = Variant::new(0, world)?;
    let texts = variant.compile(&[&variant.on_host[..], &variant.on_gpu].concat(), form, &unheard())?;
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
