//! The TFLite importer: decodes and validates a file, and translates its operators.

mod catalogue;
mod complex;
mod entry;
mod file;
mod flexbuffer;
mod metadata;
mod names;
mod node;
mod numbering;
mod operators;
mod outline;
mod packed;
mod quantisation;
mod schema;
mod sparse;
mod state;
mod subgraph;
mod survey;
mod unknown;

use std::collections::BTreeMap;

use bytes::Bytes;
use coco::{Error, ErrorKind, Module, Result};
use ops::{Numerics, Shapes};

pub use crate::catalogue::catalogue;
use crate::entry::Entry;
use crate::file::File;
pub use crate::metadata::metadata;
pub use crate::numbering::{Numbering, numbering};
pub use crate::outline::outline;
use crate::survey::Survey;

/// Whether the bytes start as a TFLite file does.
pub fn recognise(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// Subgraph 0 is the first function, and each further signature another. Constants are views of `bytes`.
pub fn import(bytes: Bytes, shapes: &Shapes, numerics: Numerics) -> Result<Module> {
    translate(&bytes, shapes, numerics).map_err(|error| {
        let stored = Shapes::default();
        if error.kind == ErrorKind::Invalid && *shapes != stored && translate(&bytes, &stored, numerics).is_ok() {
            return Error::usage(format!("--shape does not suit the model: {}", error.message));
        }
        error
    })
}

fn translate(bytes: &Bytes, shapes: &Shapes, numerics: Numerics) -> Result<Module> {
    let file = File::open(bytes)?;
    let entries = Entry::all(&file)?;
    let survey = Survey::of(&file, entries.iter().map(|entry| entry.subgraph.number))?;
    let declarations: Vec<_> = entries.iter().map(Entry::declaration).collect::<Result<_>>()?;
    let (started, initial) =
        (shapes.start(&declarations, numerics, &file.budget)?, state::initialise(&file, &survey, numerics)?);
    let (mut module, mut owners) = (Module::default(), BTreeMap::new());
    for (entry, start) in entries.iter().zip(started) {
        let (mut function, keys) = entry.translate(start, &survey, &initial)?;
        for (key, object) in keys {
            let (bag, next) = (function[object].bag, owners.len());
            let kind = (function[bag].ty, function[bag].shape.clone());
            let (number, other, known) = owners.entry(key).or_insert((next, &entry.name, kind.clone()));
            if *known != kind {
                let fault = format!("signatures `{other}` and `{}` give a variable two shapes or types", entry.name);
                return Err(Error::unsupported(format!("{fault}; export the model with it as an input and an output")));
            }
            function[bag].key = Some(*number);
        }
        module.functions.push(function);
    }
    Ok(module)
}
