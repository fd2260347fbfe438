//! Joins objects, the support code and the weights into a library, with lld.

#[cfg(feature = "static")]
mod built_in;
mod relocatable;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use coco::{Error, Result};
use tempfile::TempDir;

#[cfg(feature = "static")]
use self::built_in::run;
use crate::platform::Platform;
use crate::tables::EXPORTS;
use crate::weights::{self, WeightSection};

/// The form of a library's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Shared,
    /// An archive of one `Object`.
    Static,
    Object,
}

/// Without a soname, a program names the library as its own link command did, and the bytes do not depend on where
/// they are written. With separate segments an address is its offset in the file, as a huge page under weights needs.
const SHARED_FLAGS: [&str; 6] =
    ["-shared", "-zdefs", "-znow", "--eh-frame-hdr", "--hash-style=gnu", "-zseparate-loadable-segments"];

/// A temporary folder of the linker's inputs.
pub struct Inputs<'a>(TempDir, &'a WeightSection<'a>, Kind);

impl<'a> Inputs<'a> {
    /// Writes all the inputs that need no LLVM.
    pub fn prepare(platform: &Platform, section: &'a WeightSection, kind: Kind) -> Result<Self> {
        let inputs = Self(tempfile::Builder::new().prefix("modelc").tempdir().map_err(no_room)?, section, kind);
        inputs.write("support.o", platform.support)?;
        inputs.write("libc.so", platform.libc)?;
        // With the weights last, no distance between code and data depends on their size.
        let layout =
            format!("SECTIONS {{ {0} : {{ *({0}) . += {1}; }} }} INSERT AFTER .bss;", weights::SECTION, section.bytes);
        inputs.write("layout.ld", layout.as_bytes())?;
        section.write_object(platform, &inputs.0.path().join("weights.o"), kind != Kind::Shared).map_err(no_room)?;
        Ok(inputs)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.0.path().join(name), bytes).map_err(no_room)
    }

    pub fn link(self, objects: &[Vec<u8>], prefix: &str, out: &Path) -> Result<()> {
        let (path, kind) = (|name: &str| self.0.path().join(name), self.2);
        // A script names the objects, which can be more than a command line holds.
        let names: Vec<_> = (0..objects.len()).map(|index| format!("{index}.o")).collect();
        names.iter().zip(objects).try_for_each(|(name, object)| self.write(name, object))?;
        self.write("inputs.ld", format!("INPUT(weights.o support.o {})", names.join(" ")).as_bytes())?;
        let mut arguments = vec!["--gc-sections".into(), path("inputs.ld").into()];
        if kind == Kind::Shared {
            arguments.extend(SHARED_FLAGS.map(OsString::from));
            arguments.extend([path("libc.so").into(), "-T".into(), path("layout.ld").into()]);
            self.link_into(&std::path::absolute(out).map_err(|error| cannot_write(out, error))?, arguments)?;
            return self
                .1
                .fill(out)
                .map_err(|error| cannot_write(out, error))
                .inspect_err(|_| _ = fs::remove_file(out));
        }
        arguments.extend(EXPORTS.map(|(name, ..)| format!("--undefined={prefix}_{name}").into()));
        arguments.push("--relocatable".into());
        self.link_into(&path("joined.o"), arguments)?;
        let object = relocatable::localised(&fs::read(path("joined.o")).map_err(no_room)?)?;
        let written = if kind == Kind::Static {
            relocatable::write_archive(&object, prefix, out)
        } else {
            fs::write(out, object)
        };
        written.map_err(|error| cannot_write(out, error))
    }

    /// lld's exit status does not say whose fault a failure is, so two trials find that out.
    fn link_into(&self, out: &Path, mut arguments: Vec<OsString>) -> Result<()> {
        arguments.extend(["-o".into(), out.into()]);
        let first = run(&arguments)?;
        if first.is_linked {
            return Ok(());
        }
        self.try_room_for(out).map_err(|error| cannot_write(out, error))?;
        // This flag turns errors in the objects, such as in their symbols and relocations, into warnings.
        arguments.push("--noinhibit-exec".into());
        if !first.is_crash && run(&arguments).is_ok_and(|second| second.is_linked && !second.message.is_empty()) {
            _ = fs::remove_file(out);
            return Err(Error::bug(first.message));
        }
        Err(cannot_write(out, first.message))
    }

    /// Writes a nameless file as large as the inputs beside `out`. lld takes a full disk for a crash of its own.
    fn try_room_for(&self, out: &Path) -> io::Result<u64> {
        let sizes = fs::read_dir(&self.0)?.map(|input| Ok(input?.metadata()?.len()));
        let mut zeros = io::repeat(0).take(sizes.sum::<io::Result<u64>>()?);
        io::copy(&mut zeros, &mut tempfile::tempfile_in(out.parent().unwrap_or(out))?)
    }
}

struct Outcome {
    is_linked: bool,
    /// The linker's errors and warnings.
    message: String,
    /// Whether it died, rather than report an error.
    is_crash: bool,
}

/// The linker on `PATH` comes before that of the LLVM which this crate was built with.
#[cfg(not(feature = "static"))]
fn run(arguments: &[OsString]) -> Result<Outcome> {
    spawn("ld.lld-22", concat!(env!("LLVM_FOLDER"), "/bin/ld.lld"), arguments)
}

#[cfg(any(test, not(feature = "static")))]
fn spawn(linker: &str, second: &str, arguments: &[OsString]) -> Result<Outcome> {
    let start = |linker| std::process::Command::new(linker).args(arguments).output();
    let output = start(linker)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { start(second) } else { Err(error) })
        .map_err(|error| {
            Error::machine(format!("cannot run the linker {linker}: {error}; install it (Debian: lld-22)"))
        })?;
    let (status, printed) = (output.status, String::from_utf8_lossy(&output.stderr));
    let ending = if status.success() { String::new() } else { format!("the linker ended with {status}: ") };
    Ok(Outcome { is_linked: status.success(), message: ending + printed.trim(), is_crash: status.code().is_none() })
}

fn cannot_write(path: &Path, cause: impl Display) -> Error {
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
        let compile = |text: &&str| machine::compile(&platform.into(), text.to_string(), Form::Object).unwrap();
        let objects: Vec<_> = modules.iter().map(compile).collect();
        let section = WeightSection::of(&[]);
        let inputs = Inputs::prepare(platform, &section, Kind::Shared).unwrap();
        let error = inputs.link(&objects, "modelc", &folder.path().join(out)).unwrap_err();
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

    #[test]
    fn a_missing_linker_says_what_to_install() {
        let error = spawn("no-linker", "no-other-linker", &[]).err().unwrap();
        assert!(error.kind == ErrorKind::Machine && error.message.contains("lld-22"), "{error}");
    }
}
