//! Both importers, judged by what coco's evaluator makes of their modules.

mod agreement;

use std::path::Path;

use bytes::Bytes;
use coco::{Module, Result};
use modelc_ops::Shapes;

/// Imports and verifies a model. A setting is the text of a `--shape`, or of a `--dim` after `dim `.
fn import(bytes: Bytes, folder: Option<&Path>, settings: &[impl AsRef<str>]) -> Result<Module> {
    let mut shapes = Shapes::default();
    for setting in settings.iter().map(AsRef::as_ref) {
        match setting.strip_prefix("dim ") {
            Some(dim) => shapes.add_dim(dim)?,
            None => shapes.add_shape(setting)?,
        }
    }
    let module =
        if tflite::recognise(&bytes) { tflite::import(bytes, &shapes) } else { onnx::import(bytes, folder, &shapes) }?;
    module.verify().map(|()| module)
}

fn read(path: &Path) -> Bytes {
    std::fs::read(path).unwrap().into()
}
