//! Saves a run's outputs, and describes the run as text or JSON.

use std::path::Path;

use coco::{Error, Result};
use files::Output;
use image::ImageFormat;
use modelc_compiler::stages::metadata;
use modelc_runtime::{Entry, Port};
use serde_json::{Value, json};

use super::array::Array;
use super::classes::{self, Ranking};
use super::samples::Origin;
use super::{npy, picture};
use crate::arguments::Pictures;
use crate::print;

/// An output's position among the ports, and the file that it is saved in.
pub type Destination<'a> = (usize, &'a Path);

/// An output this short is shown in full.
const FEW: usize = 8;

/// The picture format that a name asks for, or `None` for `.npy`.
fn format(path: &Path) -> Result<Option<ImageFormat>> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        return Ok(None);
    }
    let unknown = || Error::usage(format!("{} must end in .npy, .png, .jpg, .bmp or .webp", path.display()));
    ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled).map(Some).ok_or_else(unknown)
}

/// Succeeds if every destination can be written without losing an input or another output.
pub fn check(destinations: &[Destination], inputs: &[&Path]) -> Result<()> {
    for (place, &(_, path)) in destinations.iter().enumerate() {
        files::check_output(path, inputs)?;
        format(path)?;
        if destinations[..place].iter().any(|&(_, earlier)| files::same(earlier, path)) {
            return Err(Error::usage(format!("two outputs would go to {}", path.display())));
        }
    }
    Ok(())
}

pub fn save(
    destinations: &[Destination],
    outputs: &[Array],
    stated: &[metadata::Port],
    flags: &Pictures,
    dequantise: bool,
) -> Result<()> {
    let encode = |&(port, path): &Destination| match format(path)? {
        Some(format) => picture::draw(&outputs[port], format, flags, &stated[port]),
        None if dequantise && outputs[port].quantisation.is_some() => npy::encode(&outputs[port].dequantised()),
        None => npy::encode(&outputs[port]),
    };
    let encoded = destinations.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let files = destinations.iter().zip(&encoded).map(|((_, path), bytes)| Output::plain(path, bytes));
    files::write(&files.collect::<Vec<_>>())
}

pub struct Outcome<'a> {
    pub entry: &'a Entry,
    pub sources: &'a [Option<Origin>],
    pub inputs: &'a [Array],
    pub outputs: &'a [Array],
    pub destinations: &'a [Destination<'a>],
    /// What the metadata says of each output.
    pub stated: &'a [metadata::Port],
    pub classes: &'a [Ranking],
}

/// The spread of an output's values, with its NaNs counted apart.
struct Spread {
    least: f64,
    most: f64,
    mean: f64,
    nans: usize,
}

impl Spread {
    fn of(reals: &[f64]) -> Self {
        let numbers = reals.iter().copied().filter(|real| !real.is_nan());
        let count = numbers.clone().count();
        Self {
            least: numbers.clone().fold(f64::NAN, f64::min),
            most: numbers.clone().fold(f64::NAN, f64::max),
            mean: numbers.sum::<f64>() / count as f64,
            nans: reals.len() - count,
        }
    }
}

impl Outcome<'_> {
    pub fn text(&self) -> String {
        let head = |port: &Port, array: &Array| {
            format!("{}: {}{}", print::name(&port.name), array.ty, print::shape(&array.shape))
        };
        let mut lines = Vec::new();
        for ((port, array), source) in self.entry.inputs.iter().zip(self.inputs).zip(self.sources) {
            let source = source.as_ref().map_or("seeded values".into(), |origin| print::name(&origin.to_string()));
            lines.push(format!("input   {}  from {source}", head(port, array)));
        }
        for (place, (port, array)) in self.entry.outputs.iter().zip(self.outputs).enumerate() {
            lines.push(format!("output  {}  {}", head(port, array), values(&array.reals())));
            if let Some(labels) = classes::named(array, &self.stated[place]) {
                let shown = labels.iter().take(FEW).map(|label| label.unwrap_or("?"));
                lines.push(format!("        {}", print::shape(shown.chain((labels.len() > FEW).then_some("…")))));
            }
            let ranking = &self.classes[place];
            for (item, classes) in ranking.iter().enumerate() {
                lines.extend((ranking.len() > 1).then(|| format!("        item {item}")));
                for class in classes {
                    let label = print::name(class.label.as_deref().unwrap_or(""));
                    lines.push(format!("{:>14} {:>12}  {label}", class.index, number(class.score)).trim_end().into());
                }
            }
        }
        lines.extend(
            self.destinations.iter().map(|(_, path)| format!("wrote   {}", print::name(&path.to_string_lossy()))),
        );
        lines.join("\n") + "\n"
    }

    pub fn json(&self) -> Value {
        let head =
            |port: &Port, array: &Array| json!({ "name": port.name, "type": array.ty.name(), "shape": array.shape });
        let input = |((port, array), source): ((&Port, &Array), &Option<Origin>)| {
            let mut input = head(port, array);
            input["file"] = source.as_ref().map(Origin::to_string).into();
            input
        };
        let output = |(place, (port, array)): (usize, (&Port, &Array))| {
            let (mut output, reals) = (head(port, array), array.reals());
            let Spread { least, most, mean, nans } = Spread::of(&reals);
            (output["min"], output["max"], output["mean"], output["nans"]) =
                (least.into(), most.into(), mean.into(), nans.into());
            output["files"] =
                self.destinations.iter().filter(|to| to.0 == place).map(|to| to.1.to_string_lossy()).collect();
            if reals.len() <= FEW {
                output["values"] = reals.into();
            }
            if let Some(labels) = classes::named(array, &self.stated[place]) {
                output["labels"] = json!(labels);
            }
            if let ranking @ [_, ..] = &self.classes[place][..] {
                let class = |class: &classes::Class| json!({ "class": class.index, "score": class.score, "label": class.label });
                output["top"] = ranking.iter().map(|classes| classes.iter().map(class).collect::<Value>()).collect();
            }
            output
        };
        json!({
            "inputs": self.entry.inputs.iter().zip(self.inputs).zip(self.sources).map(input).collect::<Value>(),
            "outputs": self.entry.outputs.iter().zip(self.outputs).enumerate().map(output).collect::<Value>(),
        })
    }
}

fn values(reals: &[f64]) -> String {
    if reals.len() <= FEW {
        return format!("= {}", print::shape(reals.iter().copied().map(number)));
    }
    let Spread { least, most, mean, nans } = Spread::of(reals);
    let nans = if nans > 0 { format!("  {nans} NaN") } else { String::new() };
    format!("min {}  max {}  mean {}{nans}", number(least), number(most), number(mean))
}

fn number(value: f64) -> String {
    match value.abs() {
        size if size.fract() == 0.0 && size < 1e15 => format!("{value}"),
        1e-3..1e6 => format!("{value:.5}"),
        _ => format!("{value:.3e}"),
    }
}
