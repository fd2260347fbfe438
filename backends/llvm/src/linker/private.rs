//! Keeps all but the interface of a static library to itself, so that it links into any program, beside any other
//! model's. A hidden symbol would still clash within one program, and the support code's `floor` would displace the C
//! library's.

use std::collections::BTreeSet;

use coco::{Error, Result};
use object::build::elf::Builder;
use object::elf::{STB_LOCAL, STV_HIDDEN};
use object::macho::SymtabCommand;
use object::{Endianness, File, Object, ObjectSymbol};

/// One ELF object, with only its interface global.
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

/// COFF or Mach-O objects, in which every symbol that they define for each other ends in the prefix.
pub fn renamed(objects: Vec<Vec<u8>>, exports: &[String], prefix: &str) -> Result<Vec<Vec<u8>>> {
    let fault = || Error::bug("cannot rename the symbols of an object");
    let tables = objects.iter().map(|object| Table::of(object).ok_or_else(fault)).collect::<Result<Vec<_>>>()?;
    let is_export = |name: &str| exports.iter().any(|export| name == export || name.strip_prefix('_') == Some(export));
    let symbols = tables.iter().flat_map(|table| &table.globals);
    let own: BTreeSet<_> = symbols.filter(|it| it.is_defined && !is_export(&it.name)).map(|it| &it.name).collect();
    let rename = |(mut object, table): (Vec<u8>, &Table)| {
        for Global { name, place, .. } in table.globals.iter().filter(|it| own.contains(&it.name)) {
            let offset = ((object.len() - table.strings) as u32).to_le_bytes();
            // In COFF, four zeros come first, to say that the name is not in the entry itself.
            let field = [&[0; 4][..table.name_bytes - 4], &offset].concat();
            object[*place..][..field.len()].copy_from_slice(&field);
            object.extend(format!("{name}.{prefix}\0").bytes());
        }
        object.resize(object.len().next_multiple_of(8), 0);
        let size = (object.len() - table.strings) as u32;
        object[table.strings_size..][..4].copy_from_slice(&size.to_le_bytes());
        object
    };
    Ok(objects.into_iter().zip(&tables).map(rename).collect())
}

/// An object's symbols. Their strings end its file, so more may follow. Places are offsets in the file.
struct Table {
    globals: Vec<Global>,
    /// The size of the name, with which each entry starts.
    name_bytes: usize,
    /// The places of the strings, and of their size.
    strings: usize,
    strings_size: usize,
}

struct Global {
    name: String,
    place: usize,
    is_defined: bool,
}

impl Table {
    fn of(bytes: &[u8]) -> Option<Table> {
        let (file, little) = (File::parse(bytes).ok()?, Endianness::Little);
        let (first, entry_bytes, name_bytes, strings, strings_size) = match &file {
            File::Coff(file) => {
                let (header, little) = (file.coff_header(), object::LittleEndian);
                let first = header.pointer_to_symbol_table.get(little) as usize;
                let strings = first + header.number_of_symbols.get(little) as usize * object::pe::IMAGE_SIZEOF_SYMBOL;
                (first, object::pe::IMAGE_SIZEOF_SYMBOL, 8, strings, strings)
            }
            File::MachO64(file) => {
                let table: &SymtabCommand<_> =
                    file.macho_load_commands().ok()?.find_map(|it| it.ok()?.symtab().ok()?)?;
                let size = (&raw const table.strsize).addr() - bytes.as_ptr().addr();
                let entry_bytes = size_of::<object::macho::Nlist64<Endianness>>();
                (table.symoff.get(little) as usize, entry_bytes, 4, table.stroff.get(little) as usize, size)
            }
            _ => return None,
        };
        let global = |symbol: object::Symbol| {
            let (place, is_defined) = (first + symbol.index().0 * entry_bytes, !symbol.is_undefined());
            Some(Global { name: symbol.name().ok()?.into(), place, is_defined })
        };
        let globals = file.symbols().filter(ObjectSymbol::is_global).map(global).collect::<Option<_>>()?;
        Some(Table { globals, name_bytes, strings, strings_size })
    }
}
