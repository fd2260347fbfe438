//! `modelc ops`: lists the operators that each importer translates, and those that it leaves out.

use clap::Args;
use coco::Result;
use modelc_compiler::stages::{self, Catalogue};
use serde_json::{Value, json};

use crate::print;

/// The width of the narrowest common terminal.
const COLUMNS: usize = 80;

#[derive(Args)]
pub struct Ops {
    /// Prints the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Ops) -> Result<()> {
    let catalogues = stages::catalogues();
    if arguments.json {
        return print::json(&catalogues.iter().map(|each| (each.format, fields(each))).collect());
    }
    print::result(catalogues.iter().map(text).collect::<Vec<_>>().join("\n"))
}

fn fields(catalogue: &Catalogue) -> Value {
    let left_out = catalogue.left_out.iter();
    let left_out =
        left_out.flat_map(|(why, names)| names.iter().map(move |name| json!({ "name": name, "reason": why })));
    json!({ "supported": catalogue.supported, "left_out": left_out.collect::<Value>() })
}

fn text(Catalogue { format, supported, left_out }: &Catalogue) -> String {
    let reasons = left_out.iter().map(|(why, names)| format!("{format}, left out: what {why}\n{}", wrapped(names)));
    format!("{format}, {} operators\n{}{}", supported.len(), wrapped(supported), reasons.collect::<String>())
}

fn wrapped(names: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut().filter(|line| line.len() + name.len() < COLUMNS) {
            Some(line) => *line += &format!(" {name}"),
            None => lines.push(format!("  {name}")),
        }
    }
    lines.join("\n") + "\n"
}
