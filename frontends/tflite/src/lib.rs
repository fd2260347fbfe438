//! The TFLite importer: decodes and validates a file, and translates its operators.

mod catalogue;
mod complex;
mod entry;
mod file;
mod flexbuffer;
mod names;
mod node;
mod operators;
mod outline;
mod schema;
mod sparse;
mod state;
mod subgraph;
mod survey;

use std::collections::BTreeMap;

use bytes::Bytes;
use coco::{Error, Module, Result};
use ops::Shapes;

pub use crate::catalogue::catalogue;
use crate::entry::Entry;
use crate::file::File;
pub use crate::outline::outline;
use crate::survey::Survey;

/// Whether the bytes start as a TFLite file does.
pub fn recognise(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// Subgraph 0 is the first function, and each further signature another. Constants are views of `bytes`.
pub fn import(bytes: Bytes, shapes: &Shapes) -> Result<Module> {
    let file = File::open(&bytes)?;
    let entries = Entry::all(&file)?;
    let survey = Survey::of(&file, entries.iter().map(|entry| entry.subgraph.number))?;
    let declarations: Vec<_> = entries.iter().map(Entry::declaration).collect::<Result<_>>()?;
    let (started, initial) = (shapes.start(&declarations)?, state::initialise(&file, &survey)?);
    let (mut module, mut owners) = (Module::default(), BTreeMap::new());
    for (entry, start) in entries.iter().zip(started) {
        let (function, keys) = entry.translate(start, &survey, &initial)?;
        if let Some(other) = keys.into_iter().find_map(|key| owners.insert(key, &entry.name)) {
            let fault = format!("signatures `{other}` and `{}` share a variable that changes", entry.name);
            return Err(Error::unsupported(format!("{fault}; export the model with it as an input and an output")));
        }
        module.functions.push(function);
    }
    Ok(module)
}
