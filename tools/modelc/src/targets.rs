//! `modelc targets`: lists the targets, or prints one's data-layout specs.

use coco::Result;
use modelc_compiler::Target;
use serde_json::{Value, json};

use crate::arguments::Targets;
use crate::print;

pub fn main(arguments: &Targets) -> Result<()> {
    let Some(target) = &arguments.target else { return list(arguments.json) };
    let specs = modelc_compiler::target_specs(target)?;
    if arguments.json { print::json(&json!({ "specs": specs })) } else { print::result(specs.join("\n") + "\n") }
}

fn list(as_json: bool) -> Result<()> {
    let targets = modelc_compiler::targets();
    if as_json {
        let targets = targets.iter().map(|target| json!({ "name": target.name, "description": target.description }));
        return print::json(&json!({ "targets": targets.collect::<Value>() }));
    }
    let line = |target: &Target| match &target.description {
        Some(description) => format!("{:<12} {description}\n", target.name),
        None => format!("{}\n", target.name),
    };
    print::result(targets.iter().map(line).collect::<String>())
}
