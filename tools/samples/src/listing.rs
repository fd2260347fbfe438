//! Turns the `--input` and `--calibrate` flags into samples, each of which has a file, or none, for every port.
//!
//! A folder is one sample for each of its entries. An `.npz` file or an inner folder holds the ports of one sample.

use std::ffi::OsString;
use std::fmt;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coco::{Error, Result};
use modelc_runtime::{Dim, Port};
use zip::ZipArchive;

use crate::array::Array;
use crate::{npy, ports};

/// What counts as data in a folder, which may also hold notes and labels.
const EXTENSIONS: [&str; 10] = ["npy", "npz", "bin", "raw", "wav", "png", "jpg", "jpeg", "bmp", "webp"];

/// A file, or an array in an `.npz` file.
#[derive(Clone, Debug)]
pub struct Origin {
    pub path: PathBuf,
    member: Option<String>,
    /// For one sample of an array that holds several: its number, and a `.npy` file of it alone.
    row: Option<(usize, Arc<[u8]>)>,
}

pub type Sample = Vec<Option<Origin>>;

impl Origin {
    fn new(path: &Path, member: Option<String>) -> Self {
        Self { path: path.into(), member, row: None }
    }

    /// The samples along the first axis of an array, unless it is one sample. `splits` says whether an open first axis
    /// of the port is taken for a batch.
    fn rows(self, port: &Port, splits: bool) -> Result<Vec<Self>> {
        if self.member.is_none() && !has_extension(&self.path, &["npy"]) {
            return Ok(vec![self]);
        }
        let array = npy::decode(&self.read()?).map_err(|error| error.within(&self))?;
        let is_batch = |dim: &Dim| *dim == Dim::Fixed(1) || splits && matches!(dim, Dim::Open(_));
        let (count, shape) = match (&array.shape[..], &port.dims[..]) {
            (&[count @ (1..), ref rest @ ..], dims) if rest.len() == dims.len() => (count, rest.to_vec()),
            (&[count @ (2..), ref rest @ ..], [first, dims @ ..])
                if rest.len() == dims.len() && !rest.is_empty() && is_batch(first) =>
            {
                (count, [&[1], rest].concat())
            }
            _ => return Ok(vec![self]),
        };
        let size = array.bytes.len() / count;
        let row = |number: usize| {
            let bytes = array.bytes[number * size..][..size].to_vec();
            let row = Array::new(array.ty, shape.clone(), bytes);
            Ok(Self { row: Some((number, npy::encode(&row)?.into())), ..self.clone() })
        };
        (0..count).map(row).collect()
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        if let Some((_, file)) = &self.row {
            return Ok(file.to_vec());
        }
        let Some(member) = &self.member else { return files::read(&self.path) };
        let (mut archive, mut bytes) = (archive(&self.path)?, Vec::new());
        let read = archive.by_name(member).map_err(Into::into).and_then(|mut file| file.read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| Error::invalid(format!("{self} is broken: {error}")))
    }

