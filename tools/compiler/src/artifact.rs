//! What a compile produces, and its way onto the disk.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use coco::Error;
use files::Output;
use llvm::System;
use mim::program::Entry;
use phase::Statistics;

use crate::error::guard;
use crate::{Emit, Result, naming};

/// A library with its header, or a dump.
pub struct Artifact {
    /// The model, and then the files of its external data.
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) emit: Emit,
    pub(crate) system: &'static System,
    /// The name that the file must have, since it lies inside and the caller chose no other.
    pub(crate) file_name: Option<String>,
    /// Those of a library.
    pub(crate) entries: Vec<Entry>,
    pub(crate) bytes: Bytes,
    pub(crate) header: Option<String>,
    pub(crate) import_library: Option<Vec<u8>>,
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

    /// What a program links against to use a DLL.
    pub fn import_library(&self) -> Option<&[u8]> {
        self.import_library.as_deref()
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

    /// Writes the artifact at `path`, and returns where the header went: beside it, with the extension `h`. A DLL's
    /// import library goes there too, with the extension `lib`.
    ///
    /// All appear whole, by rename, or the old files stay. The model, its external data and a header or import library
    /// that modelc did not write are never replaced. A library's name may not be that of another system's.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let path = path.as_ref();
        guard(|| {
            self.emit.library().map_or(Ok(()), |_| naming::check_extension(path, self.system))?;
            files::check_output(path, &self.sources)?;
            let artifact = Output { path, bytes: &self.bytes, is_executable: self.emit == Emit::Shared };
            let Some(text) = self.header.as_ref().filter(|_| !files::is_stream(path)) else {
                return files::write(&[artifact]).map(|()| None);
            };
            if let Some(name) = self.file_name.as_ref().filter(|name| !path.ends_with(name)) {
                let remedy = "compile with `Options::file_name`, or choose a soname";
                return Err(Error::usage(format!("programs would look for {} as {name}; {remedy}", path.display())));
            }
            let (header, imports) = (path.with_extension("h"), llvm::import_library(path));
            self.check_beside("header", &header, path, || Ok(llvm::is_our_header(&files::read_text(&header)?)))?;
            let mut outputs = vec![Output::plain(&header, text.as_bytes())];
            if let Some(bytes) = &self.import_library {
                self.check_beside("import library", &imports, path, || {
                    Ok(llvm::is_our_archive(&files::read(&imports)?))
                })?;
                outputs.push(Output::plain(&imports, bytes));
            }
            outputs.push(artifact);
            files::write(&outputs).map(|()| Some(header.clone()))
        })
    }

    fn check_beside(
        &self,
        what: &str,
        path: &Path,
        library: &Path,
        is_ours: impl Fn() -> coco::Result<bool>,
    ) -> coco::Result<()> {
        files::check_output(path, &self.sources)?;
        let fault = if files::same(path, library) {
            "the library has that name"
        } else if files::is_stream(path) || path.exists() && !is_ours()? {
            "modelc did not write the file that is there"
        } else {
            return Ok(());
        };
        Err(Error::usage(format!("cannot write the {what} {}: {fault}; choose another output name", path.display())))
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
