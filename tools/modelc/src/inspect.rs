//! `modelc inspect`: describes or draws a model, or describes a library.

use std::path::PathBuf;

use clap::Args;
use coco::{Error, Result};
use indicatif::{HumanBytes, HumanCount};
use modelc_compiler::stages::{self, metadata};
use serde_json::Value;

use crate::arguments::Build;
use crate::print::{items, text};
use crate::table::table;
use crate::{print, run};

#[derive(Args)]
pub struct Inspect {
    /// A TFLite or ONNX file, or a library that modelc compiled
    model: PathBuf,
    /// Prints the model's graph for Graphviz
    #[arg(long)]
    dot: bool,
    /// Draws the graph after fusion, each instruction with its source nodes
    #[arg(long, requires = "dot")]
    fused: bool,
    /// Prints the result as JSON
    #[arg(long)]
    json: bool,
    /// For the Python package: prints what the file declares as JSON, and compiles nothing
    #[arg(long, hide = true)]
    declarations: bool,
    /// Adds the tensors of a TFLite file that are no inputs or outputs
    #[arg(long, hide = true, requires = "declarations")]
    all_tensors: bool,
    #[command(flatten)]
    build: Build,
}

pub fn main(arguments: &Inspect) -> Result<()> {
    let (model, build) = (&arguments.model, &arguments.build);
    if arguments.declarations {
        return print::result(stages::declarations(model, arguments.all_tensors)?.to_string());
    }
    let description = if run::is_library(model) {
        if arguments.dot || (Build { prefix: None, ..build.clone() }) != Build::default() {
            let advice = "give the model itself to --dot and to the flags for compiling";
            return Err(Error::usage(format!("{} is compiled already; {advice}", model.display())));
        }
        inspect::describe_library(model)?
    } else if arguments.dot {
        let dot =
            if arguments.fused { inspect::dot::fused(model, &build.options()?) } else { inspect::dot::source(model) }?;
        return if arguments.json { print::json(&serde_json::json!({ "dot": dot })) } else { print::result(dot) };
    } else {
        inspect::describe_model(model, &build.options()?)?
    };
    if arguments.json { print::json(&description) } else { print::result(summary(&description)) }
}

fn summary(description: &Value) -> String {
    let mut rows = Vec::new();
    let mut add = |label: &str, line: String| rows.push(vec![label.to_owned(), line]);
    let source = &description["source"];
    let version = source.get("version").map_or(String::new(), |version| format!(" ({})", text(version)));
    add("source", format!("{}{version}", text(&source["format"])));
    for (label, value) in [("sha256", &source["sha256"]), ("compiler", &description["compiler"])] {
        value.as_str().into_iter().for_each(|value| add(label, value.into()));
    }
    let stated = samples::metadata::within(description);
    stated.properties.iter().for_each(|(key, value)| add("metadata", shortened(&format!("{key}: {value}"))));
    stated.faults.iter().for_each(|fault| add("metadata", format!("left out, since {fault}")));
    for (number, entry) in items(&description["entries"]).iter().enumerate() {
        add("entry", text(&entry["name"]));
        for (label, key, stated) in [("  input", "inputs", &stated.inputs), ("  output", "outputs", &stated.outputs)] {
            for each in items(&entry[key]) {
                add(label, port(each));
                let stated = stated.get(&text(&each["name"])).filter(|_| number == 0);
                stated.into_iter().flat_map(remarks).for_each(|remark| add("", shortened(&remark)));
            }
        }
    }
    if description["kind"] == "model" {
        let mut operators = counts(&description["operators"]);
        operators.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        add("operators", breakdown(&operators));
        add("parameters", breakdown(&counts(&description["parameters"])));
        add("quantised tensors", breakdown(&counts(&description["quantised_tensors"])));
    }
    if let Some(memory) = description.get("memory") {
        const OPEN: &str = "depends on the shapes";
        for (label, key) in [("multiply-adds", "multiply_adds"), ("kernels", "kernels")] {
            let count = description.get(key).map(|count| count.as_u64().map(|count| HumanCount(count).to_string()));
            count.into_iter().for_each(|count| add(label, count.unwrap_or(OPEN.into())));
        }
        let sizes = [("weights", "weight_bytes"), ("state", "state_bytes"), ("arena", "arena_bytes")];
        for (label, key) in sizes.into_iter().chain([("scratch per thread", "scratch_bytes_per_thread")]) {
            add(label, memory[key].as_u64().map_or(OPEN.into(), |bytes| HumanBytes(bytes).to_string()));
        }
        add("numerics", text(&description["numerics"]));
    }
    items(&description["targets"]).iter().for_each(|target| add("target", print::target(target)));
    for key in ["unsupported", "invalid"] {
        description[key].as_str().into_iter().for_each(|reason| add(key, reason.into()));
    }
    table(&rows, &[0, 1])
}

fn port(port: &Value) -> String {
    let shape = port["shape"].as_array().map_or(String::new(), |shape| print::shape(shape.iter().map(text)));
    let steps = |scale: f64| format!(", scale {}, zero point {}", scale as f32, port["zero_point"]);
    format!(
        "{}: {}{shape}{}",
        text(&port["name"]),
        text(&port["type"]),
        port["scale"].as_f64().map_or(String::new(), steps)
    )
}

/// What the metadata says of a port.
fn remarks(port: &metadata::Port) -> Vec<String> {
    let numbers = |name, list: &[f64]| {
        (!list.is_empty()).then(|| format!("{name} {}", print::shape(list.iter().map(|&number| number as f32))))
    };
    let labels =
        |name, list: &[String]| (!list.is_empty()).then(|| format!("{} {name}: {}", list.len(), list.join(", ")));
    let picture = [numbers("mean", &port.mean), numbers("deviation", &port.std), port.bgr.then(|| "BGR".into())];
    let picture = picture.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let lists = [labels("labels", &port.labels), labels("labels of its values", &port.value_labels)];
    let remarks = [port.description.clone(), picture].into_iter().chain(lists.into_iter().flatten());
    remarks.filter(|remark| !remark.is_empty()).collect()
}

/// A property may be a whole vocabulary, which `--json` gives.
fn shortened(line: &str) -> String {
    line.char_indices().nth(100).map_or_else(|| line.into(), |(end, _)| format!("{}…", &line[..end]))
}

fn counts(counts: &Value) -> Vec<(&String, u64)> {
    counts.as_object().into_iter().flatten().map(|(name, count)| (name, count.as_u64().unwrap_or(0))).collect()
}

/// The total, then its parts.
fn breakdown(parts: &[(&String, u64)]) -> String {
    let total = HumanCount(parts.iter().fold(0, |total: u64, part| total.saturating_add(part.1)));
    let parts: Vec<_> = parts.iter().map(|&(name, count)| format!("{name} ({})", HumanCount(count))).collect();
    if parts.is_empty() { "none".into() } else { format!("{total}: {}", parts.join(", ")) }
}
