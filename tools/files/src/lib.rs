//! Reads and writes the user's files. An output appears whole or not at all, and an error says who is at fault.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use coco::{Error, Result};
use tempfile::{NamedTempFile, TempDir};

/// The mode of a plain file, before the umask.
pub const PLAIN: u32 = 0o666;
/// The mode of a library, before the umask.
pub const EXECUTABLE: u32 = 0o777;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| read_error(path, &error))
}

/// Reads text as editors save it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped.
pub fn read_text(path: &Path) -> Result<String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    Ok(match &read(path)?[..] {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into(),
    })
}

pub fn read_error(path: &Path, error: &io::Error) -> Error {
    let path = path.display();
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::invalid(format!("{path}: no such file")),
        io::ErrorKind::IsADirectory => Error::invalid(format!("{path} is a folder, not a file")),
        _ => Error::machine(format!("cannot read {path}: {error}")),
    }
}

/// A private folder, which is removed when the result is dropped.
pub fn temporary_folder() -> Result<TempDir> {
    let refusal = |error| Error::machine(format!("cannot make a temporary folder: {error}"));
    tempfile::Builder::new().prefix("modelc").tempdir().map_err(refusal)
}

/// Whether both paths lead to one file, under any names or links.
pub fn same(first: &Path, second: &Path) -> bool {
    match (fs::metadata(first), fs::metadata(second)) {
        (Ok(first), Ok(second)) => (first.dev(), first.ino()) == (second.dev(), second.ino()),
        _ => std::path::absolute(first)
            .is_ok_and(|first| std::path::absolute(second).is_ok_and(|second| first == second)),
    }
}

/// Whether the path is a device or a pipe, such as `/dev/null`, which is written into and never replaced.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Succeeds if `output` names a file in a folder that exists, and none of `inputs`.
pub fn check_output(output: &Path, inputs: &[&Path]) -> Result<()> {
    let fault = if inputs.iter().any(|input| same(input, output)) {
        "it is an input; choose another name".into()
    } else if output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/") {
        "it names a folder; give a file's name".into()
    } else if !folder(output).is_dir() {
        format!("there is no folder {}", folder(output).display())
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("cannot write {}: {fault}", output.display())))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An output that is written in full but not yet in its place. Dropping it leaves the old file.
///
/// Staging every output before committing any keeps a set of files in step.
#[must_use]
pub struct Staged(Option<(NamedTempFile, PathBuf)>);

impl Staged {
    pub fn new(path: &Path, bytes: &[u8], mode: u32) -> Result<Self> {
        let stage = || {
            if is_stream(path) {
                return File::options().write(true).open(path)?.write_all(bytes).map(|()| None);
            }
            // A link stays a link, and the file that it leads to is replaced.
            let place = if path.exists() { path.canonicalize()? } else { path.into() };
            let mut builder = tempfile::Builder::new();
            let mut file =
                builder.prefix(".modelc").permissions(Permissions::from_mode(mode)).tempfile_in(folder(&place))?;
            file.as_file_mut().write_all(bytes)?;
            Ok(Some((file, place)))
        };
        stage().map(Self).map_err(|error| write_error(path, &error))
    }

    pub fn commit(self) -> Result<()> {
        let Some((file, place)) = self.0 else { return Ok(()) };
        file.persist(&place).map(drop).map_err(|failure| write_error(&place, &failure.error))
    }
}

fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::machine(format!("cannot write {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_changes_only_when_committed_and_links_survive() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        fs::write(&file, "old").unwrap();
        let ordinary = fs::metadata(&file).unwrap().mode();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        drop(Staged::new(&link, b"new", PLAIN).unwrap());
        assert_eq!(fs::read(&file).unwrap(), b"old");
        Staged::new(&link, b"new", PLAIN).unwrap().commit().unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert!(link.is_symlink() && same(&link, &file));
        assert_eq!(fs::metadata(&file).unwrap().mode(), ordinary);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
