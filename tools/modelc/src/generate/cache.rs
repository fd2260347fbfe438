//! Keeps one library for each model and its flags, which is replaced when the model or the compiler changes.

use std::fmt::Debug;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use coco::{Error, Result};
use files::Output;
use modelc_compiler::stages;
use modelc_runtime::Library;
use sha2::{Digest, Sha256};

use crate::arguments::Build;
use crate::{print, run};

fn hash(what: impl Debug) -> String {
    Sha256::digest(format!("{what:?}"))[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What changes with the content of the compiler or of the model's files. Hashing those would take seconds each time.
fn stamp(model: &Path, build: &Build) -> Result<String> {
    let declarations = stages::declarations(model, false)?;
    let data = print::items(&declarations["external_data"]).iter().map(|name| model.with_file_name(print::text(name)));
    let stamp = |path: PathBuf| fs::metadata(path).ok().map(|it| (it.len(), it.ino(), it.ctime(), it.ctime_nsec()));
    Ok(hash(Vec::from_iter(data.chain(build.files()?).chain([model.into(), "/proc/self/exe".into()]).map(stamp))))
}

fn store(path: &Path, key: &str, library: &[u8]) -> Result<()> {
    let folder = path.parent().expect("it is in the cache");
    let others = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    let others = others.map_err(|error| Error::machine(format!("cannot write {}: {error}", folder.display())))?;
    let stale = others
        .flatten()
        .filter(|other| other.file_name().as_encoded_bytes().starts_with(key.as_bytes()) && other.path() != path);
    stale.for_each(|other| _ = fs::remove_file(other.path()));
    files::write(&[Output::plain(path, library)])
}

/// Loads the model's library, which is compiled on first use.
pub fn load(model: &Path, build: &Build) -> Result<Library> {
    let folder = env::var_os("MODELC_CACHE").filter(|it| !it.is_empty()).map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(dirs::cache_dir()?.join("modelc"))) else {
        return Ok(run::load(model, build)?.0);
    };
    let (options, whole) =
        (build.options()?, fs::canonicalize(model).map_err(|error| files::read_error(model, &error))?);
    let (key, before) = (
        hash((whole, Vec::from_iter(stages::specs(&options)?.iter().map(ToString::to_string)), options)),
        stamp(model, build)?,
    );
    let path = folder.join("generate").join(format!("{key}-{before}.so"));
    if let (Ok(library), false) = (run::open(&path, build), build.stats || !build.print_after.is_empty()) {
        return Ok(library);
    }
    let (library, artifact) = run::load(model, build)?;
    let artifact = artifact.expect("it is a model");
    if build.stats {
        print::aside(&artifact.statistics().to_string());
    }
    if stamp(model, build)? == before
        && let Err(error) = store(&path, &key, artifact.bytes())
    {
        print::aside(&format!(
            "warning: {error}, so the next start compiles again; name another folder with MODELC_CACHE\n"
        ));
    }
    Ok(library)
}
