//! `modelc [compile] MODEL`: compiles, writes the result and sums it up.

use std::path::{Path, PathBuf};

use coco::{Error, Result};
use indicatif::{HumanBytes, ProgressDrawTarget};
use modelc_compiler::{Artifact, Emit, Options, stages};
use serde_json::{Value, json};

use crate::arguments::{Build, Compile, Kind};
use crate::print::items;
use crate::{print, progress};

/// How many times as fast `--numerics relaxed` must be estimated, for the summary to say so.
const WORTH_A_HINT: f64 = 1.4;

pub fn main(arguments: &Compile) -> Result<()> {
    if let (Some(model), [second, ..]) = (&arguments.model, &arguments.surplus[..]) {
        return Err(Error::usage(format!(
            "both `{}` and `{}` stand where one model should; an output follows -o, and a verb, such as run, comes first",
            model.display(),
            second.display()
        )));
    }
    let mut options = arguments.build.options()?.emit(emit(arguments));
    options = arguments.os.iter().fold(options, Options::os);
    options = arguments.labels.iter().fold(options, Options::labels);
    options = arguments.soname.iter().fold(options, Options::soname);
    options = arguments.output.iter().fold(options, Options::file_name);
    let Some(model) = arguments.model.as_ref().filter(|_| !arguments.print_pipeline && !arguments.list_passes) else {
        return describe_passes(arguments, &options);
    };
    if arguments.build.picture.len() + arguments.build.calibrate.len() == 0 {
        // The compiler refuses these, which would change nothing.
        options = stages::reading(options, arguments.build.reading());
    }
    let output = output(arguments, model, &options)?;
    let stream = if arguments.progress_on_stdout { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::stderr() };
    let artifact = progress::compile(model, &options, stream)?;
    let statistics = if arguments.build.stats { format!("\n{}", artifact.statistics()) } else { String::new() };
    let Some(output) = output else {
        print::aside(&statistics);
        return print::result(artifact.bytes());
    };
    let header = artifact.write(&output)?;
    if arguments.progress_on_stdout {
        return Ok(());
    }
    let mut report = report(&artifact, arguments.build.stats)?;
    report["output"] = output.to_string_lossy().into();
    report["header"] = header.as_ref().map(|path| path.to_string_lossy()).into();
    report["beside"] = artifact.files_beside(&output).iter().map(|path| path.to_string_lossy()).collect();
    report["file_bytes"] = artifact.bytes().len().into();
    if arguments.json { print::json(&report) } else { print::result(summary(&report) + &statistics) }
}

/// Prints another verb's result, with the statistics of the compile if they are wanted and there was one.
pub fn print_with_statistics(result: Shown, artifact: Option<&Artifact>, build: &Build) -> Result<()> {
    match (result, artifact.filter(|_| build.stats)) {
        (Shown::Json(mut json), Some(artifact)) => {
            json["statistics"] = report(artifact, true)?["statistics"].take();
            print::json(&json)
        }
        (Shown::Json(json), None) => print::json(&json),
        (Shown::Text(text), Some(artifact)) => print::result(format!("{text}\n{}", artifact.statistics())),
        (Shown::Text(text), None) => print::result(text),
    }
}

pub enum Shown {
    Text(String),
    Json(Value),
}

/// The artifact's report, with its statistics only if they are wanted.
fn report(artifact: &Artifact, statistics: bool) -> Result<Value> {
    let mut report: serde_json::Map<_, _> =
        serde_json::from_str(artifact.report()).map_err(|error| Error::bug(error.to_string()))?;
    report.retain(|key, _| statistics || key != "statistics");
    Ok(report.into())
}

fn describe_passes(arguments: &Compile, options: &Options) -> Result<()> {
    let (key, text) = match arguments.list_passes {
        true => ("passes", modelc_compiler::passes()),
        false => ("pipeline", modelc_compiler::pipeline(options)?),
    };
    if arguments.json { print::json(&json!({ key: text })) } else { print::result(format!("{}\n", text.trim_end())) }
}

fn emit(arguments: &Compile) -> Emit {
    let implied =
        match arguments.output.as_ref().and_then(|path| path.extension()?.to_str()).map(str::to_lowercase).as_deref() {
            Some("a" | "lib") => Kind::Static,
            Some("o" | "obj") => Kind::Object,
            _ => Kind::Shared,
        };
    match arguments.emit.unwrap_or(implied) {
        Kind::Shared => Emit::Shared,
        Kind::Static => Emit::Static,
        Kind::Object => Emit::Object,
        Kind::Coco => Emit::Coco,
        Kind::Mim => Emit::Mim,
        Kind::Llvm => Emit::Llvm,
        Kind::Asm => Emit::Asm,
        Kind::Ptx => Emit::Ptx,
    }
}

/// The file to write, or `None` for standard output.
fn output(arguments: &Compile, model: &Path, options: &Options) -> Result<Option<PathBuf>> {
    let default = stages::default_name(model, options)?;
    let is_dump = default.is_none();
    // Replacing the file that the shell sends standard output to would lose what `>>` is to keep.
    let is_standard_output =
        |path: &Path| path == "-" || is_dump && !arguments.json && files::same(path, Path::new("/dev/stdout"));
    match &arguments.output {
        Some(path) if !is_standard_output(path) => {
            files::check_output(path, arguments.build.files()?.iter().map(PathBuf::as_path).chain([model]))
                .map(|()| Some(path.clone()))
        }
        _ if is_dump && arguments.json => Err(Error::usage("--json takes standard output, so a dump needs -o FILE")),
        _ if is_dump => Ok(None),
        Some(_) => Err(Error::usage("a library cannot go to standard output; give -o a file's name")),
        None => Ok(default),
    }
}

