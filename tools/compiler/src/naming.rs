//! What the name of a library's file promises, and the name that lies inside it.

use std::path::{Path, PathBuf};

use coco::{Error, Result};
use llvm::{Kind, SYSTEMS, System};

use crate::{Emit, Options, target};

/// The extensions that promise a kind of file, and no others do.
const PROMISES: [(&str, &str); 6] = [
    ("dll", "Windows"),
    ("lib", "Windows"),
    ("obj", "Windows"),
    ("dylib", "macOS"),
    ("exe", "a program"),
    ("wasm", "the web"),
];

fn promise(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    PROMISES.iter().find(|(own, _)| extension.eq_ignore_ascii_case(own)).map(|row| row.1)
}

pub(crate) fn implied_system(path: &Path) -> Option<&'static System> {
    SYSTEMS.into_iter().find(|system| promise(path) == Some(system.title))
}

/// Succeeds unless the name would pass a library off as one for another system.
pub(crate) fn check_extension(path: &Path, system: &System) -> Result<()> {
    let [shared, archive] = system.extensions;
    let is_other = implied_system(path).is_none_or(|implied| implied.extensions != system.extensions);
    let is_loaded = system == llvm::NONE && path.extension().is_some_and(|it| it == "so");
    match promise(path).filter(|_| is_other).or(is_loaded.then_some("a system that loads libraries")) {
        Some(promise) => Err(Error::usage(format!(
            "{} names a file for {promise}, and this is a library for {}; end the name in .{}",
            path.display(),
            system.title,
            if shared == archive { shared.into() } else { format!("{shared} or .{archive}") }
        ))),
        None => Ok(()),
    }
}

/// The name of a library that is called after this model. A dump has none.
pub fn default_name(model: &Path, options: &Options) -> Result<Option<PathBuf>> {
    let [shared, archive] = target::system(options)?.extensions;
    let extension = match options.emit {
        Emit::Shared => shared,
        Emit::Static => archive,
        Emit::Object => "o",
        _ => return Ok(None),
    };
    Ok(Some(Path::new(model.file_name().unwrap_or_default()).with_extension(extension)))
}

/// Checks the names among the options, and gives the one that goes inside the library.
pub(crate) fn soname(model: &Path, options: &Options, system: &System) -> Result<Option<String>> {
    let Some(kind) = options.emit.library() else { return Ok(None) };
    kind.check(system)?;
    options.file_name.iter().try_for_each(|path| check_extension(path, system))?;
    let name = match (&options.soname, kind) {
        (Some(name), Kind::Shared) if ![llvm::WEB, llvm::NONE].contains(&system) => name.clone(),
        (Some(_), _) => return Err(Error::usage("only a shared library has a soname")),
        (None, Kind::Shared) if system.needs_soname => {
            let path = options.file_name.clone().or(default_name(model, options)?).unwrap_or_default();
            path.file_name().unwrap_or_default().to_string_lossy().into()
        }
        (None, _) => return Ok(None),
    };
    // A DLL is linked under its name, beside its import library.
    let is_dll = system.format == llvm::Format::Coff;
    let is_plain =
        Path::new(&name).extension().is_some_and(|it| !it.eq_ignore_ascii_case("lib")) && !name.contains(['/', '\\']);
    if name.is_empty() || name.contains('\0') || is_dll && !is_plain {
        let example = format!("model.{}", system.extensions[0]);
        return Err(Error::usage(format!("{name:?} cannot name a shared library for {}; try {example}", system.title)));
    }
    Ok(Some(name))
}
