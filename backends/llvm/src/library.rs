//! Compiles Worlds, their kernels in parallel, into a library or a dump.

use std::path::Path;

use coco::{Error, Result};
use mim::World;
use object::{Object, ObjectSection, SectionKind};

use crate::linker::{Inputs, Kind};
use crate::machine::{self, Compiled, Form};
use crate::system::{Format, NONE};
use crate::variant::{Progress, Variant};
use crate::weights::WeightSection;
use crate::{tables, web};

/// What a library holds besides its Worlds.
pub struct Options<'a> {
    /// Gives the JSON that `modelc_describe` gives, from what each variant costs.
    pub details: &'a (dyn Fn(&[Cost]) -> String + Sync),
    /// The exported symbols are `PREFIX_run` and so on.
    pub prefix: &'a str,
    pub kind: Kind,
    /// The name by which programs look for a shared library. A DLL's is that of its file instead.
    pub soname: Option<&'a str>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { details: &|_| "{}".into(), prefix: "modelc", kind: Kind::Shared, soname: None }
    }
}

/// What one variant adds to the file.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub code_bytes: u64,
    /// Those that no earlier variant has.
    pub weight_bytes: u64,
    /// The most that a call takes on a microcontroller.
    pub stack_bytes: Option<u64>,
}

/// The frames of `support/system/none.c` above a kernel's, and those of a function of the support code or of the
/// compiler's runtime below it. Every run in the emulator checks the sum.
const SUPPORT_STACK_BYTES: u64 = 320;

/// Writes a library with these variants, the preferred first, to `out`. `progress` is called with the number of
/// kernels that are done, and their total.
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
    report: &(dyn Fn(usize, usize) + Sync),
) -> Result<()> {
    check_prefix(options.prefix)?;
    let variants =
        worlds.iter().enumerate().map(|(number, world)| Variant::new(number, world)).collect::<Result<Vec<_>>>()?;
    let platform = variants[0].platform;
    if let Some(other) = variants.iter().find(|variant| variant.platform.triple() != platform.triple()) {
        let is_one_system = other.platform.system == platform.system;
        let [first, second] =
            [platform, other.platform].map(|it| if is_one_system { it.instructions.name } else { it.system.title });
        return Err(Error::usage(format!("one library cannot be for both {first} and {second}")));
    }
    options.kind.check(platform.system)?;
    if platform.system == NONE && (is_timed || worlds.len() > 1) {
        let fault = if is_timed { "cannot be profiled" } else { "has code for one core" };
        return Err(Error::usage(format!("a library for a microcontroller {fault}")));
    }
    if platform.system.format == Format::Wasm {
        return match is_timed {
            true => Err(Error::usage("a module for the web cannot be profiled; choose another target")),
            false => web::module::link(worlds, options, out, report),
        };
    }
    let total = variants.iter().map(|variant| variant.on_host.len() + variant.on_gpu.len()).sum();
    let (progress, section) = (Progress { done: 0.into(), total, report }, WeightSection::of(worlds));
    // The code and the tables need some room too.
    if let Some(most) = platform.system.most_gibibytes.filter(|most| section.bytes > (most << 30) - (64 << 20)) {
        let (title, size) = (platform.system.title, section.bytes as f64 / f64::from(1 << 30));
        return Err(Error::usage(format!(
            "a library for {title} holds less than {most} GiB, and these weights take {size:.2}"
        )));
    }
    let data = |module| machine::compile(&platform.into(), module, Form::Object);
    let compile = || -> Result<_> {
        let modules = variants.iter().map(|variant| variant.ptx(&progress)).collect::<Result<Vec<_>>>()?;
        let tables = || data(tables::module(&variants, &modules, &section, is_timed, options.prefix));
        let kernels = |variant: &Variant| variant.compile(&variant.on_host, Form::Object, &progress);
        let (kernels, tables) = rayon::join(|| variants.iter().map(kernels).collect::<Result<Vec<_>>>(), tables);
        let kernels = kernels?;
        let cost = |number: usize| Cost {
            code_bytes: loaded_bytes(&kernels[number]) + modules[number].as_ref().map_or(0, |ptx| ptx.len() as u64),
            weight_bytes: section.placements[number][1].added_bytes as u64,
            stack_bytes: (platform.system == NONE)
                .then(|| SUPPORT_STACK_BYTES + kernels[number].iter().map(|it| it.stack_bytes).max().unwrap_or(0)),
        };
        let details = (options.details)(&(0..variants.len()).map(cost).collect::<Vec<_>>());
        let objects = kernels.into_iter().flatten().chain([tables?, data(tables::details(&details))?]);
        Ok(Vec::from_iter(objects.map(|object| object.bytes)))
    };
    let (objects, inputs) = rayon::join(compile, || Inputs::prepare(platform, &section, options));
    inputs?.link(&objects?, out)
}

/// The size of the objects' code and constants.
fn loaded_bytes(objects: &[Compiled]) -> u64 {
    let is_loaded = |kind| !matches!(kind, SectionKind::Metadata | SectionKind::OtherString | SectionKind::Other);
    let files = objects.iter().map(|it| object::File::parse(&it.bytes[..]).expect("LLVM wrote the object"));
    files.map(|file| file.sections().filter(|it| is_loaded(it.kind())).map(|it| it.size()).sum::<u64>()).sum()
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
        .ptx(&no_progress())?
        .ok_or_else(|| Error::usage("only a GPU's target has PTX; add --target cuda"))
}

fn no_progress() -> Progress<'static> {
    Progress { done: 0.into(), total: 0, report: &|_, _| () }
}

fn dump(world: &World, form: Form) -> Result<String> {
    let variant = Variant::new(0, world)?;
    let texts = variant.compile(&[&variant.on_host[..], &variant.on_gpu].concat(), form, &no_progress())?;
    Ok(String::from_utf8_lossy(&Vec::from_iter(texts.into_iter().map(|text| text.bytes)).join(&b'\n')).into_owned())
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
