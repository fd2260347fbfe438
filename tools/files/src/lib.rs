//! Reads and writes the user's files. An output appears whole or not at all, and an error says who is at fault.

mod output;

use std::path::Path;
use std::{fs, io};

use coco::{Error, Result};
pub use output::{Output, check_output, identity, is_stream, pause_writing, same, write};
pub use tempfile::TempDir;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| read_error(path, &error))
}

/// Reads text as editors save it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path)?).0.into_owned())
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
    let refusal = |error| Error::machine(format!("cannot make a temporary folder: {error}; name another with TMPDIR"));
    tempfile::Builder::new().prefix("modelc").tempdir().map_err(refusal)
}
