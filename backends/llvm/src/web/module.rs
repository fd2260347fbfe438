//! Links each variant into a WebAssembly module of its own.
//!
//! A file is a valid module whose first and last sections are custom ones. The first has four 32-bit numbers: the
//! format's version, the pages of memory to start with, and the offsets at which the code ends and the weights start.
//! The last has the weights, which the loader streams to [`WEIGHTS_ADDRESS`] while the code compiles.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use coco::{Error, Result};
use mim::World;
use mim::program::{Entry, Port, Size};

use super::packing::Packing;
use crate::features::RELAXED_SIMD;
use crate::linker::{Inputs, cannot_write};
use crate::machine::{self, Form};
use crate::variant::{Progress, Variant};
use crate::weights::{self, WeightSection};
use crate::{Cost, Options, tables};

/// The static data, the stack and the heap follow the weights.
pub const WEIGHTS_ADDRESS: usize = 1 << 20;

/// A module's first bytes, and then those of the first section up to its numbers.
const START: &[u8] = b"\0asm\x01\0\0\0\0\x17\x06modelc";
const MAGIC_BYTES: usize = 8;
const VERSION: usize = 1;

const PAGE: usize = 64 << 10;
const STACK_BYTES: usize = 64 << 10;
/// What a memory holds, less room for the tables, the stacks and the session.
const MOST_BYTES: u64 = (4 << 30) - (16 << 20);

pub fn is_our_module(bytes: &[u8]) -> bool {
    bytes.starts_with(START)
}

/// The offset and the size of the weights in a module's file.
pub fn weights_range(bytes: &[u8]) -> Option<(u64, u64)> {
    let start = u64::from(u32::from_le_bytes(*bytes.strip_prefix(START)?.get(12..)?.first_chunk()?));
    Some((start, (bytes.len() as u64).checked_sub(start)?))
}

pub fn data_address(section: &WeightSection) -> usize {
    (WEIGHTS_ADDRESS + section.bytes).next_multiple_of(PAGE)
}

/// Writes the last variant to `out`, and one with relaxed SIMD before it to [`super::relaxed_module`].
pub fn link(worlds: &[World], options: &Options, out: &Path, report: &(dyn Fn(usize, usize) + Sync)) -> Result<()> {
    let paths = match Vec::from_iter(worlds.iter().map(|world| world.spec.has_feature(RELAXED_SIMD)))[..] {
        [_] => vec![out.into()],
        [true, false] => vec![super::relaxed_module(out), out.into()],
        _ => return Err(Error::usage("the web takes one variant, or one with relaxed SIMD and then one without")),
    };
    worlds.iter().try_for_each(check_size)?;
    let variants = worlds.iter().map(|world| Variant::new(0, world)).collect::<Result<Vec<_>>>()?;
    let progress = Progress { done: 0.into(), total: variants.iter().map(|it| it.on_host.len()).sum(), report };
    let compile = |variant: &Variant| {
        Ok(variant.compile(&variant.on_host, Form::Object, &progress)?.into_iter().map(|it| it.bytes).collect())
    };
    let kernels = variants.iter().map(compile).collect::<Result<Vec<Vec<_>>>>()?;
    let sections = Vec::from_iter(worlds.chunks(1).map(WeightSection::of));
    let packings = Vec::from_iter(sections.iter().map(Packing::of));
    let cost = |(objects, packing): (&Vec<Vec<u8>>, &Packing)| Cost {
        code_bytes: objects.iter().map(|object| object.len() as u64).sum(),
        weight_bytes: packing.bytes() as u64,
        stack_bytes: None,
    };
    let details = (options.details)(&Vec::from_iter(kernels.iter().zip(&packings).map(cost)));
    // Every module has its own instance, so none needs a prefix.
    let options = Options { prefix: Options::default().prefix, ..*options };
    for (((variant, mut objects), packing), path) in variants.chunks(1).zip(kernels).zip(&packings).zip(paths) {
        let (platform, section) = (variant[0].platform, packing.section);
        let program = tables::module(variant, &[None], section, false, options.prefix);
        let text = [program, packing.table(), tables::details(&details)];
        for module in text {
            objects.push(machine::compile(&platform.into(), module, Form::Object)?.bytes);
        }
        Inputs::prepare(platform, section, &options)?.link(&objects, &path)?;
        wrap(&path, packing).map_err(|error| cannot_write(&path, error))?;
    }
    Ok(())
}

/// What the fixed sizes alone need must fit one memory.
fn check_size(world: &World) -> Result<()> {
    let fixed = |size: Size| size.fixed().unwrap_or(0) as u64;
    let port = |port: &Port| port.shape.iter().map(|&it| fixed(it)).fold(port.ty.bytes() as u64, u64::saturating_mul);
    // A session has room for each output twice.
    let ports = |entry: &Entry| {
        let all = entry.all_inputs().chain(entry.all_outputs()).chain(&entry.outputs);
        all.map(port).fold(0, u64::saturating_add)
    };
    let program = &world.program;
    let arena = program.entries.iter().map(|it| fixed(it.arena_bytes).saturating_add(fixed(it.scratch_bytes))).max();
    let all = [program.weights.bytes, 2 * program.state.bytes].into_iter().chain(arena);
    let bytes = all.chain(program.entries.iter().map(ports)).fold(0, u64::saturating_add);
    let size = bytes as f64 / f64::from(1 << 30);
    let refusal =
        format!("WebAssembly has 4 GiB of memory, and this model needs {size:.2} for its weights and tensors");
    (bytes <= MOST_BYTES).then_some(()).ok_or_else(|| Error::unsupported(refusal))
}

/// Adds the first and the last section to the linker's module.
fn wrap(path: &Path, packing: &Packing) -> io::Result<()> {
    let (linked, name) = (fs::read(path)?, weights::SECTION.as_bytes());
    let (code, size) = (&linked[MAGIC_BYTES..], 1 + name.len() + packing.bytes());
    // A number in five bytes of seven bits.
    let length = (0..5).map(|byte| (size >> (7 * byte)) as u8 & 0x7f | if byte < 4 { 0x80 } else { 0 });
    let last = Vec::from_iter([0].into_iter().chain(length).chain([name.len() as u8]).chain(name.iter().copied()));
    let code_end = START.len() + 16 + code.len();
    // The static data is no longer than the module, apart from a few zeros.
    let pages = (data_address(packing.section) + code.len() + STACK_BYTES) / PAGE + 2;
    let numbers = [VERSION, pages, code_end, code_end + last.len()].map(|number| (number as u32).to_le_bytes());
    let mut file = BufWriter::new(File::create(path)?);
    [START, numbers.as_flattened(), code, &last].iter().try_for_each(|bytes| file.write_all(bytes))?;
    packing.write(&mut file)?;
    file.flush()
}
