//! Opens a compiled library, and keeps it loaded for as long as anything refers to it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::{Element, Entry, Error, ErrorKind, Input, Options, Output, Result, Session, abi};

/// A loaded model. Clones are cheap and share it; it is unloaded with the last clone or session.
#[derive(Clone)]
pub struct Library(Arc<Loaded>);

struct Loaded {
    code: Box<dyn abi::Code>,
    entries: Vec<Entry>,
    details: String,
    /// `None` for a model that is part of the program.
    _mapping: Option<libloading::Library>,
}

impl Library {
    /// Loads the file at `path`. A bare name means the current folder, never the loader's search path.
    ///
    /// While a library is loaded, the system's loader gives that same one for its path, even if the file has been
    /// replaced. Drop it and its sessions before loading a successor from there.
    ///
    /// # Safety
    /// Loading runs native code. The file must be one that modelc wrote, or else a library that is harmless to load,
    /// and must not be changed in place while it is loaded. Compiling over it is fine, since modelc renames.
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_with_prefix(path, "modelc") }
    }

    /// As [`Library::load`], for a library that was compiled with `--prefix`.
    ///
    /// # Safety
    /// As for [`Library::load`].
    pub unsafe fn load_with_prefix(path: impl AsRef<Path>, prefix: &str) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller's promise.
        let loaded = unsafe { Loaded::open(path, prefix) };
        loaded
            .map(|loaded| Self(Arc::new(loaded)))
            .map_err(|error| Error::new(error.kind(), format!("cannot load {}: {error}", path.display())))
    }

    /// # Safety
    /// The functions are those of one of modelc's libraries, which stays in the program.
    #[doc(hidden)]
    pub unsafe fn linked(functions: abi::Functions) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Loaded::describe(functions, None) }.map(|loaded| Self(Arc::new(loaded)))
    }

    /// A library whose sessions run elsewhere.
    #[doc(hidden)]
    pub fn remote(code: Box<dyn abi::Code>, entries: Vec<Entry>, details: String) -> Self {
        Self(Arc::new(Loaded { code, entries, details, _mapping: None }))
    }

    /// The callable graphs. The first is the main one.
    pub fn entries(&self) -> &[Entry] {
        &self.0.entries
    }

    /// The entry of this name, such as a TFLite signature's.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        self.entry_at(self.position_of(name)?)
    }

    /// The main entry's input of this name, if its elements are `T`.
    pub fn input<T: Element>(&self, name: &str) -> Result<Input<T>> {
        self.entry_at(0)?.input(name)
    }

    /// The main entry's output of this name, if its elements are `T`.
    pub fn output<T: Element>(&self, name: &str) -> Result<Output<T>> {
        self.entry_at(0)?.output(name)
    }

    /// JSON that gives the compiler's version, the source's hash, the targets and the memory needed.
    pub fn details(&self) -> &str {
        &self.0.details
    }

    /// Checks the processor, reserves memory and starts the workers.
    pub fn session(&self, options: &Options) -> Result<Session> {
        Session::create(self.clone(), options, std::ptr::null_mut())
    }

    pub(crate) fn entry_at(&self, index: usize) -> Result<&Entry> {
        let absent = || format!("there is no entry {index}: the library has {}", self.entries().len());
        self.entries().get(index).ok_or_else(|| Error::bad_argument(absent()))
    }

    pub(crate) fn position_of(&self, name: &str) -> Result<usize> {
        let names = || self.entries().iter().map(|entry| &entry.name);
        let absent = || format!("there is no entry {name:?}, only {:?}", names().collect::<Vec<_>>());
        names().position(|each| each == name).ok_or_else(|| Error::bad_argument(absent()))
    }

    pub(crate) fn code(&self) -> &dyn abi::Code {
        &*self.0.code
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("entries", &self.entries()).finish_non_exhaustive()
    }
}

impl Loaded {
    /// # Safety
    /// As for [`Library::load`].
    unsafe fn open(path: &Path, prefix: &str) -> Result<Self> {
        let path = std::path::absolute(path).map_err(load_error)?;
        check_file(&path)?;
        // SAFETY: the caller trusts the file. One that exports these names gives them the types and meanings of
        // modelc.h, and its description lives as long as `mapping`.
        unsafe {
            let mapping = libloading::Library::new(&path).map_err(|error| match std::error::Error::source(&error) {
                Some(cause) => load_error(cause),
                None => load_error(error),
            })?;
            let functions = abi::Functions {
                describe: function(&mapping, prefix, "describe")?,
                create: function(&mapping, prefix, "create")?,
                run: function(&mapping, prefix, "run")?,
                reset: function(&mapping, prefix, "reset")?,
                error: function(&mapping, prefix, "error")?,
                destroy: function(&mapping, prefix, "destroy")?,
            };
            Self::describe(functions, Some(mapping))
        }
    }

