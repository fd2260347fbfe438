//! Reads a model, and changes its ports as the options say.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use coco::spec::Spec;
use coco::{Error, Function, Module, Result, Scalar, Type};
use ops::PortFlags;
use ops::fix::{Fix, Value};
use ops::metadata::{self, Metadata};
use ops::picture::{self, Frame};

use crate::Options;
use crate::source::{Format, Source};

/// A model before any pass, and before it is narrowed.
pub struct Imported {
    /// For the spec that was asked for.
    pub module: Module,
    /// That of the model's file.
    pub format: Format,
    /// The other files that the weights lie in.
    pub external_data: Vec<PathBuf>,
    /// Of the ports that the module has.
    pub metadata: Metadata,
    /// The main entry's inputs that take frames.
    pub frames: Vec<Frame>,
}

pub(crate) fn import(source: &Source, path: &Path, options: &Options, spec: &Spec) -> Result<Imported> {
    let (mut flags, mut metadata) = (port_flags(options)?, source.metadata(path)?);
    let bounds = (!options.pictures.is_empty()).then(|| picture::SIDES.map(|side| flags.take_bounds(side)));
    let (mut module, external_data) = source.import(path, &flags, options, spec)?;
    let (main, mut frames) = (&mut module.functions[0], Vec::<Frame>::new());
    for (setting, bounds) in options.pictures.iter().zip(bounds.into_iter().cycle()) {
        let frame = picture::frame(main, setting, &options.reading.pictures, &metadata)?;
        if frames.iter().any(|other| other.position == frame.position) {
            return Err(Error::usage(format!("--picture {setting}: that input takes frames already")));
        }
        frame.apply(main, bounds)?;
        frame.describe(metadata.inputs.entry(main.inputs[frame.position].name.clone()).or_default());
        frames.push(frame);
    }
    metadata.inputs.retain(|name, _| main.inputs.iter().any(|port| port.name == *name));
    metadata.outputs.retain(|name, _| main.outputs.iter().any(|port| port.name == *name));
    options.labels.iter().try_for_each(|file| label(main, file, &mut metadata))?;
    ops::carry::apply(&mut module, &options.carries)?;
    let module = Module { spec: spec.clone(), ..module };
    Ok(Imported { module, format: source.format, external_data, metadata, frames })
}

pub(crate) fn port_flags(options: &Options) -> Result<PortFlags> {
    let mut flags = PortFlags::default();
    options.shapes.iter().try_for_each(|setting| flags.add_shape(setting))?;
    options.dims.iter().try_for_each(|setting| flags.add_dim(setting))?;
    options.fixes.iter().try_for_each(|setting| fix(setting).map(|fix| flags.add_fix(fix)))?;
    flags.kept.clone_from(&options.kept);
    Ok(flags)
}

/// Each way to read the setting as `NAME=VALUE`, from the shortest name on. Both may hold `=`.
fn splits(setting: &OsStr) -> impl DoubleEndedIterator<Item = (String, &Path)> {
    let bytes = setting.as_bytes();
    let split =
        |at: usize| (String::from_utf8_lossy(&bytes[..at]).into(), OsStr::from_bytes(&bytes[at + 1..]).as_ref());
    (0..bytes.len()).filter(|&at| bytes[at] == b'=').map(split)
}

fn fix(setting: &OsStr) -> Result<Fix> {
    let flag = format!("--fix {}", setting.display());
    let number = |text: &Path| {
        let text = text.to_str()?.trim();
        let truth = || text.to_ascii_lowercase().parse::<bool>().ok().map(Scalar::from);
        let real = text.parse().ok().map(|real| Scalar::from_f64(Type::F64, real));
        text.parse::<i64>().ok().map(Scalar::from).or(real).or_else(truth)
    };
    let last = splits(setting).next_back();
    let last = last.ok_or_else(|| Error::usage(format!("{flag}: write NAME=NUMBER or NAME=FILE.npy")))?;
    if let Some(number) = number(last.1) {
        return Ok(Fix { flag, input: last.0, value: Value::Number(number) });
    }
    let (input, file) = splits(setting).find(|(_, file)| file.exists()).unwrap_or(last);
    let array =
        files::read(file).and_then(|bytes| samples::npy::decode(&bytes)).map_err(|error| error.within(&flag))?;
    Ok(Fix { flag, input, value: Value::Array(array.into_coco()) })
}

/// Gives the labels to each output that has as many scores.
fn label(function: &Function, file: &Path, metadata: &mut Metadata) -> Result<()> {
    let labels = metadata::labels(&files::read_text(file)?);
    let fits = |port: &&coco::Port| {
        let shape = function[port.bag].shape.iter().map(|extent| extent.fixed().unwrap_or(1) as usize);
        metadata::classes(&Vec::from_iter(shape)).is_some_and(|classes| metadata::fitted(&labels, classes).is_some())
    };
    let scores: Vec<_> = function.outputs.iter().filter(fits).collect();
    scores.iter().for_each(|port| metadata.outputs.entry(port.name.clone()).or_default().labels.clone_from(&labels));
    let fault = || Error::usage(format!("{}: no output is scores for {} labels", file.display(), labels.len()));
    scores.first().map(drop).ok_or_else(fault)
}

/// The files and folders that the options read, with what the folders of samples hold.
pub fn files(options: &Options) -> Vec<PathBuf> {
    /// A folder of samples may hold a folder for each.
    const DEPTH: usize = 2;
    let settings = options.fixes.iter().chain(&options.calibration);
    let named = settings.flat_map(|setting| splits(setting).map(|(_, path)| path));
    let paths = named.chain(options.calibration.iter().map(Path::new)).chain(options.labels.as_deref());
    let (mut all, mut listed) = (Vec::from_iter(paths.filter(|path| path.exists()).map(PathBuf::from)), 0);
    for _ in 0..DEPTH {
        let entries: Vec<_> = all[listed..].iter().flat_map(|path| samples::listing::entries(path)).flatten().collect();
        listed = all.len();
        all.extend(entries);
    }
    all
}
