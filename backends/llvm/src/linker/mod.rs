//! Joins objects, the support code and the weights into a library.

#[cfg(feature = "static")]
mod built_in;
mod flavours;
mod lld;
mod private;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use coco::{Error, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use tempfile::TempDir;

use crate::platform::Platform;
use crate::system::{Format, NONE, System};
use crate::tables::EXPORTS;
use crate::weights::{self, WeightSection};
use crate::{Options, web};

/// Gives firmware three sections, which any linker script takes and one may place apart. Without Arm's attributes the
/// library links with hard floats and with soft, since its interface passes none.
const FIRMWARE_SECTIONS: &str = "SECTIONS {
  .text.modelc 0 : { *(.text .text.*) }
  .rodata.modelc 0 : { *(.rodata .rodata.*) }
  .rodata.modelc.weights 0 : { *(.modelc.weights) }
  /DISCARD/ : { *(.ARM.attributes .ARM.exidx* .comment) }
}";

/// The form of a library's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Shared,
    /// An archive, which in ELF holds the one `Object`.
    Static,
    Object,
}

impl Kind {
    /// Succeeds if the system can have it.
    pub fn check(self, system: &System) -> Result<()> {
        if self != Kind::Shared && system.format == Format::Wasm {
            return Err(Error::usage("for the web, modelc writes only a whole module; end the name in .wasm"));
        }
        let [_, extension] = system.extensions;
        let reason =
            format!("lld joins no objects into one for {}; write a static library, .{extension}", system.title);
        (self != Kind::Object || system.format == Format::Elf).then_some(()).ok_or_else(|| Error::usage(reason))
    }
}

/// Where the linker leaves the import library of a DLL.
pub fn import_library(library: &Path) -> PathBuf {
    library.with_extension("lib")
}

/// Whether this is an import library or a static one of modelc's, and so may be replaced.
pub fn is_our_archive(bytes: &[u8]) -> bool {
    let index = ArchiveFile::parse(bytes).ok().and_then(|archive| archive.symbols().ok()?);
    let names = Vec::from_iter(index.into_iter().flatten().flatten().map(|symbol| symbol.name()));
    EXPORTS.iter().all(|(name, ..)| names.iter().any(|own| own.ends_with(format!("_{name}").as_bytes())))
}

/// The code, the tables and the weights of a microcontroller's archive or object.
pub fn flash_bytes(library: &[u8]) -> Result<[u64; 3]> {
    let member =
        ArchiveFile::parse(library).ok().and_then(|archive| archive.members().next()?.ok()?.data(library).ok());
    let file = object::File::parse(member.unwrap_or(library)).map_err(|error| Error::bug(error.to_string()))?;
    let size = |name| file.section_by_name(name).map_or(0, |section| section.size());
    Ok([".text.modelc", ".rodata.modelc", ".rodata.modelc.weights"].map(size))
}

/// A temporary folder of the linker's inputs.
pub struct Inputs<'a> {
    folder: TempDir,
    platform: &'a Platform,
    section: &'a WeightSection<'a>,
    options: &'a Options<'a>,
}

impl<'a> Inputs<'a> {
    /// Writes all the inputs that need no LLVM.
    pub fn prepare(platform: &'a Platform, section: &'a WeightSection, options: &'a Options) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("modelc").tempdir().map_err(no_room)?;
        let inputs = Self { folder, platform, section, options };
        if platform.system.format == Format::Wasm {
            return Ok(inputs);
        }
        let (path, is_later) = (inputs.path("weights.o"), inputs.gets_weights_later());
        WeightSection::write_blank(platform, &path, if is_later { 1 } else { section.bytes }).map_err(no_room)?;
        if !is_later {
            section.fill(platform.system.format, &path).map_err(no_room)?;
        }
        Ok(inputs)
    }