    /// # Safety
    /// The functions are those of `modelc.h`, and last as long as `mapping`.
    unsafe fn describe(functions: abi::Functions, mapping: Option<libloading::Library>) -> Result<Self> {
        // SAFETY: the caller's promise. Every version of the description starts with its number.
        unsafe {
            let model = (functions.describe)();
            let (version, known) = (model.cast::<u32>().read(), abi::VERSION);
            if version != known {
                return Err(load_error(format!(
                    "its ABI has version {version}, not {known}; it needs a newer runtime"
                )));
            }
            let model = &*model;
            let entries = abi::array(model.entries, model.entry_count as usize);
            let entries = entries.iter().map(|entry| Entry::read(entry)).collect::<Result<_>>()?;
            Ok(Self {
                code: Box::new(functions),
                entries,
                details: abi::string(model.details).unwrap_or_default(),
                _mapping: mapping,
            })
        }
    }
}

/// # Safety
/// `F` is the type of the function that has this prefix and name.
unsafe fn function<F: Copy>(mapping: &libloading::Library, prefix: &str, name: &str) -> Result<F> {
    let name = format!("{prefix}_{name}");
    // SAFETY: the caller's promise.
    let symbol = unsafe { mapping.get::<F>(name.as_str()) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| load_error(format!("it has no {name}, so it has another prefix or is not modelc's")))
}

/// How each kind of shared library starts, whose it is, and whether that is this machine.
const FORMATS: [(&[u8], &str, bool); 4] = [
    (b"\x7fELF\x02\x01", "Linux or Android", cfg!(not(any(windows, target_vendor = "apple")))),
    (b"MZ", "Windows", cfg!(windows)),
    (b"\xcf\xfa\xed\xfe", "macOS or iOS", cfg!(target_vendor = "apple")),
    (b"\0asm", "the web", false),
];

/// Linux's loader crashes on a file that is cut short, and calls one for another architecture missing.
fn check_file(path: &Path) -> Result<()> {
    let mut file = File::open(path).map_err(load_error)?;
    let mut header = [0; 64];
    let is_whole = file.read_exact(&mut header).is_ok();
    if let Some((_, system, false)) = FORMATS.iter().find(|(magic, ..)| is_whole && header.starts_with(magic)) {
        let here = std::env::consts::OS;
        return Err(Error::new(ErrorKind::Unsupported, format!("it is for {system}, and this system is {here}")));
    }
    let (elf, _, is_elf_system) = FORMATS[0];
    if !is_elf_system {
        return Ok(());
    } else if !is_whole || !header.starts_with(elf) || header[16] != 3 {
        return Err(load_error("it is not a shared library"));
    }
    let field = |at: usize, bytes: usize| header[at..][..bytes].iter().rfold(0, |n, &byte| n << 8 | u128::from(byte));
    // The table of sections ends the file.
    let end = field(40, 8) + field(58, 2) * field(60, 2);
    if end > file.metadata().map_err(load_error)?.len().into() {
        return Err(load_error("it is cut short"));
    }
    let (here, there) = (
        std::env::consts::ARCH,
        match field(18, 2) {
            62 => "x86_64",
            183 => "aarch64",
            _ => "another architecture",
        },
    );
    if here != there {
        return Err(Error::new(ErrorKind::Unsupported, format!("it is for {there}, and this machine is {here}")));
    }
    Ok(())
}

fn load_error(reason: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Load, reason.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(content: Option<&[u8]>) -> Error {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.so");
        content.into_iter().for_each(|bytes| std::fs::write(&path, bytes).unwrap());
        // SAFETY: every file here is refused before it is mapped.
        unsafe { Library::load(path) }.unwrap_err()
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        let mut elf = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        for (content, cause) in
            [(None, "No such file"), (Some(&b"text"[..]), "not a shared library"), (Some(&elf[..4096]), "cut short")]
        {
            let error = load(content);
            assert_eq!(error.kind(), ErrorKind::Load);
            assert!(error.to_string().contains("model.so") && error.to_string().contains(cause), "{error}");
        }
        elf[18] = 8;
        assert_eq!(load(Some(&elf)).kind(), ErrorKind::Unsupported);
    }
}
