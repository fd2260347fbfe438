//! Finds what a model's file said of its ports, in its library's details.

use modelc_runtime::Library;
use ops::metadata::Metadata;
use serde_json::Value;

pub fn details(library: &Library) -> Value {
    serde_json::from_str(library.details()).unwrap_or_default()
}

/// The `metadata` field of a library's details, or of `inspect`'s description of a model.
pub fn within(details: &Value) -> Metadata {
    serde_json::from_value(details["metadata"].clone()).unwrap_or_default()
}

/// Only the main entry has any.
pub fn of_entry(library: &Library, entry: usize) -> Metadata {
    if entry == 0 { within(&details(library)) } else { Metadata::default() }
}
