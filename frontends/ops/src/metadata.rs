//! What a model's file says of its use. None of it changes what the model computes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// As JSON, it is the `metadata` of a library's details.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub properties: BTreeMap<String, String>,
    /// The ports of the main entry that it speaks of, by name.
    pub inputs: BTreeMap<String, Port>,
    pub outputs: BTreeMap<String, Port>,
    /// Why parts of it are left out. Interpreters run such a model, so these are no errors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The port stands for `(x - mean) / std`, where a picture's `x` runs from 0 to 255. Each has one number, or one
    /// for each channel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mean: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub std: Vec<f64>,
    /// Whether a picture's channels are blue, green, red.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bgr: bool,
    /// Present where the port takes frames, which the library prepares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<Frame>,
    /// The samples a second of a sound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<u32>,
    /// The names of the classes that lie along an axis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The names of the classes that its elements are the numbers of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub value_labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// As `--picture` names it.
    pub format: String,
    /// Whether the model sees a fourth channel.
    pub alpha: bool,
}

/// The number of classes, if a tensor of this shape is a list of scores for each item of a batch.
pub fn classes(shape: &[usize]) -> Option<usize> {
    let item = if shape.len() > 1 { &shape[1..] } else { shape };
    item.iter().copied().max().filter(|&most| most > 0 && most == item.iter().product::<usize>())
}

/// One label for each class, if there are about as many. Models and files differ on whether a background comes first.
pub fn fitted(labels: &[String], classes: usize) -> Option<Vec<&str>> {
    let all = ["background"].into_iter().chain(labels.iter().map(String::as_str));
    (!labels.is_empty() && labels.len().abs_diff(classes) <= 1).then(|| all.skip(labels.len() + 1 - classes).collect())
}

/// The labels of a file that has one on each line.
pub fn labels(text: &str) -> Vec<String> {
    text.trim_start_matches('\u{feff}').trim_end().lines().map(|line| line.trim().to_owned()).collect()
}
