//! Writes the Rust that `modelc_runtime::include_model!` includes: a method and two structures for each entry.

use std::collections::BTreeSet;
use std::fmt::Write;

use coco::Type;
use mim::program::{Entry, Port, Size};

/// The words that cannot be identifiers even when they are raw.
const RESERVED: [&str; 3] = ["crate", "self", "super"];

/// The name in snake case, if that leaves something that starts with a letter.
pub(super) fn identifier(name: &str) -> Option<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let text = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    (text.starts_with(|c: char| c.is_ascii_alphabetic()) && !RESERVED.contains(&&text[..])).then_some(text)
}

/// A different identifier for each name. One that has none of its own is `fallback` with its position.
fn identifiers<'a>(names: impl Iterator<Item = &'a str>, fallback: &str) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let unique = |(position, name)| {
        let mut text = identifier(name).unwrap_or_else(|| format!("{fallback}_{position}"));
        // Names of types have no underscores to tell them apart.
        while !taken.insert(text.replace('_', "")) {
            text = format!("{text}_{position}");
        }
        text
    };
    names.enumerate().map(unique).collect()
}

/// `library` is the name of the archive whose symbols start with `prefix`.
pub(super) fn text(entries: &[Entry], prefix: &str, library: &str) -> String {
    let mut text = format!("::modelc_runtime::linked_model!({library:?}, {prefix:?});\n");
    let names = identifiers(entries.iter().map(|entry| &entry.name[..]), "entry");
    for (index, (entry, name)) in entries.iter().zip(names).enumerate() {
        let capital = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
        let (method, stem) = match index {
            0 => ("run".into(), String::new()),
            _ => (format!("run_{name}"), name.split('_').map(capital).collect()),
        };
        let inputs = structure(&mut text, &format!("{stem}Inputs"), &entry.inputs, "input");
        let outputs = structure(&mut text, &format!("{stem}Outputs"), &entry.outputs, "output");
        let given: String = inputs.iter().map(|field| format!("inputs.r#{field}.into(), ")).collect();
        let taken = |(position, field)| format!("r#{field}: outputs.at({position})?, ");
        let taken: String = outputs.iter().enumerate().map(taken).collect();
        let [takes, gives] = [&inputs, &outputs].map(|fields| if fields.is_empty() { "" } else { "<'_>" });
        _ = write!(
            text,
            "
impl Model {{
    #[doc = {:?}]
    pub fn {method}(&mut self, inputs: {stem}Inputs{takes}) -> ::modelc_runtime::Result<{stem}Outputs{gives}> {{
        let outputs = self.0.call_in_order({index}, &[{given}])?;
        Ok({stem}Outputs {{ {taken}}})
    }}
}}
",
            format!("Runs the entry {:?}. The outputs lie in the model's memory until its next call.", entry.name),
        );
    }
    text
}

/// Writes a structure with a view for each port, and gives the fields' names.
fn structure(text: &mut String, name: &str, ports: &[Port], role: &str) -> Vec<String> {
    let fields = identifiers(ports.iter().map(|port| &port.name[..]), role);
    let lifetime = if ports.is_empty() { "" } else { "<'a>" };
    _ = writeln!(text, "\n/// The {role}s of an entry.\n#[derive(Clone, Debug)]\npub struct {name}{lifetime} {{");
    for (port, field) in ports.iter().zip(&fields) {
        let rank = if port.shape.len() > 6 { "D".into() } else { port.shape.len().to_string() };
        let path = if matches!(port.ty, Type::F16 | Type::Bf16) { "::modelc_runtime::half::" } else { "" };
        _ = writeln!(text, "    #[doc = {:?}]", description(port));
        _ = writeln!(
            text,
            "    pub r#{field}: ::modelc_runtime::ndarray::ArrayView{rank}<'a, {path}{}>,",
            port.ty.name()
        );
    }
    *text += "}\n";
    fields
}

/// One line, whatever the name holds.
fn description(port: &Port) -> String {
    let extent = |size: &Size| if let Size::Fixed(extent) = size { extent.to_string() } else { "?".into() };
    let shape = port.shape.iter().map(extent).collect::<Vec<_>>().join(", ");
    let steps = port.quantisation.map(|(scale, zero)| format!(", with scale {scale} and zero point {zero}"));
    format!("The port {:?}, of shape ({shape}){}.", port.name, steps.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_become_different_identifiers() {
        let names =
            ["serving_default_x:0", "Input/A.b", "input_ab", "", "473", "self", "名前", "type", "type", "input_3"];
        let expected = "serving_default_x_0 input_a_b input_ab_2 input_3 input_4 input_5 input_6 type type_8 input_3_9";
        assert_eq!(identifiers(names.into_iter(), "input").join(" "), expected);
    }
}
