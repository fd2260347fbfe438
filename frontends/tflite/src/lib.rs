//! The TFLite importer: decodes and validates a file, and translates its operators.

mod file;
mod names;
mod node;
mod operators;
mod schema;
mod subgraph;

use bytes::Bytes;
use coco::{Module, Result};
use ops::{Missing, Shapes};

use crate::file::File;
use crate::subgraph::Subgraph;

/// Whether the bytes start as a TFLite file does.
pub fn recognise(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// Subgraph 0 is the first function, and each further signature another. Constants are views of `bytes`.
pub fn import(bytes: Bytes, shapes: &Shapes) -> Result<Module> {
    let file = File::open(&bytes)?;
    let subgraphs = Subgraph::entries(&file)?;
    let mut missing = Missing::default();
    for subgraph in &subgraphs {
        subgraph.survey(&mut missing)?;
    }
    missing.check()?;
    let entries: Vec<_> = subgraphs.iter().map(Subgraph::entry).collect::<Result<_>>()?;
    let started = subgraphs.iter().zip(shapes.start(&entries)?);
    let functions = started.map(|(subgraph, (graph, inputs))| subgraph.translate(graph, inputs));
    Ok(Module { functions: functions.collect::<Result<_>>()?, ..Module::default() })
}
