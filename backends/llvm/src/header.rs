//! Writes a model's C header: the declarations of `modelc.h`, and constants for the model's ports.

use std::fmt::Write;

use coco::Type;
use mim::program::{Port, Program};

use crate::block::Block;
use crate::tables::EXPORTS;

/// `modelc.h`.
pub const INTERFACE: &str = include_str!("../support/modelc.h");
const FIRST_LINE: &str = "/* Written by modelc, which replaces this file when it compiles the model again. */";

/// C has no portable 16-bit floats. As structures, they take no number by mistake. They have a guard of their own,
/// since another model's header in the same file may define that of `modelc.h` and lack them.
const HALF_TYPES: &str = "\
#ifndef MODELC_HALVES
#define MODELC_HALVES
typedef struct { uint16_t bits; } modelc_f16;
typedef struct { uint16_t bits; } modelc_bf16;
#endif
";

/// Whether `text` is a header that [`header`] wrote, and so may be replaced.
pub fn is_our_header(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').lines().next() == Some(FIRST_LINE)
}

/// The names of an output's classes.
#[derive(Default)]
pub struct Labels<'a> {
    pub names: Vec<&'a str>,
    /// Whether the output starts with one score for each.
    pub are_scored: bool,
}

/// The header of a library whose symbols start with `prefix`. Headers of different prefixes can share a C file.
/// `labels` are those of the main entry's outputs.
pub fn header(program: &Program, block: Option<&Block>, prefix: &str, labels: &[Labels]) -> String {
    // The types are the same for every model, and have their own guard.
    let (types, functions) = INTERFACE.split_at(INTERFACE.find("const modelc_model *modelc_describe").unwrap_or(0));
    let functions = EXPORTS.iter().fold(functions.to_owned(), |text, (name, ..)| {
        text.replace(&format!("modelc_{name}"), &format!("{prefix}_{name}"))
    });
    let (functions, end) = functions.split_at(functions.find("#ifdef __cplusplus").unwrap_or(0));
    let stem = prefix.to_ascii_uppercase();
    let system = if block.is_some() { "#define MODELC_NO_SYSTEM 1\n" } else { "" };
    let mut text =
        format!("{FIRST_LINE}\n{system}{types}{end}\n{HALF_TYPES}\n#ifndef {stem}_MODEL_H\n#define {stem}_MODEL_H\n\n");
    _ = write!(text, "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{functions}#ifdef __cplusplus\n}}\n#endif\n\n");
    if let Some(block) = block {
        text += "/* The options' memory_bytes. The least serves a session that lends no output. */\n";
        _ = writeln!(text, "#define {stem}_MEMORY_BYTES {}", block.bytes);
        _ = writeln!(text, "#define {stem}_LEAST_MEMORY_BYTES {}\n", block.least_bytes);
    }
    _ = writeln!(
        text,
        "/* The ports, by position. An extent of -1 is open, and such a port has no ELEMENTS or BYTES. */"
    );
    _ = writeln!(text, "#define {stem}_ENTRY_COUNT {}", program.entries.len());
    for (index, entry) in program.entries.iter().enumerate() {
        let stem = if index == 0 { stem.clone() } else { format!("{stem}_ENTRY{index}") };
        for (role, ports) in [("INPUT", &entry.inputs), ("OUTPUT", &entry.outputs)] {
            _ = writeln!(text, "\n#define {stem}_{role}_COUNT {}", ports.len());
            for (index, port) in ports.iter().enumerate() {
                for (name, value) in constants(port) {
                    _ = writeln!(text, "#define {stem}_{role}{index}_{name} {value}");
                }
            }
        }
    }
    for (index, (port, labels)) in program.entries.iter().take(1).flat_map(|main| &main.outputs).zip(labels).enumerate()
    {
        text += &labelling(&format!("{prefix}_output{index}"), port.ty, labels);
    }
    text + "\n#endif\n"
}

/// The labels as an initialiser and, where C can compare the scores, a function that finds the best.
fn labelling(name: &str, ty: Type, Labels { names, are_scored }: &Labels) -> String {
    if names.is_empty() {
        return String::new();
    }
    let (stem, count) = (name.to_ascii_uppercase(), names.len());
    let list: String = names.iter().map(|name| format!("  {}, \\\n", literal(name))).collect();
    let macros = format!("\n#define {stem}_LABEL_COUNT {count}\n#define {stem}_LABELS {{ \\\n{list}}}\n");
    if !are_scored || matches!(ty, Type::F16 | Type::Bf16) {
        return macros;
    }
    format!(
        "{macros}
/* The label of the highest score of the first item, in the host's memory. */
static inline const char *{name}_label(const modelc_tensor *scores) {{
  static const char *const labels[] = {stem}_LABELS;
  const {stem}_TYPE *score = (const {stem}_TYPE *)scores->data;
  int best = 0;
  for (int i = 1; i < {stem}_LABEL_COUNT; i++)
    if (score[i] > score[best]) best = i;
  return labels[best];
}}
"
    )
}

fn constants(port: &Port) -> Vec<(&'static str, String)> {
    let extents: Vec<_> = port.shape.iter().map(|size| size.fixed().unwrap_or(-1)).collect();
    // C has no empty initialiser.
    let dims =
        if extents.is_empty() { "0".into() } else { extents.iter().map(i64::to_string).collect::<Vec<_>>().join(", ") };
    let mut constants = vec![
        ("NAME", literal(&port.name)),
        ("TYPE", element_type(port.ty)),
        ("DTYPE", format!("MODELC_{}", port.ty.name().to_ascii_uppercase())),
        ("RANK", extents.len().to_string()),
        ("DIMS", format!("{{{dims}}}")),
    ];
    let elements = extents.iter().try_fold(1_u64, |product, &extent| product.checked_mul(extent.try_into().ok()?));
    if let Some((elements, bytes)) = elements.and_then(|n| Some((n, n.checked_mul(port.ty.bytes() as u64)?))) {
        constants.extend([("ELEMENTS", elements.to_string()), ("BYTES", bytes.to_string())]);
    }
    if let Some((scale, zero_point)) = port.quantisation.filter(|(scale, _)| scale.is_finite()) {
        constants.extend([("SCALE", format!("({scale:e}f)")), ("ZERO_POINT", format!("({zero_point})"))]);
    }
    constants
}

fn element_type(ty: Type) -> String {
    match ty {
        Type::F32 => "float".into(),
        Type::F64 => "double".into(),
        Type::F16 | Type::Bf16 => format!("modelc_{ty}"),
        Type::I8 | Type::I16 | Type::I32 | Type::I64 => format!("int{}_t", ty.bits()),
        Type::Bool | Type::U8 | Type::U16 | Type::U32 | Type::U64 => format!("uint{}_t", 8 * ty.bytes()),
    }
}

/// A C string. Octal escapes have a fixed length, and a question mark could start a trigraph.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
