//! Finishes a static library or object, so that it links into any program, beside any other model's.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use coco::{Error, Result};
use object::build::elf::Builder;
use object::elf::{STB_LOCAL, STV_HIDDEN};

/// The object with only its interface global. A hidden symbol would still clash within one program, and the support
/// code's `floor` would displace the C library's.
pub fn localised(object: &[u8]) -> Result<Vec<u8>> {
    let fault = |error| Error::bug(format!("cannot rewrite the linker's object: {error}"));
    let mut builder = Builder::read(object).map_err(fault)?;
    for symbol in builder.symbols.iter_mut().filter(|it| it.section.is_some() && it.st_other & 3 == STV_HIDDEN) {
        symbol.set_st_info(STB_LOCAL, symbol.st_type());
    }
    let mut bytes = Vec::with_capacity(object.len());
    builder.write(&mut bytes).map_err(fault)?;
    Ok(bytes)
}

/// The member is named for the prefix, so that archives can be merged.
pub fn write_archive(object: &[u8], prefix: &str, out: &Path) -> io::Result<()> {
    let member = NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("{prefix}.o"));
    let mut file = BufWriter::new(File::create(out)?);
    write_archive_to_stream(&mut file, &[member], ArchiveKind::Gnu, false, None)?;
    file.flush()
}
