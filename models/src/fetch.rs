//! Fetches the manifest's files into the user's cache folder. A file is handed out only if its checksum is right.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use zip::ZipArchive;

use crate::manifest::{Entry, MANIFEST, Wheel};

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
        unpack(entry.wheel, &folder)?;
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

/// Takes every file of the manifest out of a wheel, so that the wheel is downloaded once.
fn unpack(wheel: Wheel, folder: &Path) -> io::Result<()> {
    let download = tempfile::tempdir_in(folder)?;
    // The wheel is never installed, so every machine asks for the same one.
    run(Command::new("python3")
        .args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11"])
        .args(["2014", "_2_28", "_2_35"].map(|library| format!("--platform=manylinux{library}_x86_64")))
        .arg("--dest")
        .arg(download.path())
        .arg(format!("{}=={}", wheel.package, wheel.version)))?;
    let file = fs::read_dir(download.path())?.next().ok_or_else(|| io::Error::other("pip downloaded nothing"))??;
    let mut archive = ZipArchive::new(File::open(file.path())?)?;
    for entry in MANIFEST.iter().filter(|entry| entry.wheel == wheel) {
        let mut bytes = Vec::new();
        archive.by_name(entry.path)?.read_to_end(&mut bytes)?;
        let found = sha256(&bytes);
        if found != entry.sha256 {
            return Err(io::Error::other(format!("{} has checksum {found}, not {}", entry.path, entry.sha256)));
        }
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&bytes)?;
        file.persist(place(folder, entry))?;
    }
    Ok(())
}
