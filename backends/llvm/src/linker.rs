//! Joins objects, the support code and the weights into a library, with lld.

#[cfg(feature = "static")]
mod built_in;
mod relocatable;

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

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
/// they are written.
const SHARED_FLAGS: [&str; 5] = ["-shared", "-zdefs", "-znow", "--eh-frame-hdr", "--hash-style=gnu"];

/// What the linker says when the objects are wrong, and not the machine.
const FAULTS: [&str; 4] = ["error: undefined ", "error: duplicate symbol", "error: relocation ", "out of range"];

/// A temporary folder of the linker's inputs.
pub struct Inputs(TempDir);

impl Inputs {
    /// Writes all the inputs that need no LLVM.
    pub fn prepare(platform: &Platform, section: &WeightSection) -> Result<Self> {
        let inputs = Self(tempfile::Builder::new().prefix("modelc").tempdir().map_err(no_room)?);
        inputs.write("support.o", platform.support)?;
        inputs.write("libc.so", platform.libc)?;
        // With the weights last, no distance between code and data depends on their size.
        let layout = format!("SECTIONS {{ {0} : {{ *({0}) }} }} INSERT AFTER .bss;", weights::SECTION);
        inputs.write("layout.ld", layout.as_bytes())?;
        section.write_object(platform, &inputs.0.path().join("weights.o")).map_err(no_room)?;
        Ok(inputs)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.0.path().join(name), bytes).map_err(no_room)
    }

    pub fn link(self, objects: &[Vec<u8>], kind: Kind, prefix: &str, out: &Path) -> Result<()> {
        let cannot_write =
            |cause: &dyn ToString| Error::machine(format!("cannot write {}: {}", out.display(), cause.to_string()));
        let path = |name: &str| self.0.path().join(name).into_os_string();
        // A script names the objects, which can be more than a command line holds.
        let names: Vec<_> = (0..objects.len()).map(|index| format!("{index}.o")).collect();
        names.iter().zip(objects).try_for_each(|(name, object)| self.write(name, object))?;
        self.write("inputs.ld", format!("INPUT(weights.o support.o {})", names.join(" ")).as_bytes())?;
        let mut arguments = vec!["--gc-sections".into(), path("inputs.ld")];
        if kind == Kind::Shared {
            arguments.extend(SHARED_FLAGS.map(OsString::from));
            let out = std::path::absolute(out).map_err(|error| cannot_write(&error))?;
            arguments.extend([path("libc.so"), "-T".into(), path("layout.ld"), "-o".into(), out.into()]);
        } else {
            arguments.extend(EXPORTS.map(|(name, ..)| format!("--undefined={prefix}_{name}").into()));
            arguments.extend(["--relocatable".into(), "-o".into(), path("joined.o")]);
        }
        match run(&arguments)? {
            Outcome::Failed(message) if FAULTS.iter().any(|words| message.contains(words)) => Err(Error::bug(message)),
            Outcome::Failed(message) => Err(cannot_write(&message)),
            Outcome::Linked if kind == Kind::Shared => Ok(()),
            Outcome::Linked => {
                let object = relocatable::localised(&fs::read(path("joined.o")).map_err(no_room)?)?;
                let written = match kind {
                    Kind::Static => relocatable::write_archive(&object, prefix, out),
                    _ => fs::write(out, object),
                };
                written.map_err(|error| cannot_write(&error))
            }
        }
    }
}

enum Outcome {
    Linked,
    /// With what the linker said.
    Failed(String),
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
    let message = String::from_utf8_lossy(&output.stderr);
    // lld takes a full disk for a crash of its own, and asks for a report.
    if ["(SIGBUS)", "No space left"].iter().any(|sign| format!("{}{message}", output.status).contains(sign)) {
        return Err(no_room(io::ErrorKind::StorageFull.into()));
    }
    Ok(match output.status.success() {
        true => Outcome::Linked,
        false => Outcome::Failed(format!("the linker ended with {}: {}", output.status, message.trim())),
    })
}

fn no_room(error: io::Error) -> Error {
    Error::machine(format!("cannot write temporary files in {}: {error}", std::env::temp_dir().display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_linker_says_what_to_install() {
        let error = spawn("no-linker", "no-other-linker", &[]).err().unwrap();
        assert!(error.kind == coco::ErrorKind::Machine && error.message.contains("lld-22"), "{error}");
    }
}
