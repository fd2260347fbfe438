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
use object::write::StreamingBuffer;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, Object, ObjectSection, ReadCache, elf};

use crate::platform::Platform;

pub const SECTION: &str = ".modelc.weights";
pub const SYMBOL: &str = "modelc.weights";

/// The greatest alignment that a spec may prefer.
const ALIGNMENT: usize = 256;
/// How far a kernel may read past the end of a region.
const SLACK: usize = 64;

/// The weights and initial states of all a library's variants, with duplicates stored once.
pub struct WeightSection<'a> {
    /// Each with its distance from [`SYMBOL`], in rising order.
    parts: Vec<(usize, &'a [u8])>,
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

    /// Writes the weights into a library that was linked with room for them.
    pub fn fill(&self, library: &Path) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(library)?;
        let cache = ReadCache::new(&file);
        let place = object::File::parse(&cache).ok().and_then(|it| it.section_by_name(SECTION)?.file_range());
        let (start, _) = place.ok_or_else(|| io::Error::other("the linker left no room for the weights"))?;
        self.parts.iter().try_for_each(|(at, part)| file.write_all_at(part, start + *at as u64))
    }

    /// Unless it `is_filled`, the object only marks their place: a linker holds its input and its output at once.
    pub fn write_object(&self, platform: &Platform, path: &Path, is_filled: bool) -> io::Result<()> {
        let bytes = if is_filled { self.bytes } else { 1 };
        let mut buffer = StreamingBuffer::new(BufWriter::new(File::create(path)?));
        let mut writer = Writer::new(Endianness::Little, true, &mut buffer);
        writer.reserve_file_header();
        let (section_name, index) = (writer.add_section_name(SECTION.as_bytes()), writer.reserve_section_index());
        let start = writer.reserve(bytes, ALIGNMENT);
        let [property, bits] = platform.protection.property;
        let note = [4, 16, elf::NT_GNU_PROPERTY_TYPE_0, u32::from_le_bytes(*b"GNU\0"), property, 4, bits, 0];
        let (note, note_name) = (note.map(u32::to_le_bytes).concat(), writer.add_section_name(b".note.gnu.property"));
        writer.reserve_section_index();
        let note_start = writer.reserve(note.len(), 8);
        writer.reserve_symbol_index(Some(index));
        let name = writer.add_string(SYMBOL.as_bytes());
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab();
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();

        let e_machine = platform.elf_machine;
        let header = FileHeader { os_abi: 0, abi_version: 0, e_type: elf::ET_REL, e_machine, e_entry: 0, e_flags: 0 };
        writer.write_file_header(&header).map_err(io::Error::other)?;
        for (at, part) in self.parts.iter().filter(|_| is_filled) {
            writer.pad_until(start + at);
            writer.write(part);
        }
        writer.pad_until(start + bytes);
        writer.pad_until(note_start);
        writer.write(&note);
        writer.write_null_symbol();
        writer.write_symbol(&Sym {
            name: Some(name),
            section: Some(index),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_OBJECT,
            st_other: elf::STV_HIDDEN,
            st_shndx: 0,
            st_value: 0,
            st_size: bytes as u64,
        });
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        for (name, sh_type, start, bytes, alignment) in [
            (section_name, elf::SHT_PROGBITS, start, bytes, ALIGNMENT),
            (note_name, elf::SHT_NOTE, note_start, note.len(), 8),
        ] {
            writer.write_section_header(&SectionHeader {
                name: Some(name),
                sh_type,
                sh_flags: elf::SHF_ALLOC.into(),
                sh_addr: 0,
                sh_offset: start as u64,
                sh_size: bytes as u64,
                sh_link: 0,
                sh_info: 0,
                sh_addralign: alignment as u64,
                sh_entsize: 0,
            });
        }
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        buffer.result()?;
        buffer.into_inner().flush()
    }
}
