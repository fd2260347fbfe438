//! What a compile produces, and its way onto the disk.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use coco::Error;
use files::Output;
use llvm::{System, web};
use mim::program::Entry;
use phase::Statistics;

use crate::error::guard;
use crate::{Emit, Result, naming};

/// A library with its header, or a dump.
pub struct Artifact {
    /// The model, the files of its external data, and those that the options read.
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) emit: Emit,
    pub(crate) system: &'static System,
    /// The name that the file must have, since it lies inside and the caller chose no other.
    pub(crate) file_name: Option<String>,
    /// Those of a library.
    pub(crate) entries: Vec<Entry>,
    pub(crate) bytes: Bytes,
    pub(crate) header: Option<String>,
    pub(crate) import_library: Option<Bytes>,
    pub(crate) relaxed_module: Option<Bytes>,
    pub(crate) report: String,
    pub(crate) statistics: Statistics,
    /// The model as the pipeline got it, if the options narrow it.
    pub(crate) narrowed: Option<coco::Module>,
}

impl Artifact {
    /// The library's file, or the dump's text.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The library's C header. A dump has none, nor has a module for the web.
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
    /// import library goes there too, with the extension `lib`, and so do a module's scripts and its other variant.
    ///
    /// All appear whole, by rename, or the old files stay. The model, its external data and a file beside the library
    /// that modelc did not write are never replaced. A library's name may not be that of another system's.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let path = path.as_ref();
        guard(|| {
            self.emit.library().map_or(Ok(()), |_| naming::check_extension(path, self.system))?;
            files::check_output(path, &self.sources)?;
            let companions = self.companions(path);
            if let Some(name) = self.file_name.as_ref().filter(|name| !path.ends_with(name) && !files::is_stream(path))
            {
                let remedy = "compile with `Options::file_name`, or choose a soname";
                return Err(Error::usage(format!("programs would look for {} as {name}; {remedy}", path.display())));
            }
            companions.iter().try_for_each(|companion| self.check_beside(companion, path))?;
            let mut outputs = Vec::from_iter(companions.iter().map(|it| Output::plain(&it.path, &it.bytes)));
            let is_executable = self.emit == Emit::Shared && ![llvm::WEB, llvm::NONE].contains(&self.system);
            outputs.push(Output { path, bytes: &self.bytes, is_executable });
            files::write(&outputs)?;
            Ok(companions.iter().find(|it| it.what == HEADER).map(|it| it.path.clone()))
        })
    }

    /// The files that [`Artifact::write`] puts beside this path.
    pub fn files_beside(&self, path: impl AsRef<Path>) -> Vec<PathBuf> {
        self.companions(path.as_ref()).into_iter().map(|companion| companion.path).collect()
    }

    fn companions(&self, path: &Path) -> Vec<Companion> {
        let (mut all, header) = (Vec::new(), self.header.clone().map(Bytes::from));
        let mut add = |what, path, bytes: Option<Bytes>, is_ours| {
            all.extend(bytes.map(|bytes| Companion { what, path, bytes, is_ours }));
        };
        if self.emit.library().is_some() && !files::is_stream(path) {
            add(
                "import library",
                llvm::import_library(path),
                self.import_library.clone(),
                llvm::is_our_archive as fn(&[u8]) -> bool,
            );
            add(HEADER, path.with_extension("h"), header, |bytes| llvm::is_our_header(&String::from_utf8_lossy(bytes)));
            add("module", web::relaxed_module(path), self.relaxed_module.clone(), web::is_our_module);
            let scripts =
                (self.system == llvm::WEB).then(|| web::scripts(path, self.relaxed_module.is_some(), &self.entries));
            for web::Script { what, path, text } in scripts.into_iter().flatten() {
                add(what, path, Some(text.into()), web::is_our_script);
            }
        }
        all
    }

    fn check_beside(&self, Companion { what, path, is_ours, .. }: &Companion, library: &Path) -> coco::Result<()> {
        files::check_output(path, &self.sources)?;
        let fault = if files::same(path, library) {
            "the library has that name"
        } else if files::is_stream(path) || path.exists() && !is_ours(&files::read(path)?) {
            "modelc did not write the file that is there"
        } else {
            return Ok(());
        };
        Err(Error::usage(format!("cannot write the {what} {}: {fault}; choose another output name", path.display())))
    }
}

const HEADER: &str = "header";

/// A file beside a library.
struct Companion {
    what: &'static str,
    path: PathBuf,
    bytes: Bytes,
    is_ours: fn(&[u8]) -> bool,
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Artifact")
            .field("source", &self.sources[0])
            .field("bytes", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