    /// A linker holds its input and its output at once, so where it can it only leaves room for the weights.
    fn gets_weights_later(&self) -> bool {
        self.kind() == Kind::Shared && self.platform.system.format == Format::Elf
    }

    /// Nothing loads a library into firmware.
    fn kind(&self) -> Kind {
        if (self.options.kind, self.platform.system) == (Kind::Shared, NONE) { Kind::Static } else { self.options.kind }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<OsString> {
        fs::write(self.path(name), bytes).map_err(no_room).map(|()| self.path(name).into())
    }

    /// The argument that names all the objects, which can be more than a command line holds.
    fn list(&self, objects: &[Vec<u8>]) -> Result<OsString> {
        let mut paths =
            Vec::from_iter((self.platform.system.format != Format::Wasm).then(|| self.path("weights.o").into()));
        paths.push(self.write("support.o", self.platform.support)?);
        for (number, object) in objects.iter().enumerate() {
            paths.push(self.write(&format!("{number}.o"), object)?);
        }
        let escaped = |path: OsString| path.into_vec().into_iter().flat_map(|byte| [b'\\', byte]).chain(*b"\n");
        Ok(flavours::joined("@", self.write("objects", &Vec::from_iter(paths.into_iter().flat_map(escaped)))?))
    }

    pub fn link(self, objects: &[Vec<u8>], out: &Path) -> Result<()> {
        let exports = EXPORTS.map(|(name, ..)| format!("{}_{name}", self.options.prefix));
        let members = match (self.kind(), self.platform.system.format) {
            (Kind::Shared, _) => return self.link_shared(objects, &exports, out),
            (_, Format::Elf) => {
                let mut arguments = vec![self.list(objects)?, "--relocatable".into(), "--gc-sections".into()];
                arguments.extend(exports.map(|name| format!("--undefined={name}").into()));
                if self.platform.system == NONE {
                    arguments.extend(["-T".into(), self.write("layout.ld", FIRMWARE_SECTIONS.as_bytes())?]);
                }
                self.link_into(&self.path("joined.o"), arguments)?;
                vec![private::localised(&fs::read(self.path("joined.o")).map_err(no_room)?)?]
            }
            _ => {
                let own = [fs::read(self.path("weights.o")).map_err(no_room)?, self.platform.support.into()];
                private::renamed(own.into_iter().chain(objects.to_vec()).collect(), &exports, self.options.prefix)?
            }
        };
        let is_archive = self.kind() == Kind::Static;
        let written = if is_archive { self.write_archive(&members, out) } else { fs::write(out, &members[0]) };
        written.map_err(|error| cannot_write(out, error))
    }

    fn link_shared(&self, objects: &[Vec<u8>], exports: &[String], out: &Path) -> Result<()> {
        let out = &std::path::absolute(out).map_err(|error| cannot_write(out, error))?;
        let mut arguments = flavours::shared(self.platform, self.options.soname, exports, out);
        arguments.push(self.list(objects)?);
        for (number, stub) in self.platform.stubs.iter().enumerate() {
            arguments.push(self.write(&format!("stub{number}"), stub)?);
        }
        if self.platform.system.format == Format::Wasm {
            arguments.push(format!("--global-base={}", web::module::data_address(self.section)).into());
        }
        if !self.gets_weights_later() {
            return self.link_into(out, arguments);
        }
        // With the weights last, no distance between code and data depends on their size.
        let (name, bytes) = (weights::SECTION, self.section.bytes);
        let layout = format!("SECTIONS {{ {name} : {{ *({name}) . += {bytes}; }} }} INSERT AFTER .bss;");
        arguments.extend(["-T".into(), self.write("layout.ld", layout.as_bytes())?]);
        self.link_into(out, arguments)?;
        let filled = self.section.fill(Format::Elf, out).inspect_err(|_| _ = fs::remove_file(out));
        filled.map_err(|error| cannot_write(out, error))
    }

    /// The members are named for the prefix, so that archives can be merged.
    fn write_archive(&self, objects: &[Vec<u8>], out: &Path) -> io::Result<()> {
        let kind = match self.platform.system.format {
            Format::Elf | Format::Wasm => ArchiveKind::Gnu,
            Format::Coff => ArchiveKind::Coff,
            Format::MachO(_) => ArchiveKind::Darwin,
        };
        let member = |(number, object)| {
            let number = if objects.len() > 1 { format!(".{number}") } else { String::new() };
            NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("{}{number}.o", self.options.prefix))
        };
        let mut file = BufWriter::new(File::create(out)?);
        write_archive_to_stream(&mut file, &Vec::from_iter(objects.iter().enumerate().map(member)), kind, false, None)?;
        file.flush()
    }

