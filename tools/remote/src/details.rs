//! Finds what a library says of itself, without loading it.

use std::path::Path;

use coco::{Error, Type};
use modelc_runtime::{DataType, Dim, Entry, Port};
use serde_json::Value;

/// How the details of every library begin.
const START: &[u8] = b"{\"compiler\":\"modelc ";

/// The JSON that `modelc_describe` gives.
pub fn details(library: &[u8]) -> Option<Value> {
    let starts = (0..library.len()).filter(|&at| library[at..].starts_with(START));
    starts.into_iter().find_map(|at| serde_json::Deserializer::from_slice(&library[at..]).into_iter().next()?.ok())
}

pub fn damaged(path: &Path) -> Error {
    Error::invalid(format!("{} is damaged, or is no library of modelc's", path.display()))
}

pub fn entries(details: &Value) -> Option<Vec<Entry>> {
    let entry = |entry: &Value| {
        let ports = |side: &str| entry[side].as_array()?.iter().map(port).collect::<Option<_>>();
        Some(Entry::new(entry["name"].as_str()?.into(), [ports("inputs")?, ports("outputs")?]))
    };
    details["entries"].as_array()?.iter().map(entry).collect()
}

fn port(port: &Value) -> Option<Port> {
    let dim = |extent: &Value| match extent.as_u64() {
        Some(extent) => Dim::Fixed(extent as usize),
        None => Dim::Open(extent.as_str().filter(|name| *name != "?").map(Into::into)),
    };
    let dtype = DataType::from_code(Type::from_name(port["type"].as_str()?)?.code())?;
    let (scale, zero_point) = (port["scale"].as_f64().unwrap_or(0.0), port["zero_point"].as_i64().unwrap_or(0));
    let dims = port["shape"].as_array()?.iter().map(dim).collect();
    Some(Port::new(port["name"].as_str()?.into(), dtype, dims, scale as f32, zero_point as i32))
}
