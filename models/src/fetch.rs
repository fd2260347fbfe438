//! Fetches the manifest's files into the user's cache folder. A file is handed out only if its checksum is right.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::manifest::{Entry, MANIFEST, Source};

/// The path of a file of the manifest, which is downloaded on first use.
pub fn fetch(name: &str) -> io::Result<PathBuf> {
    let entry = MANIFEST.iter().find(|entry| entry.name == name).ok_or_else(|| {
        let names: Vec<_> = MANIFEST.iter().map(|entry| entry.name).collect();
        io::Error::other(format!("no test file is named `{name}`; there are {}", names.join(", ")))
    })?;
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("the user has no cache folder"))?;
    let folder = cache.join("modelc/models");
    let _lock = lock(&folder)?;
    let path = place(&folder, entry);
    if !fs::read(&path).is_ok_and(|bytes| sha256(&bytes) == entry.sha256) {
        download(entry, &folder)?;
    }
    Ok(path)
}

/// Creates the folder and keeps other tests out of it until the result is dropped.
pub(crate) fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join("lock"))?;
    file.lock()?;
    Ok(file)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Runs a command, whose complaints become the error if it fails.
pub(crate) fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("{program} failed ({}):\n{}", output.status, String::from_utf8_lossy(&output.stderr))))
}

fn place(folder: &Path, entry: &Entry) -> PathBuf {
    folder.join(entry.name).with_extension(Path::new(entry.path).extension().unwrap_or_default())
}

fn download(entry: &Entry, folder: &Path) -> io::Result<()> {
    let scratch = tempfile::tempdir_in(folder)?;
    let (file, mut python) = (scratch.path().join("file"), Command::new("python3"));
    let keep = |entry: &Entry| match sha256(&fs::read(&file)?) {
        found if found == entry.sha256 => fs::rename(&file, place(folder, entry)),
        found => Err(io::Error::other(format!("{} has checksum {found}, not {}", entry.path, entry.sha256))),
    };
    match entry.source {
        Source::HuggingFace { repository, commit } => {
            let url = format!("https://huggingface.co/{repository}/resolve/{commit}/{}", entry.path);
            run(python.args(["-c", "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])", &url]).arg(&file))?;
            keep(entry)
        }
        Source::Wheel { package, version } => {
            // The wheel is never installed, so every machine asks for the same one.
            run(python
                .args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11"])
                .args(["2014", "_2_28", "_2_35"].map(|library| format!("--platform=manylinux{library}_x86_64")))
                .arg("--dest")
                .arg(scratch.path())
                .arg(format!("{package}=={version}")))?;
            let wheel = fs::read_dir(&scratch)?.next().ok_or_else(|| io::Error::other("pip downloaded nothing"))??;
            let mut archive = ZipArchive::new(File::open(wheel.path())?)?;
            // All of the manifest's files are taken out at once, so that the wheel is downloaded once.
            MANIFEST.iter().filter(|other| other.source == entry.source).try_for_each(|entry| {
                io::copy(&mut archive.by_name(entry.path)?, &mut File::create(&file)?)?;
                keep(entry)
            })
        }
    }
}