    /// lld's exit status does not say whose fault a failure is, so two trials find that out.
    fn link_into(&self, out: &Path, arguments: Vec<OsString>) -> Result<()> {
        let format = self.platform.system.format;
        let mut arguments = [flavours::start(format, out), arguments].concat();
        let first = lld::run(&arguments)?;
        if first.is_linked {
            return Ok(());
        }
        self.try_room_for(out).map_err(|error| cannot_write(out, error))?;
        arguments.extend(flavours::lenient(format).iter().map(OsString::from));
        if !first.is_crash && lld::run(&arguments).is_ok_and(|second| second.is_linked && !second.message.is_empty()) {
            _ = fs::remove_file(out);
            return Err(Error::bug(first.message));
        }
        Err(cannot_write(out, first.message))
    }

    /// Writes a nameless file as large as the inputs beside `out`. lld takes a full disk for a crash of its own.
    fn try_room_for(&self, out: &Path) -> io::Result<u64> {
        let sizes = fs::read_dir(&self.folder)?.map(|input| Ok(input?.metadata()?.len()));
        let mut zeros = io::repeat(0).take(sizes.sum::<io::Result<u64>>()?);
        io::copy(&mut zeros, &mut tempfile::tempfile_in(out.parent().unwrap_or(out))?)
    }
}

pub fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::machine(format!("cannot write {}: {cause}", path.display()))
}

fn no_room(error: io::Error) -> Error {
    Error::machine(format!("cannot write temporary files in {}: {error}", std::env::temp_dir().display()))
}

#[cfg(test)]
mod tests {
    use coco::ErrorKind;

    use super::*;
    use crate::machine::{self, Form};
    use crate::platform::PLATFORMS;

    fn failure_of(modules: &[&str], out: &str) -> Error {
        let (platform, folder) = (&PLATFORMS[0], tempfile::tempdir().unwrap());
        let compile = |text: &&str| machine::compile(&platform.into(), text.to_string(), Form::Object).unwrap().bytes;
        let objects: Vec<_> = modules.iter().map(compile).collect();
        let (section, options) = (WeightSection::of(&[]), Options::default());
        let inputs = Inputs::prepare(platform, &section, &options).unwrap();
        let error = inputs.link(&objects, &folder.path().join(out)).unwrap_err();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        error
    }

    #[test]
    fn wrong_objects_are_a_bug_and_a_wrong_place_is_the_machines_fault() {
        let far = "@far = hidden alias i8, getelementptr (i8, ptr @near, i64 u0x100000000)
                   @near = hidden global i8 0";
        let user = "@far = external hidden global i8\ndefine ptr @user() { ret ptr @far }";
        for (modules, out, kind, cause) in [
            (&[user][..], "model.so", ErrorKind::Bug, "undefined"),
            (&[far, far], "model.so", ErrorKind::Bug, "duplicate"),
            (&[far, user], "model.so", ErrorKind::Bug, "out of range"),
            (&[far], "absent/model.so", ErrorKind::Machine, "No such file"),
        ] {
            let error = failure_of(modules, out);
            assert!(error.kind == kind && error.message.contains(cause), "{error}");
        }
    }
}
