//! Joins objects, the support code and the weights into a shared library, with lld.

#[cfg(feature = "static")]
mod built_in;

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use coco::{Error, Result};
use tempfile::TempDir;

use crate::images::{self, Images};
use crate::platform::Platform;

/// Without a soname, a program names the library as its own link command did, and the bytes do not depend on where
/// they are written.
const FLAGS: [&str; 6] = ["-shared", "-zdefs", "-znow", "--gc-sections", "--eh-frame-hdr", "--hash-style=gnu"];

/// What the linker says when the objects are wrong, and not the machine.
const FAULTS: [&str; 4] = ["error: undefined ", "error: duplicate symbol", "error: relocation ", "out of range"];

/// A temporary folder of the linker's inputs.
pub struct Inputs(TempDir);

impl Inputs {
    /// Writes all the inputs that need no LLVM.
    pub fn prepare(platform: &Platform, images: &Images) -> Result<Self> {
        let inputs = Self(tempfile::Builder::new().prefix("modelc").tempdir().map_err(no_room)?);
        inputs.write("support.o", platform.support)?;
        inputs.write("libc.so", platform.libc)?;
        // With the weights last, no distance between code and data depends on their size.
        let layout = format!("SECTIONS {{ {0} : {{ *({0}) }} }} INSERT AFTER .bss;", images::SECTION);
        inputs.write("layout.ld", layout.as_bytes())?;
        images.write_object(platform, &inputs.0.path().join("images.o")).map_err(no_room)?;
        Ok(inputs)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.0.path().join(name), bytes).map_err(no_room)
    }

    pub fn link(self, objects: &[Vec<u8>], out: &Path) -> Result<()> {
        #[cfg(feature = "static")]
        return self.link_with(built_in::run, objects, out);
        #[cfg(not(feature = "static"))]
        self.link_with(|arguments| spawn("ld.lld-22".as_ref(), arguments), objects, out)
    }

    fn link_with(self, linker: impl Fn(&[OsString]) -> Result<Outcome>, objects: &[Vec<u8>], out: &Path) -> Result<()> {
        let cannot_write =
            |cause: &dyn ToString| Error::machine(format!("cannot write {}: {}", out.display(), cause.to_string()));
        let path = |name: &str| self.0.path().join(name).into_os_string();
        let mut arguments = Vec::from(FLAGS.map(OsString::from));
        arguments.extend(["-o".into(), std::path::absolute(out).map_err(|e| cannot_write(&e))?.into(), "-T".into()]);
        arguments.extend(["layout.ld", "images.o", "support.o", "libc.so"].map(path));
        for (index, object) in objects.iter().enumerate() {
            let name = format!("{index}.o");
            self.write(&name, object)?;
            arguments.push(path(&name));
        }
        match linker(&arguments)? {
            Outcome::Linked => Ok(()),
            Outcome::Failed(message) if FAULTS.iter().any(|words| message.contains(words)) => Err(Error::bug(message)),
            Outcome::Failed(message) => Err(cannot_write(&message)),
        }
    }
}

enum Outcome {
    Linked,
    /// With what the linker said.
    Failed(String),
}

#[cfg(any(test, not(feature = "static")))]
fn spawn(linker: &Path, arguments: &[OsString]) -> Result<Outcome> {
    let output = std::process::Command::new(linker).args(arguments).output().map_err(|error| {
        Error::machine(format!("cannot run the linker {}: {error}; install it (Debian: lld-22)", linker.display()))
    })?;
    let message = String::from_utf8_lossy(&output.stderr);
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
    use crate::platform::PLATFORMS;

    #[test]
    fn a_missing_linker_says_what_to_install() {
        let inputs = Inputs::prepare(&PLATFORMS[0], &Images::of(&[])).unwrap();
        let missing = inputs.0.path().join("no-linker");
        let error = inputs.link_with(|arguments| spawn(&missing, arguments), &[], Path::new("model.so")).unwrap_err();
        assert!(error.kind == coco::ErrorKind::Machine && error.message.contains("lld-22"), "{error}");
    }
}
