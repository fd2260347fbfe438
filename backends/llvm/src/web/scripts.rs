//! The loader, its worker and its types. They are the files in `web`, with the model's own names filled in.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use coco::Type;
use mim::program::{Entry, Port, Size};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;

const MARK: &str = "// Written by modelc. Compiling the model again replaces this file.\n";

/// What a file's name escapes in a URL, and so in a script.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct Script {
    /// For messages.
    pub what: &'static str,
    pub path: PathBuf,
    pub text: String,
}

/// Whether modelc wrote this script, and so may replace it.
pub fn is_our_script(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').starts_with(MARK.trim_end())
}

/// Those that lie beside the module. The loader comes first.
pub fn scripts(module: &Path, has_relaxed: bool, entries: &[Entry]) -> [Script; 3] {
    let worker = module.with_extension("worker.js");
    let url =
        |path: &Path| format!("\"./{}\"", percent_encode(path.file_name().unwrap_or_default().as_bytes(), ESCAPED));
    let relaxed = has_relaxed.then(|| format!("new URL({}, import.meta.url)", url(&super::relaxed_module(module))));
    // Bundlers find the files by these very forms. Each is replaced in one pass, so that no name is taken for another.
    let line = |line: &str| match line {
        _ if line.contains("model.relaxed.wasm") => line
            .replace(r#"new URL("./model.relaxed.wasm", import.meta.url)"#, relaxed.as_deref().unwrap_or("undefined")),
        _ if line.contains("model.worker.js") => line.replace(r#""./model.worker.js""#, &url(&worker)),
        _ => line.replace(r#""./model.wasm""#, &url(module)),
    };
    let loader: String = include_str!("../../web/model.js").split_inclusive('\n').map(line).collect();
    let (common, _) = include_str!("../../web/model.d.ts").split_once("export interface Entries").expect("it is there");
    [
        ("loader", module.with_extension("js"), loader),
        ("types", module.with_extension("d.ts"), format!("{common}{}", types(entries))),
        ("worker", worker, include_str!("../../web/model.worker.js").into()),
    ]
    .map(|(what, path, text)| Script { what, path, text: format!("{MARK}{text}") })
}

/// A string literal. TypeScript takes two more characters for line ends than JSON does.
fn quoted(name: &str) -> String {
    Value::from(name).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

fn types(entries: &[Entry]) -> String {
    let port = |port: &Port, is_input: bool| {
        let ty = match port.ty {
            Type::Bool => "bool".into(),
            Type::Bf16 => "bfloat16".into(),
            ty => format!(
                "{}{}",
                if ty.is_float() {
                    "float"
                } else if ty.is_signed() {
                    "int"
                } else {
                    "uint"
                },
                ty.bits()
            ),
        };
        let is_fixed = port.shape.iter().all(|extent| matches!(extent, Size::Fixed(_)));
        let bare = if is_input && is_fixed { format!(" | Arrays[\"{ty}\"]") } else { String::new() };
        format!("      {}: {}<\"{ty}\">{bare};\n", quoted(&port.name), if is_input { "Input" } else { "Tensor" })
    };
    let entry = |entry: &Entry| {
        let inputs: String = entry.inputs.iter().map(|each| port(each, true)).collect();
        let outputs: String = entry.outputs.iter().map(|each| port(each, false)).collect();
        format!(
            "  {}: {{\n    inputs: {{\n{inputs}    }};\n    outputs: {{\n{outputs}    }};\n  }};\n",
            quoted(&entry.name)
        )
    };
    let (all, main) =
        (String::from_iter(entries.iter().map(entry)), entries.first().map_or("main", |entry| &entry.name));
    format!("export interface Entries {{\n{all}}}\n\nexport type Main = {};\n", quoted(main))
}
