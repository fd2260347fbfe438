//! Both importers, judged by what coco's evaluator makes of their modules.

mod agreement;
mod catalogue;
mod conformance;
mod control;
mod damage;
mod external;
mod limits;
mod open;
mod ports;
mod quantised_tflite;
mod random;
mod refusals;
mod sequential;
mod structure;

use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use coco::{ErrorKind, Module, Result};
use modelc_ops::{Numerics, PortFlags};
use models::Case;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| models::cases().unwrap());

/// Imports and verifies a model. A setting is the text of a `--shape`, or of a `--dim` after `dim `.
fn import(bytes: Bytes, folder: Option<&Path>, settings: &[impl AsRef<str>]) -> Result<Module> {
    import_as(Numerics::Standard, bytes, folder, settings)
}

fn import_as(numerics: Numerics, bytes: Bytes, folder: Option<&Path>, settings: &[impl AsRef<str>]) -> Result<Module> {
    let mut shapes = PortFlags::default();
    for setting in settings.iter().map(AsRef::as_ref) {
        match setting.strip_prefix("dim ") {
            Some(dim) => shapes.add_dim(dim)?,
            None => shapes.add_shape(setting)?,
        }
    }
    let module = if tflite::recognise(&bytes) {
        tflite::import(bytes, &shapes, numerics)
    } else {
        onnx::import(bytes, folder, &shapes, numerics, numerics == Numerics::Standard).map(|(module, _)| module)
    }?;
    module.verify().map(|()| module)
}

fn read(path: &Path) -> Bytes {
    std::fs::read(path).unwrap().into()
}

/// The file of a generated case.
fn model(name: &str) -> Bytes {
    read(&CASES.iter().find(|case| case.name == name).unwrap().model)
}

/// Replaces the first `old` by as many other bytes.
fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Bytes {
    let place = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..place], new, &bytes[place + new.len()..]].concat().into()
}

const NO_SETTINGS: &[&str] = &[];

#[track_caller]
fn assert_refused(result: Result<Module>, kind: ErrorKind, words: &str) {
    let error = result.err().unwrap_or_else(|| panic!("no error, where `{words}` is expected"));
    assert!(error.kind == kind && error.message.contains(words), "{error:?} is not {kind:?} with `{words}`");
}
