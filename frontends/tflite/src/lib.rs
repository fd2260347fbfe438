//! The TFLite importer: decodes and validates a file, and translates its operators.
//!
//! Each of these uses only those below it.
//!
//! | Module | Its job |
//! |---|---|
//! | `graph` | Checks the whole model, then walks its subgraphs |
//! | `operators` | The tables of operators, which turn options into calls of `ops` |
//! | `node` | An operator as its translation sees it |
//! | `state` | The variables that last between runs |
//! | `file` | Verifies the flatbuffer, and reads its subgraphs and tensors |

mod file;
mod graph;
mod node;
mod operators;
mod state;

use std::collections::BTreeMap;

use bytes::Bytes;
use coco::{Error, ErrorKind, Module, Result};
use ops::{Numerics, PortFlags};

use crate::file::File;
pub use crate::file::declarations::{declarations, declared_entries};
use crate::file::entry::Entry;
pub use crate::file::metadata::metadata;
pub use crate::file::outline::outline;
pub use crate::file::recognise;
pub use crate::graph::catalogue::catalogue;
use crate::graph::{call_once, keep, precheck};

/// Subgraph 0 is the first function, and each further signature another. Constants are views of `bytes`.
pub fn import(bytes: Bytes, flags: &PortFlags, numerics: Numerics) -> Result<Module> {
    translate(&bytes, flags, numerics).map_err(|error| {
        let mut stored = PortFlags::default();
        stored.kept.clone_from(&flags.kept);
        if error.kind == ErrorKind::Invalid && *flags != stored && translate(&bytes, &stored, numerics).is_ok() {
            let flag = if flags.fixes_inputs() { "--fix or --shape" } else { "--shape" };
            return Error::usage(format!("{flag} does not suit the model: {}", error.message));
        }
        error
    })
}

fn translate(bytes: &Bytes, flags: &PortFlags, numerics: Numerics) -> Result<Module> {
    let file = File::open(bytes)?;
    let mut entries = Entry::all(&file)?;
    if !flags.kept.is_empty() {
        entries = keep::cut(entries, &flags.kept)?;
    }
    let resources = precheck::check(&file, &entries)?;
    let declarations: Vec<_> = entries.iter().map(Entry::declaration).collect::<Result<_>>()?;
    let (started, initial) =
        (flags.start(&declarations, numerics, &file.budget)?, call_once::initialise(&file, &resources, numerics)?);
    let (mut module, mut owners) = (Module::default(), BTreeMap::new());
    for (entry, start) in entries.iter().zip(started) {
        let (mut function, keys) = entry.translate(start, &resources, &initial)?;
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
