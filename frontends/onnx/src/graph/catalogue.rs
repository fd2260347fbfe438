//! Lists the operators that are translated, and says why the others are not.

use ops::Catalogue;

use crate::file::proto;
use crate::operators::{self, structure};

/// A reason, and the operators that it keeps out.
const LEFT_OUT: &[(&str, &[&str])] = &[
    ("works on strings", &["RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"]),
    ("decodes picture files", &["ImageDecoder"]),
    ("is for training", &["ai.onnx.preview.training.*"]),
    ("is a preview", &["ai.onnx.preview.FlexAttention"]),
    ("is for models other than neural networks", &["ai.onnx.ml.*"]),
];

fn left_out() -> impl Iterator<Item = (&'static str, &'static str)> {
    LEFT_OUT.iter().flat_map(|(reason, names)| names.iter().map(|name| (*reason, *name)))
}

pub fn catalogue() -> Catalogue {
    Catalogue::new("onnx", operators::names().chain(structure::names().map(String::from)), left_out())
}

/// How to list a node that cannot be translated.
pub fn describe_missing(node: &proto::Node) -> String {
    let name = node.operator();
    let meant = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
    left_out().find(|(_, pattern)| meant(pattern)).map_or(name.clone(), |(reason, _)| format!("{name}, which {reason}"))
}
