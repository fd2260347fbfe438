//! What a compile produces, and its way onto the disk.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use coco::Error;
use files::Output;
use mim::program::Entry;
use phase::Statistics;

use crate::error::guard;
use crate::{Emit, Result};

/// The extensions that promise a file for another system.
const FOREIGN: [(&str, &[&str]); 3] =
    [("Windows", &["dll", "lib", "obj", "exe"]), ("macOS", &["dylib"]), ("WebAssembly", &["wasm"])];

/// Succeeds unless the name would pass a library off as one for another system.
pub fn check_name(path: &Path, emit: Emit) -> coco::Result<()> {
    let is_named = |extension: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    match FOREIGN.iter().find(|(_, extensions)| emit.library().is_some() && extensions.iter().any(is_named)) {
        Some((system, _)) => Err(Error::usage(format!(
            "{} names a file for {system}, and modelc writes libraries only for Linux; end the name in .so, .a or .o",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// A library with its header, or a dump.
pub struct Artifact {
    /// The model, and then the files of its external data.
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) emit: Emit,
    /// Those of a library.
    pub(crate) entries: Vec<Entry>,
    pub(crate) bytes: Bytes,
    pub(crate) header: Option<String>,
    pub(crate) report: String,
    pub(crate) statistics: Statistics,
}

impl Artifact {
    /// The library's file, or the dump's text.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The library's C header. A dump has none.
    pub fn header(&self) -> Option<&str> {
        self.header.as_deref()
    }

    /// JSON that describes the compile: the source, targets, entries with their ports and memory needs, and the
    /// passes' counters and timings. Later versions may add fields.
    pub fn report(&self) -> &str {
        &self.report
    }

    /// The passes' counters and timings, as a table for reading.
    pub fn statistics(&self) -> impl fmt::Display {
        &self.statistics
    }

    /// Writes the artifact at `path`, and returns where the header went: beside it, with the extension `h`.
    ///
    /// Both appear whole, by rename, or the old files stay. The model, its external data and a header that modelc did
    /// not write are never replaced. A library's name may not be that of another system's, such as `model.dll`.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let path = path.as_ref();
        guard(|| {
            check_name(path, self.emit)?;
            files::check_output(path, &self.sources)?;
            let artifact = Output { path, bytes: &self.bytes, is_executable: self.emit == Emit::Shared };
            let Some(text) = self.header.as_ref().filter(|_| !files::is_stream(path)) else {
                return files::write(&[artifact]).map(|()| None);
            };
            let header = path.with_extension("h");
            self.check_header(&header, path)?;
            files::write(&[Output::plain(&header, text.as_bytes()), artifact])?;
            Ok(Some(header))
        })
    }

    fn check_header(&self, header: &Path, library: &Path) -> coco::Result<()> {
        files::check_output(header, &self.sources)?;
        let fault = if files::same(header, library) {
            "the library has that name"
        } else if files::is_stream(header) || header.exists() && !llvm::is_our_header(&files::read_text(header)?) {
            "modelc did not write the file that is there"
        } else {
            return Ok(());
        };
        Err(Error::usage(format!("cannot write the header {}: {fault}; choose another output name", header.display())))
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Artifact")
            .field("source", &self.sources[0])
            .field("bytes", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
