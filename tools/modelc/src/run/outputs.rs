//! Saves a run's outputs, and describes the run as text or JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use coco::{Error, Result};
use files::Output;
use image::ImageFormat;
use modelc_compiler::stages::metadata;
use modelc_runtime::{Entry, Port};
use serde_json::{Value, json};

use super::classes::{self, Ranking};
use crate::arguments::Run;
use crate::print;
use samples::array::Array;
use samples::listing::{Origin, has_extension};
use samples::{npy, picture, ports};

/// A file, and the position of the output that it gets. Without one, it gets them all as an `.npz` file.
#[derive(Clone)]
pub struct Destination {
    pub port: Option<usize>,
    pub path: PathBuf,
}

/// An output this short is shown in full.
const FEW: usize = 8;

pub fn destinations(flags: &[OsString], ports: &[Port]) -> Result<Vec<Destination>> {
    let (assigned, is_alone) = (ports::assign_all(flags, ports, "output")?, flags.len() == 1 && ports.len() > 1);
    let destination = |((port, path), flag): ((usize, &Path), &OsString)| {
        let is_folder = path.is_dir() || path.extension().is_none();
        let takes_all = path == flag && (has_extension(path, &["npz"]) || is_folder && is_alone);
        Destination { port: Some(port).filter(|_| !takes_all), path: path.into() }
    };
    Ok(assigned.into_iter().zip(flags).map(destination).collect())
}

/// The picture format that a name asks for, or `None` for arrays.
fn format(path: &Path) -> Result<Option<ImageFormat>> {
    if has_extension(path, &["npy", "npz"]) {
        return Ok(None);
    }
    let unknown = || Error::usage(format!("{} must end in .npy, .npz, .png, .jpg, .bmp or .webp", path.display()));
    ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled).map(Some).ok_or_else(unknown)
}

/// Succeeds if every destination can be written without losing an input or another output.
pub fn check<'a>(
    destinations: &[Destination],
    inputs: impl Iterator<Item = &'a PathBuf>,
    makes_folders: bool,
) -> Result<()> {
    let inputs: BTreeMap<_, _> = inputs.map(|path| (files::identity(path), path)).collect();
    let mut taken = BTreeSet::new();
    for Destination { path, .. } in destinations {
        if let Some(folder) = path.parent().filter(|_| makes_folders && format(path).is_ok()) {
            let refusal = |error| Error::machine(format!("cannot make {}: {error}", folder.display()));
            std::fs::create_dir_all(folder).map_err(refusal)?;
        }
        files::check_output(path, inputs.get(&files::identity(path)))?;
        format(path)?;
        if !taken.insert(files::identity(path)) {
            return Err(Error::usage(format!("two outputs would go to {}", path.display())));
        }
    }
    Ok(())
}

pub struct Outcome<'a> {
    pub entry: &'a Entry,
    pub sources: &'a [Option<Origin>],
    pub inputs: &'a [Array],
    pub outputs: &'a [Array],
    pub destinations: &'a [Destination],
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

impl Destination {
    fn has(&self, port: usize) -> bool {
        self.port.is_none_or(|own| own == port)
    }
}

impl Outcome<'_> {
    pub fn save(&self, arguments: &Run) -> Result<()> {
        let array = |port: usize| match &self.outputs[port] {
            array if arguments.dequantise && array.quantisation.is_some() => npy::encode(&array.dequantised()),
            array => npy::encode(array),
        };
        let style = arguments.build.reading().pictures;
        let encode = |to: &Destination| match (format(&to.path)?, to.port) {
            (Some(format), Some(port)) => picture::draw(
                &self.outputs[port],
                format,
                (&style, arguments.build.media.output_range),
                &self.stated[port],
            ),
            (_, Some(port)) if !has_extension(&to.path, &["npz"]) => array(port),
            _ => {
                let ports = self.entry.outputs.iter().enumerate().filter(|(place, _)| to.has(*place));
                npy::bundle(ports.map(|(place, port)| Ok((&port.name[..], array(place)?))).collect::<Result<_>>()?)
            }
        };
        let encoded = self.destinations.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let files = self.destinations.iter().zip(&encoded).map(|(to, bytes)| Output::plain(&to.path, bytes));
        files::write(&files.collect::<Vec<_>>())
    }

    pub fn text(&self) -> String {
        let head = |port: &Port, array: &Array| {
            format!("{}: {}{}", print::name(&port.name), array.ty, print::shape(&array.shape))
        };
        let mut lines = Vec::new();
        for ((port, array), source) in self.entry.inputs.iter().zip(self.inputs).zip(self.sources) {
            let source = source.as_ref().map_or("seeded values".into(), |origin| print::name(&origin.to_string()));
            lines.push(format!("input   {}  from {source} {}", head(port, array), array.note).trim_end().into());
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
        lines.extend(self.destinations.iter().map(|to| format!("wrote   {}", print::name(&to.path.to_string_lossy()))));
        lines.join("\n") + "\n"
    }

    pub fn json(&self) -> Value {
        let head =
            |port: &Port, array: &Array| json!({ "name": port.name, "type": array.ty.name(), "shape": array.shape });
        let input = |((port, array), source): ((&Port, &Array), &Option<Origin>)| {
            let mut input = head(port, array);
            input["file"] = source.as_ref().map(Origin::to_string).into();
            if !array.note.is_empty() {
                input["note"] = array.note.clone().into();
            }
            input
        };
        let output = |(place, (port, array)): (usize, (&Port, &Array))| {
            let (mut output, reals) = (head(port, array), array.reals());
            let Spread { least, most, mean, nans } = Spread::of(&reals);
            (output["min"], output["max"], output["mean"], output["nans"]) =
                (least.into(), most.into(), mean.into(), nans.into());
            output["files"] =
                self.destinations.iter().filter(|to| to.has(place)).map(|to| to.path.to_string_lossy()).collect();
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
