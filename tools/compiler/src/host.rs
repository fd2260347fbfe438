//! Compiles a function for this machine and loads it, for the work that a compile or a verb does with samples.

use coco::spec::Spec;
use coco::{Error, Function, Module, Result};
use modelc_runtime::Session;
use ops::metadata::Metadata;
use samples::{Reader, Reading};

use crate::{Options, report, stages, threads};

/// Machines of one architecture run the same code if they can, so that they get the same results.
fn spec() -> Result<Spec> {
    let native = llvm::target_specs("native")?.remove(0);
    let level = if cfg!(target_arch = "aarch64") { "aarch64" } else { "x86-64-v3" };
    let runs = |spec: &Spec| spec.features().iter().all(|feature| native.features().contains(feature));
    Ok(llvm::target_specs(level)?.pop().filter(runs).unwrap_or_else(|| native.clone()))
}

pub(crate) fn load(function: &Function, metadata: &Metadata, options: &Options) -> Result<Session> {
    threads::start_pool()?;
    let module = Module { spec: spec()?, functions: vec![function.clone()] };
    let (worlds, folder) = ([stages::lower(module, options)?.0], files::temporary_folder()?);
    let (path, mut details) = (folder.path().join("host.so"), report::outline(&worlds)?);
    details["metadata"] = serde_json::json!(metadata);
    llvm::link(&worlds, &llvm::Options { details: &|_| details.to_string(), ..Default::default() }, &path, &|_, _| ())?;
    // SAFETY: it is the library that has just been written.
    let library = unsafe { remote::load(&path, "modelc", |error| Error::machine(error.to_string())) }?;
    library.session(&modelc_runtime::Options::default().seed(1)).map_err(remote::from_runtime)
}

/// A reader of samples, whose pictures are prepared by the code that `--picture` puts in a library.
pub fn reader(flags: Reading) -> Reader {
    Reader::new(flags, |function| load(function, &Metadata::default(), &Options::default()))
}