    /// The name that matches it with a port.
    fn name(&self) -> String {
        match &self.member {
            Some(member) => member.strip_suffix(".npy").unwrap_or(member).into(),
            None => self.path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.member.as_ref().map_or(Ok(()), |_| write!(f, "[{}]", self.name()))?;
        self.row.as_ref().map_or(Ok(()), |(number, _)| write!(f, "[{number}]"))
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn is_bundle(path: &Path) -> bool {
    path.is_dir() || has_extension(path, &["npz"])
}

/// There is always at least one. A file that is given beside a folder serves in every sample.
pub fn samples(flags: &[OsString], ports: &[Port]) -> Result<Vec<Sample>> {
    members(flags, ports)?.into_iter().map(|member| member.sample).collect()
}

/// As [`samples`], where an array may also hold many along its first axis, and an `.npz` file one in each array.
pub fn unstacked(flags: &[OsString], ports: &[Port], is_frame: impl Fn(&Port) -> bool) -> Result<Vec<Sample>> {
    let mut listed = Vec::new();
    if let ([flag], [port]) = (flags, ports)
        && has_extension(flag.as_ref(), &["npz"])
        && let Ok(held) = contents(flag.as_ref())
        && held.iter().all(|origin| origin.name() != port.name)
    {
        listed.extend(held.into_iter().map(|origin| vec![Some(origin)]));
    }
    let listed = if listed.is_empty() { samples(flags, ports)? } else { listed };
    let (is_alone, mut all) = (listed.len() == 1, Vec::new());
    for sample in listed {
        let rows = |(origin, port): (Option<Origin>, &Port)| {
            origin.map_or(Ok(Vec::new()), |origin| origin.rows(port, is_alone && !is_frame(port)))
        };
        let rows: Vec<Vec<Origin>> = sample.into_iter().zip(ports).map(rows).collect::<Result<_>>()?;
        let count = rows.iter().map(Vec::len).max().unwrap_or(1).max(1);
        if let Some(other) = rows.iter().find(|rows| rows.len() > 1 && rows.len() < count) {
            let (path, own) = (other[0].path.display(), other.len());
            return Err(Error::usage(format!("{path} has {own} samples of one input, but another has {count}")));
        }
        all.extend((0..count).map(|n| rows.iter().map(|rows| rows.get(n).or(rows.first()).cloned()).collect()));
    }
    Ok(all)
}

/// A sample, or why its files do not match the ports.
pub struct Member {
    /// Its entry in the first folder, if any is given.
    pub entry: Option<PathBuf>,
    pub sample: Result<Sample>,
}

/// As [`samples`], and goes on past a bad one.
pub fn members(flags: &[OsString], ports: &[Port]) -> Result<Vec<Member>> {
    let series = |path: &Path| if path.is_dir() { entries(path) } else { Ok(vec![path.to_owned()]) };
    // Each flag's port, unless it has several, and its file in each sample. Later ones replace earlier ones.
    let (mut given, mut single) = (Vec::new(), Vec::new());
    for flag in flags {
        match Some(Path::new(flag)).filter(|path| path.exists()).map(series).transpose()? {
            Some(paths) if ports.len() > 1 && paths.iter().all(|path| is_bundle(path)) => {
                given.push((None, Path::new(flag), paths));
            }
            _ => single.push(flag.clone()),
        }
    }
    for (port, path) in ports::assign(&single, ports, "input")?.into_iter().enumerate() {
        given.extend(path.map(|path| series(path).map(|paths| (Some(port), path, paths))).transpose()?);
    }
    let mut folders = given.iter().filter(|(_, path, _)| path.is_dir()).map(|(_, path, paths)| (path, paths.len()));
    let first = folders.next();
    if let Some(((one, count), (other, others))) = first.and_then(|a| Some((a, folders.find(|b| b.1 != a.1)?))) {
        return Err(Error::usage(format!(
            "{} has {count} samples, but {} has {others}",
            one.display(),
            other.display()
        )));
    }
    let sample = |number: usize| {
        let mut sample = vec![None; ports.len()];
        for (port, _, paths) in &given {
            let (path, range) = (&paths[number % paths.len()], port.map_or(0..ports.len(), |port| port..port + 1));
            let origins = match is_bundle(path) {
                true => unpack(path, &ports[range.clone()])?,
                false => vec![Some(Origin::new(path, None))],
            };
            sample[range].iter_mut().zip(origins).for_each(|(place, origin)| *place = origin.or(place.take()));
        }
        Ok(sample)
    };
    let entry =
        |number: usize| given.iter().find(|(_, path, _)| path.is_dir()).map(|(.., paths)| paths[number].clone());
    let member = |number| Member { entry: entry(number), sample: sample(number) };
    Ok((0..first.map_or(1, |(_, count)| count)).map(member).collect())
}

/// In the order of their names, in which `2` comes before `10`.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = std::fs::read_dir(folder).and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.map_err(|error| files::read_error(folder, &error))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let hidden = |name: String| name.starts_with('.') || name == "__MACOSX";
    paths.retain(|path| !hidden(name(path)) && (path.is_dir() || has_extension(path, &EXTENSIONS)));
    paths.sort_by_cached_key(|path| (order(&name(path)), path.clone()));
    if paths.is_empty() {
        return Err(Error::usage(format!("{} holds no file that ends in {}", folder.display(), EXTENSIONS.join(", "))));
    }
    Ok(paths)
}

/// The name with each run of digits padded to one width.
fn order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 40_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}

fn archive(path: &Path) -> Result<ZipArchive<Cursor<Vec<u8>>>> {
    let broken = |error| Error::invalid(format!("{} is no .npz file: {error}", path.display()));
    ZipArchive::new(Cursor::new(files::read(path)?)).map_err(broken)
}

fn contents(bundle: &Path) -> Result<Vec<Origin>> {
    if bundle.is_dir() {
        return Ok(entries(bundle)?.iter().map(|path| Origin::new(path, None)).collect());
    }
    let mut archive = archive(bundle)?;
    let count = archive.len();
    let origin = |number: usize| {
        let member = archive.by_index_raw(number).and_then(|file| file.name().map(|name| name.to_string()));
        let member = member.map_err(|error| Error::invalid(format!("{} is broken: {error}", bundle.display())))?;
        Ok(Origin::new(bundle, Some(member)))
    };
    (0..count).map(origin).collect()
}

/// Matches what a bundle holds with the ports by name. The rest go in order, where their names say nothing else.
fn unpack(bundle: &Path, ports: &[Port]) -> Result<Sample> {
    let mut held = contents(bundle)?;
    let names: Vec<String> = held.iter().map(|origin| format!("`{}`", origin.name())).collect();
    let take = |port: &Port| held.iter().position(|origin| origin.name() == port.name).map(|place| held.remove(place));
    let mut sample: Sample = ports.iter().map(take).collect();
    let open = sample.iter().filter(|origin| origin.is_none()).count();
    let unnamed = |origin: &Origin| origin.member.is_none() || origin.name().starts_with("arr_");
    let in_order = held.len() == open && (ports.len() == 1 || held.iter().all(unnamed));
    if open > 0 && !in_order && (!held.is_empty() || names.is_empty()) {
        let (bundle, names, wanted) = (bundle.display(), names.join(", "), ports::names(ports));
        return Err(Error::usage(format!("{bundle} holds [{names}], but the names to give it are {wanted}")));
    }
    sample.iter_mut().filter(|origin| origin.is_none()).zip(held).for_each(|(place, origin)| *place = Some(origin));
    Ok(sample)
}
