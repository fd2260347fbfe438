//! Writes to the standard streams, whose readers may have gone, and formats what several verbs show.

use std::fmt::Display;
use std::io::{self, Write};

use coco::{Error, Result};
use indicatif::HumanBytes;
use serde_json::Value;

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn result(text: impl AsRef<[u8]>) -> Result<()> {
    piece(text).map(drop)
}

/// As [`result`], and gives whether there is still a reader.
pub fn piece(text: impl AsRef<[u8]>) -> Result<bool> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::machine(format!("cannot write to standard output: {error}")))
        }
        written => Ok(written.is_ok()),
    }
}

pub fn json(value: &Value) -> Result<()> {
    result(format!("{value:#}\n"))
}

/// Writes to standard error, where a failure has nowhere to be reported.
pub fn aside(text: &str) {
    io::stderr().write_all(plain(text, "\n").as_bytes()).ok();
}

/// A name from a model or a file, safe for one line of a terminal.
pub fn name(text: &str) -> String {
    plain(text, "")
}

/// Escapes every control character but those in `kept`.
pub fn plain(text: &str, kept: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !kept.contains(c) { plain.extend(c.escape_default()) } else { plain.push(c) }
    }
    plain
}

pub fn shape(extents: impl IntoIterator<Item = impl Display>) -> String {
    name(&samples::list(extents))
}

/// A string of a report as it is, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// One of a report's `targets`, with its cost if it is in a library.
pub fn target(target: &Value) -> String {
    let text = |key: &str| name(target[key].as_str().unwrap_or_default());
    let features = items(&target["features"]).iter().filter_map(Value::as_str);
    let dot: String = features
        .filter(|it| it.ends_with("vnni") || ["dotprod", "i8mm", "avx512bf16", "amx-tile", "relaxed-simd"].contains(it))
        .map(|it| format!(", {it}"))
        .collect();
    let bytes = |key: &str| target["cost"][key].as_u64().map(HumanBytes);
    let cost = bytes("code_bytes").zip(bytes("weight_bytes"));
    let cost =
        cost.map(|(code, weights)| format!(": adds {code} of code and {weights} of weights")).unwrap_or_default();
    format!("{} ({}, {}-bit vectors{}){cost}", text("processor"), text("triple"), target["vector_bits"], name(&dot))
}
