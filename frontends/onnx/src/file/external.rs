//! Maps the files that hold a model's external data. None may lie outside the model's folder, or the download cache
//! that the model is a link into.

use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io;
use std::iter::successors;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use coco::{Error, Result};
use memmap2::MmapOptions;
use ops::ensure;
use ops::limits::Budget;

use super::proto::Pair;

/// A tensor of so many bytes gets a mapping of its own, whose pages go once it is packed. The system limits their number.
const LARGE_BYTES: usize = 256 << 10;
const MOST_LARGE: usize = 8192;

pub struct External<'a> {
    folder: Option<&'a Path>,
    model: &'a [u8],
    budget: &'a Budget,
    /// By their locations, and by their real paths: a file has many locations, and is mapped once.
    files: RefCell<BTreeMap<String, (PathBuf, Bytes)>>,
    mapped: RefCell<BTreeMap<PathBuf, Bytes>>,
    /// The large tensors, by their file, offset and length.
    tensors: RefCell<BTreeMap<(PathBuf, usize, usize), Bytes>>,
}

fn map(path: &Path, part: &MmapOptions) -> io::Result<Bytes> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    // SAFETY: the mapping is only read, and a model's files are not changed while it is compiled.
    Ok(Bytes::from_owner(unsafe { part.map(&File::open(path)?) }?))
}

impl<'a> External<'a> {
    pub fn new(folder: Option<&'a Path>, model: &'a [u8], budget: &'a Budget) -> Self {
        // The parent of a bare file name is empty.
        let folder = folder.map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
        External {
            folder,
            model,
            budget,
            files: RefCell::default(),
            mapped: RefCell::default(),
            tensors: RefCell::default(),
        }
    }

    /// The bytes that a tensor's `external_data` names. `size` is their number where it gives no length.
    pub fn data(&self, entries: &[Pair], size: usize) -> Result<Bytes> {
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key: &str, default: usize| {
            entry(key).map_or(Ok(default), str::parse).map_err(|_| Error::invalid(format!("its {key} is no number")))
        };
        let location = entry("location").ok_or_else(|| Error::invalid("its external data has no location"))?;
        let (offset, length) = (number("offset", 0)?, number("length", size)?);
        let (path, file) = self.file(location)?;
        let fits = offset.checked_add(length).is_some_and(|end| end <= file.len());
        ensure!(fits, "`{location}` is truncated: {length} bytes at offset {offset} lie past its end");
        let mut tensors = self.tensors.borrow_mut();
        let is_own = length >= LARGE_BYTES && tensors.len() < MOST_LARGE;
        let tensor = tensors.entry((path, offset, length)).or_insert_with_key(|(path, ..)| {
            let own = is_own.then(|| map(path, MmapOptions::new().offset(offset as u64).len(length)));
            own.and_then(io::Result::ok).unwrap_or_else(|| file.slice(offset..offset + length))
        });
        Ok(tensor.clone())
    }

    /// The files that have been read.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.borrow().keys().filter_map(|location| Some(self.folder?.join(location))).collect()
    }

    fn file(&self, location: &str) -> Result<(PathBuf, Bytes)> {
        if let Some(file) = self.files.borrow().get(location) {
            return Ok(file.clone());
        }
        let folder = self.folder.ok_or_else(|| {
            Error::invalid(format!("its data is in `{location}`, but the model was not read from a file"))
        })?;
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied => Error::machine(format!("cannot read its data in `{location}`: {error}")),
            _ => Error::invalid(format!("cannot read its data in `{location}`, beside the model: {error}")),
        };
        let outside = format!("its data in `{location}` lies outside the model's folder");
        ensure!(
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
            "{outside}"
        );
        let path = folder.join(location).canonicalize().map_err(unreadable)?;
        let inside = path.starts_with(folder.canonicalize().map_err(unreadable)?);
        ensure!(inside || self.real_folders(folder).any(|real| is_stored_with(&path, &real)), "{outside}");
        let file = match self.mapped.borrow_mut().entry(path.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let file = map(new.key(), &MmapOptions::new()).map_err(unreadable)?;
                self.budget.add_file(&file);
                new.insert(file).clone()
            }
        };
        self.files.borrow_mut().insert(location.into(), (path.clone(), file.clone()));
        Ok((path, file))
    }

    /// The folders that the model leads through, if it is a link in this one: download caches link both files to one
    /// store.
    fn real_folders(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let links = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_symlink());
        let models = links.filter(|link| map(link, &MmapOptions::new()).is_ok_and(|bytes| bytes == self.model));
        let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        models.flat_map(move |link| successors(next(&link), next)).filter_map(|path| path.parent()?.canonicalize().ok())
    }
}

/// Whether the file is in the same store as a model in this folder.
///
/// Hugging Face's cache has `REPOSITORY/blobs/HASH` for each file, and for a large one that is a further link to
/// `blobs/ab/HASH`, which all repositories share.
fn is_stored_with(file: &Path, folder: &Path) -> bool {
    fn shared_store(folder: &Path) -> Option<&Path> {
        let is_prefix =
            matches!(folder.file_name()?.as_encoded_bytes(), [a, b] if [a, b].iter().all(|it| it.is_ascii_hexdigit()));
        folder.parent().filter(|store| is_prefix && store.ends_with("blobs"))
    }
    let is_beside = |store: &Path| folder.ends_with("blobs") && folder.ancestors().nth(2) == store.parent();
    file.starts_with(folder)
        || file
            .parent()
            .and_then(shared_store)
            .is_some_and(|store| shared_store(folder) == Some(store) || is_beside(store))
}