fn summary(report: &Value) -> String {
    let text = |value: &Value| print::name(&print::text(value));
    let bytes = |value: &Value| value.as_u64().map_or("depends on the shapes".into(), |n| HumanBytes(n).to_string());
    let mut lines = Vec::new();
    for entry in items(&report["entries"]) {
        if items(&report["entries"]).len() > 1 {
            lines.push(("entry", text(&entry["name"])));
        }
        for (key, label) in [("inputs", "input"), ("outputs", "output")] {
            for port in items(&entry[key]) {
                let shape = print::shape(items(&port["shape"]).iter().map(text));
                lines.push((label, format!("{}: {}{shape}", text(&port["name"]), text(&port["type"]))));
            }
        }
        for (key, label, verb) in [("in_place", "updates", "may have the buffer of"), ("carried", "carries", "becomes")]
        {
            if let [first, others @ ..] = items(&entry[key]) {
                let more =
                    if others.is_empty() { String::new() } else { format!(", and so for {} more", others.len()) };
                lines.push((label, format!("{} {verb} {}{more}", text(&first["output"]), text(&first["input"]))));
            }
        }
    }
    lines.extend(items(&report["targets"]).iter().map(|target| ("target", print::target(target))));
    match report.get("flash") {
        Some(flash) => lines.extend(firmware(flash, &report["memory"])),
        None => lines.extend(report.get("memory").map(|memory| ("arena", bytes(&memory["arena_bytes"])))),
    }
    lines.extend(report.get("precision").into_iter().flat_map(|precision| narrowing(precision, &report["file_bytes"])));
    let hint = |gain| {
        format!("--numerics relaxed could be about {gain:.1} times as fast on the first target, with products in bf16")
    };
    lines.extend(report["relaxed_gain"].as_f64().filter(|gain| *gain >= WORTH_A_HINT).map(|gain| ("hint", hint(gain))));
    let beside = items(&report["beside"]);
    let joined = |(n, path): (usize, &Value)| {
        format!(
            "{} {}",
            if n + 1 == beside.len() { " and" } else { "," },
            print::name(path.as_str().unwrap_or_default())
        )
    };
    let beside: String = beside.iter().enumerate().map(joined).collect();
    lines.push(("wrote", format!("{} ({}){beside}", text(&report["output"]), bytes(&report["file_bytes"]))));
    lines.iter().map(|(label, line)| format!("{label:<7} {line}\n")).collect()
}

/// What a microcontroller must have. Chips are chosen by these figures, so they are not rounded.
fn firmware(flash: &Value, memory: &Value) -> [(&'static str, String); 3] {
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let [code, tables, weights] = ["code_bytes", "table_bytes", "weight_bytes"].map(|key| number(&flash[key]));
    let [session, ports, stack] = ["session_bytes", "port_bytes", "stack_bytes"].map(|key| number(&memory[key]));
    [
        (
            "flash",
            format!("{} bytes: {code} of code, {tables} of tables and {weights} of weights", code + tables + weights),
        ),
        ("RAM", format!("{} bytes: {session} for the session and {ports} for the ports", session + ports)),
        ("stack", format!("{stack} bytes at most")),
    ]
}

/// What the flags have narrowed, and what that cost.
fn narrowing(precision: &Value, file_bytes: &Value) -> Vec<(&'static str, String)> {
    /// The layers that are named, of those that are left wider.
    const NAMED: usize = 3;
    let number = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
    let (left, layers) = (items(&precision["left_wider"]), number(&precision["layers"]));
    let (what, to) = precision.get("weights").map_or(("sums", &precision["quantise"]), |to| ("weights", to));
    let (all, share) = (layers + left.len() as f64, number(file_bytes) / number(&precision["model_bytes"]));
    let size = format!("the library is {share:.2} of the model's size");
    let mut lines = vec![match all {
        0.0 => ("narrow", format!("no layer has float weights that would shrink; {size}")),
        _ => ("narrow", format!("{} {what} in {layers} of {all} layers; {size}", print::text(to))),
    }];
    let named: Vec<_> = left.iter().take(NAMED).map(|name| print::name(&print::text(name))).collect();
    let more = left.len().checked_sub(NAMED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
    lines.extend((!left.is_empty()).then(|| ("wider", named.join(", ") + &more)));
    let samples = match [&precision["calibration_samples"], &precision["held_out_samples"]].map(number) {
        [0.0, all] => format!("{all} samples"),
        [_, 0.0] => "the one sample, which also calibrated it".into(),
        [_, held_out] => format!("{held_out} samples kept out of calibration"),
    };
    for output in items(&precision["outputs"]) {
        let (name, [most, mean]) =
            (print::text(&output["name"]), [&output["error"], &output["mean_error"]].map(number));
        let top_1 =
            output["top_1"].as_f64().map_or(String::new(), |share| format!("; top-1 agrees in {:.0}%", share * 100.0));
        lines.push((
            "error",
            format!("{}: {mean:.4} on average and {most:.4} at most, on {samples}{top_1}", print::name(&name)),
        ));
    }
    lines
}
