//! Lays out the section of weights and initial state, and streams it into an object file that LLVM never sees.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use coco::Bag;
use coco::spec::Device;
use mim::World;
use mim::program::{Image, Program};
use object::write::{self, MachOBuildVersion, Symbol, SymbolSection};
use object::{
    BinaryFormat, Endianness, Object, ObjectSection, ReadCache, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};

use crate::platform::Platform;
use crate::system::Format;

/// Their section's name in ELF. In Mach-O they have a segment of their own.
pub const SECTION: &str = ".modelc.weights";
pub const SEGMENT: &str = "__MODELC";
pub const SYMBOL: &str = "modelc.weights";

/// The greatest alignment that a spec may prefer.
const ALIGNMENT: usize = 256;
/// How far a kernel may read past the end of a region.
const SLACK: usize = 64;

/// The weights and initial states of all a library's variants, with duplicates stored once.
pub struct WeightSection<'a> {
    /// Each with its distance from [`SYMBOL`], in rising order.
    pub parts: Vec<(usize, &'a [u8])>,
    /// For each variant, its initial state and its weights.
    pub placements: Vec<[Placement; 2]>,
    pub bytes: usize,
}

/// Where one variant's weights or state lie in the section.
#[derive(Clone, Default)]
pub struct Placement {
    /// The distance from [`SYMBOL`] that its offsets count from.
    pub base: usize,
    /// Unless it lies in one piece: the offset of each part in the image, and the one that it has now.
    moves: Vec<(i64, i64)>,
    /// How much longer it makes the file.
    pub added_bytes: usize,
}

impl Placement {
    /// Translates an offset in the image to one from `base`.
    pub fn offset(&self, old: i64) -> i64 {
        let before = &self.moves[..self.moves.partition_point(|(start, _)| *start <= old)];
        before.last().map_or(old, |(start, moved)| moved + old - start)
    }
}

impl<'a> WeightSection<'a> {
    pub fn of(worlds: &'a [World]) -> Self {
        let mut section = WeightSection { parts: Vec::new(), placements: Vec::new(), bytes: 0 };
        let mut whole = Vec::new();
        for world in worlds {
            // A GPU's weights are uploaded as one piece, and a state is copied as one.
            let may_split = world.spec.device() == Device::Cpu && !section.placements.is_empty();
            let Program { state, weights, .. } = &world.program;
            let state = section.place_whole(state, &mut whole);
            let weights =
                if may_split { section.place_parts(weights) } else { section.place_whole(weights, &mut whole) };
            section.placements.push([state, weights]);
        }
        section.bytes += SLACK;
        section
    }

    fn place_whole(&mut self, image: &'a Image, known: &mut Vec<(usize, &'a Image)>) -> Placement {
        if let Some(&(base, _)) = known.iter().find(|known| known.1 == image) {
            return Placement { base, ..Placement::default() };
        }
        let base = self.bytes.next_multiple_of(ALIGNMENT);
        known.push((base, image));
        self.parts.extend(image.parts.iter().map(|(at, part)| (base + *at as usize, &part[..])));
        self.bytes = base + image.bytes as usize;
        Placement { base, moves: Vec::new(), added_bytes: image.bytes as usize }
    }

    /// Adds only the parts that no earlier variant has.
    fn place_parts(&mut self, image: &'a Image) -> Placement {
        let aligned = self.parts.iter().filter(|(at, _)| at.is_multiple_of(Bag::ALIGNMENT as usize));
        // Comparing stops at the first difference, where hashing would read every weight.
        let (known, before): (BTreeMap<_, _>, _) = (aligned.map(|&(at, part)| (part, at)).collect(), self.bytes);
        let mut moves = Vec::new();
        for (start, part) in &image.parts {
            let at = known.get(&part[..]).copied().unwrap_or_else(|| {
                let at = self.bytes.next_multiple_of(Bag::ALIGNMENT as usize);
                self.parts.push((at, part));
                self.bytes = at + part.len();
                at
            });
            moves.push((*start as i64, at as i64));
        }
        Placement { base: 0, moves, added_bytes: self.bytes - before }
    }

    /// Writes the weights into an object or a library that has room for them.
    pub fn fill(&self, format: Format, path: &Path) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(path)?;
        let cache = ReadCache::new(&file);
        let place =
            object::File::parse(&cache).ok().and_then(|it| it.section_by_name(section_name(format))?.file_range());
        let (start, _) = place.ok_or_else(|| io::Error::other("there is no room for the weights"))?;
        self.parts.iter().try_for_each(|(at, part)| file.write_all_at(part, start + *at as u64))
    }

    /// Writes an object whose section has so many zeros. Those take no memory, as one copy of all the parts would.
    pub fn write_blank(platform: &Platform, path: &Path, bytes: usize) -> io::Result<()> {
        let (Platform { instructions, system, .. }, zeros) = (platform, vec![0; bytes]);
        let new = |format| write::Object::new(format, instructions.in_objects, Endianness::Little);
        let mut object = match system.format {
            Format::Elf => {
                let (mut object, [property, bits]) = (new(BinaryFormat::Elf), instructions.protection.property);
                if bits != 0 {
                    object.add_elf_gnu_property_u32(property, bits);
                }
                object
            }
            Format::Coff => new(BinaryFormat::Coff),
            Format::Wasm => unreachable!("a module's weights follow it"),
            Format::MachO(number) => {
                let (mut object, mut version) = (new(BinaryFormat::MachO), MachOBuildVersion::default());
                let major: u32 = system.version.trim_end_matches(".0").parse().expect("it is a major release");
                (version.platform, version.minos) = (number, major << 16);
                object.set_macho_build_version(version);
                object
            }
        };
        let section = object.add_section(SEGMENT.into(), section_name(system.format).into(), SectionKind::ReadOnlyData);
        object.set_section_data(section, &zeros[..], ALIGNMENT as u64);
        object.add_symbol(Symbol {
            name: SYMBOL.into(),
            value: 0,
            size: bytes as u64,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
        let mut file = BufWriter::new(File::create(path)?);
        object.write_stream(&mut file).map_err(|error| io::Error::other(error.to_string()))?;
        file.flush()
    }
}

fn section_name(format: Format) -> &'static str {
    match format {
        Format::Elf | Format::Wasm => SECTION,
        Format::Coff => ".weights",
        Format::MachO(_) => "__weights",
    }
}
