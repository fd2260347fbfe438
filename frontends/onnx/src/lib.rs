//! The ONNX importer: decodes and validates a file, and translates its operators.
//!
//! Each of these uses only those below it.
//!
//! | Module | Its job |
//! |---|---|
//! | `graph` | Checks the whole model, then walks its graphs and functions |
//! | `operators` | The tables of operators, which turn attributes into calls of `ops` |
//! | `node` | A node as its translation sees it. It reaches its subgraphs through a trait that `graph` implements |
//! | `file` | Decodes the protobuf, its stored tensors and its external data |

mod file;
mod graph;
mod node;
mod operators;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use coco::{Module, Result};
use ops::limits::Budget;
use ops::{Numerics, PortFlags};
use prost::Message;

pub use crate::file::declarations::declarations;
use crate::file::decode::{self, damaged};
use crate::file::external::External;
pub use crate::file::extra_ports::rewire;
use crate::file::functions::Functions;
pub use crate::file::metadata::metadata;
pub use crate::file::outline::outline;
use crate::file::proto;
pub use crate::graph::catalogue::catalogue;
use crate::graph::precheck;
use crate::graph::scope::Model;
pub use crate::operators::standard::is_random;

/// Whether the bytes are an ONNX file, or the start of one.
pub fn recognise(bytes: &[u8]) -> bool {
    // Writers put the fields in order: `ir_version`, then one of the fields up to `opset_import`.
    matches!(bytes, [0x08, 1..0x80, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..])
        || proto::Presence::decode(bytes).is_ok_and(|model| model.graph.and(model.opset_import).is_some())
}

/// Constants are views of `bytes`, or of the external files in `folder`, which is where the model lies. The paths
/// of those files come with the module. `rounds_activations` takes up what `accuracy_level` allows.
pub fn import(
    bytes: Bytes,
    folder: Option<&Path>,
    flags: &PortFlags,
    numerics: Numerics,
    rounds_activations: bool,
) -> Result<(Module, Vec<PathBuf>)> {
    let budget = Budget::for_file(&bytes);
    let mut model = decode::model(bytes.clone(), &budget)?;
    let no_graph = || damaged("it has no graph");
    model.graph.as_ref().ok_or_else(no_graph)?;
    if model.opset_import.is_empty() {
        return Err(damaged("it imports no operator set"));
    }
    decode::check_fields(&model, &bytes)?;
    let mut main = model.graph.take().ok_or_else(no_graph)?;
    if !flags.kept.is_empty() {
        graph::keep::cut(&mut main, &flags.kept, &budget)?;
    }
    let functions = Functions::new(&model.functions);
    precheck::check(&main, &functions, &budget)?;
    // A graph that only calls functions need not import ONNX's operators itself.
    let imports = [&model.opset_import].into_iter().chain(model.functions.iter().map(|each| &each.opset_import));
    let opset = imports.filter_map(|imports| proto::standard_opset(imports)).next();
    let opset = opset.ok_or_else(|| damaged("it does not import ONNX's operators"))?;
    ops::ensure!(opset > 0, "there is no opset {opset}");
    let external = External::new(folder, &bytes, &budget);
    let shared = Model { external, functions, opset, rounds_activations, budget: &budget };
    let function = graph::translate(&main, &shared, flags, numerics)?;
    Ok((Module { functions: vec![function], ..Module::default() }, shared.external.paths()))
}
