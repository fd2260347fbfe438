//! Compiles a model into the crate that a build script belongs to.

mod wrapper;

use std::path::{Path, PathBuf};

use coco::{Error, Result};
use files::Output;

use crate::error::guard;
use crate::{Emit, Options, compile};

/// From a `build.rs`: compiles `model` into the crate, and writes a typed wrapper of it as `NAME.rs` in `OUT_DIR`.
///
/// The program then needs no file at run time. Unless `options` name a target, it runs on any processor of the
/// architecture and system that Cargo builds for. Cargo compiles the model again when it or its external data changes.
///
/// ```no_run
/// // build.rs
/// modelc_compiler::embed("selfie", "selfie.tflite", &modelc_compiler::Options::default())?;
/// # Ok::<(), modelc_compiler::Error>(())
/// ```
///
/// The crate depends on `modelc-runtime`, whose `include_model!(mod selfie)` gives the wrapper and describes it.
pub fn embed(name: &str, model: impl AsRef<Path>, options: &Options) -> crate::Result<()> {
    let (folder, options) = guard(|| Ok((PathBuf::from(variable("OUT_DIR")?), settings(name, options)?)))?;
    let (artifact, prefix) = (compile(model, &options)?, options.prefix.unwrap_or_default());
    // The folder joins the linker's search path, where a plain name could hide one of the system's libraries.
    let library = format!("modelc_model_{name}");
    let is_msvc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|environment| environment == "msvc");
    artifact.write(folder.join(if is_msvc { format!("{library}.lib") } else { format!("lib{library}.a") }))?;
    let text = wrapper::text(&artifact.entries, &prefix, &library);
    guard(|| files::write(&[Output::plain(&folder.join(format!("{name}.rs")), text.as_bytes())]))?;
    // A line break in a name from the model would start an instruction of its own.
    let one_line = |path: &Path| path.display().to_string().replace(['\n', '\r'], " ");
    println!("cargo::rustc-link-search=native={}", one_line(&folder));
    artifact.sources.iter().for_each(|source| println!("cargo::rerun-if-changed={}", one_line(source)));
    Ok(())
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|error| Error::usage(format!("`embed` is for a build script; {name}: {error}")))
}

fn settings(name: &str, options: &Options) -> Result<Options> {
    if wrapper::identifier(name).as_deref() != Some(name) {
        return Err(Error::usage(format!("{name:?} cannot name a module; use small letters, digits and underscores")));
    }
    let triple = variable("TARGET")?;
    // The wrapper needs Rust's standard library, which firmware lacks.
    let Some((family, Some(system))) = llvm::canonical(&triple).ok().filter(|(_, system)| *system != Some(llvm::NONE))
    else {
        return Err(Error::unsupported(format!("modelc writes no code for {triple}")));
    };
    let mut options = options.clone().emit(Emit::Static).os(system.name);
    if options.targets.is_empty() && !crate::target::has_complete_spec(&options)? {
        options = options.target(family);
    }
    // Two crates of one program, or two versions of one crate, may use the same name.
    let unique = format!("modelc_{}_{}_{name}", variable("CARGO_PKG_NAME")?, variable("CARGO_PKG_VERSION")?);
    options.prefix = options.prefix.or(wrapper::identifier(&unique));
    Ok(options)
}
