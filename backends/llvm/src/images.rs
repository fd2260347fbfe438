//! Streams the weights and the first state into an object file, as raw bytes that LLVM never sees.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use mim::World;
use mim::program::Image;
use object::write::StreamingBuffer;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::platform::Platform;

pub const SECTION: &str = ".modelc.weights";
pub const SYMBOL: &str = "modelc.images";

/// The most that a spec may prefer.
const ALIGNMENT: usize = 256;
/// How far a kernel may read past the end of a region.
const SLACK: usize = 64;

/// The images of a library's variants, those that are equal once.
pub struct Images<'a> {
    distinct: Vec<(usize, &'a Image)>,
    /// For each variant, how far its first state and its weights lie past [`SYMBOL`].
    pub offsets: Vec<[usize; 2]>,
    bytes: usize,
}

impl<'a> Images<'a> {
    pub fn of(worlds: &'a [World]) -> Self {
        let (mut distinct, mut bytes) = (Vec::<(usize, &Image)>::new(), 0_usize);
        let mut place = |image: &'a Image| {
            distinct.iter().find(|known| known.1 == image).map(|known| known.0).unwrap_or_else(|| {
                let offset = bytes.next_multiple_of(ALIGNMENT);
                distinct.push((offset, image));
                bytes = offset + image.bytes as usize;
                offset
            })
        };
        let offsets =
            worlds.iter().map(|world| [&world.program.state, &world.program.weights].map(&mut place)).collect();
        Images { distinct, offsets, bytes: bytes + SLACK }
    }

    pub fn write_object(&self, platform: &Platform, path: &Path) -> io::Result<()> {
        let bytes = self.bytes;
        let mut buffer = StreamingBuffer::new(BufWriter::new(File::create(path)?));
        let mut writer = Writer::new(Endianness::Little, true, &mut buffer);
        writer.reserve_file_header();
        let (section_name, section) = (writer.add_section_name(SECTION.as_bytes()), writer.reserve_section_index());
        let start = writer.reserve(bytes, ALIGNMENT);
        writer.reserve_symbol_index(Some(section));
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
        for (offset, image) in &self.distinct {
            for (at, part) in &image.parts {
                writer.pad_until(start + offset + *at as usize);
                writer.write(part);
            }
        }
        writer.pad_until(start + bytes);
        writer.write_null_symbol();
        writer.write_symbol(&Sym {
            name: Some(name),
            section: Some(section),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_OBJECT,
            st_other: elf::STV_HIDDEN,
            st_shndx: 0,
            st_value: 0,
            st_size: bytes as u64,
        });
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        writer.write_section_header(&SectionHeader {
            name: Some(section_name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SHF_ALLOC.into(),
            sh_addr: 0,
            sh_offset: start as u64,
            sh_size: bytes as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: ALIGNMENT as u64,
            sh_entsize: 0,
        });
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        buffer.result()?;
        buffer.into_inner().flush()
    }
}
