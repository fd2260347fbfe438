//! Writes outputs that belong together: all of them appear, each whole and by rename, or the old files stay.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use coco::{Error, Result};
use tempfile::{NamedTempFile, TempPath};

/// Another modelc holds a folder's lock for two renames. Who holds it longer is another program, perhaps the caller.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Shared while files lie staged beside their places.
static WRITING: RwLock<()> = RwLock::new(());

pub struct Output<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub is_executable: bool,
}

impl<'a> Output<'a> {
    pub fn plain(path: &'a Path, bytes: &'a [u8]) -> Self {
        Self { path, bytes, is_executable: false }
    }
}

/// What is equal for paths that lead to one file, or would once it is written, under any names or links.
pub fn identity(path: &Path) -> impl Ord + use<> {
    let node = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    node(path).ok_or_else(|| (node(folder(path)), path.file_name().map(ToOwned::to_owned)))
}

pub fn same(first: &Path, second: &Path) -> bool {
    identity(first) == identity(second)
}

/// Whether the path is a device or a pipe, such as `/dev/null`, which is written into and never replaced.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Succeeds if `output` names a file in a folder that exists, and none of `inputs`.
pub fn check_output(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let is_absent = |folder: &Path| match fs::metadata(folder) {
        Ok(found) => !found.is_dir(),
        Err(error) => error.kind() != io::ErrorKind::PermissionDenied,
    };
    let fault = if inputs.into_iter().any(|input| same(input.as_ref(), output)) {
        "it is an input; choose another name".into()
    } else if output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/") {
        "it names a folder; give a file's name".into()
    } else if is_absent(folder(output)) {
        format!("there is no folder {}", folder(output).display())
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("cannot write {}: {fault}", output.display())))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The files appear in this order. Of several processes that write the same ones, one's all remain.
pub fn write(outputs: &[Output]) -> Result<()> {
    let (streams, files): (Vec<_>, Vec<_>) = outputs.iter().partition(|output| is_stream(output.path));
    for Output { path, bytes, .. } in streams {
        let written = File::options().write(true).open(path).and_then(|mut stream| stream.write_all(bytes));
        written.map_err(|error| write_error(path, &error))?;
    }
    let _writing = WRITING.read().unwrap_or_else(PoisonError::into_inner);
    let staged = files.iter().map(|output| stage(output).map_err(|error| write_error(output.path, &error)));
    let staged = staged.collect::<Result<Vec<_>>>()?;
    let _turn = staged.first().and_then(|(_, place)| lock(folder(place)));
    let mut replaced = Vec::new();
    for (file, place) in staged {
        let old = beside(&place, |name| fs::hard_link(&place, name)).map(NamedTempFile::into_temp_path);
        if let Err(failure) = file.persist(&place) {
            replaced.into_iter().for_each(|(old, place)| restore(old, place));
            return Err(write_error(&place, &failure.error));
        }
        replaced.push((old, place));
    }
    Ok(())
}

/// Waits until no file is half-way to its place, and starts none while the result lives. The process may then end.
pub fn pause_writing() -> impl Drop {
    WRITING.write().unwrap_or_else(PoisonError::into_inner)
}

/// The written file, and the place that it is to take.
fn stage(output: &Output) -> io::Result<(TempPath, PathBuf)> {
    // A link stays a link, and the file that it leads to is replaced.
    let replaces = output.path.exists();
    let place = if replaces { output.path.canonicalize()? } else { output.path.into() };
    let mode = if output.is_executable { 0o777 } else { 0o666 };
    let mut file = beside(&place, |name| File::options().write(true).create_new(true).mode(mode).open(name))?;
    file.as_file_mut().write_all(output.bytes)?;
    // A file system may report a lack of room only now, and the old file must outlive that.
    if replaces {
        file.as_file().sync_data()?;
    }
    Ok((file.into_temp_path(), place))
}

/// Makes a hidden file in the folder of `place`.
fn beside<T>(place: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".modelc").make_in(folder(place), make)
}

/// Nothing where the folder cannot be locked, which is no reason not to write.
fn lock(folder: &Path) -> Option<File> {
    let (folder, start) = (File::open(folder).ok()?, Instant::now());
    while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LONGEST_WAIT {
        thread::sleep(Duration::from_millis(1));
    }
    Some(folder)
}

/// `old` is a second name for the file that was at `place`.
fn restore(old: io::Result<TempPath>, place: PathBuf) {
    match old {
        Ok(old) => _ = old.persist(place),
        Err(error) if error.kind() == io::ErrorKind::NotFound => _ = fs::remove_file(place),
        Err(_) => {}
    }
}

fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::machine(format!("cannot write {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_change_together_or_not_at_all_and_links_survive() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, fresh, blocked] = ["file", "link", "fresh", "blocked"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::create_dir(&blocked).unwrap();
        let ordinary = fs::metadata(&file).unwrap().mode();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        write(&[&link, &fresh, &blocked].map(|path| Output::plain(path, b"new"))).unwrap_err();
        assert_eq!(fs::read(&file).unwrap(), b"old");
        write(&[Output::plain(&link, b"new")]).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert!(link.is_symlink() && same(&link, &file));
        assert_eq!(fs::metadata(&file).unwrap().mode(), ordinary);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }

    #[test]
    fn of_several_writers_one_leaves_all_its_files() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["a", "b", "c"].map(|name| folder.path().join(name));
        for _ in 0..20 {
            thread::scope(|scope| {
                for writer in 0..4 {
                    let paths = paths.each_ref();
                    scope.spawn(move || {
                        let bytes = [writer];
                        write(&paths.map(|path| Output::plain(path, &bytes))).unwrap();
                    });
                }
            });
            let [a, b, c] = paths.each_ref().map(|path| fs::read(path).unwrap());
            assert!(a == b && b == c, "{a:?} {b:?} {c:?}");
        }
    }
}
