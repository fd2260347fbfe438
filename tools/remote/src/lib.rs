//! Loads any library that the tools can run: this machine's own as it is, and a module for the web through Node.
//!
//! Each session of such a library is a child process. A message is JSON, and then its tensors' bytes.

mod details;
mod node;
mod process;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use coco::{Error, Result};
use modelc_runtime::{Library, Tensor};

pub use details::details;
use node::Node;
use process::{Process, Remote};

/// Whether the library runs in another process.
pub fn is_remote(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\0asm"
}

/// The file may be removed afterwards. `refusal` words a failure of the system's loader.
///
/// # Safety
/// As for [`Library::load`].
pub unsafe fn load(path: &Path, prefix: &str, refusal: impl Fn(modelc_runtime::Error) -> Error) -> Result<Library> {
    if !is_remote(path) {
        // SAFETY: the caller's promise.
        return unsafe { Library::load_with_prefix(path, prefix) }.map_err(refusal);
    }
    let (node, details) = Node::prepare(path)?;
    let entries = details::entries(&details).ok_or_else(|| details::damaged(path))?;
    Ok(Library::remote(Box::new(Remote::new(node, entries.clone())), entries, details.to_string()))
}

/// Says who is at fault for a failure to load or run a library.
pub fn from_runtime(error: modelc_runtime::Error) -> Error {
    match error.kind() {
        modelc_runtime::ErrorKind::BadArgument | modelc_runtime::ErrorKind::BadValue => Error::usage(error.to_string()),
        modelc_runtime::ErrorKind::Load => Error::invalid(error.to_string()),
        _ => Error::machine(error.to_string()),
    }
}

/// What a remote library's own process measured.
pub struct Round {
    pub load_seconds: f64,
    /// Of each run.
    pub seconds: Vec<f64>,
    /// How far loading and the first run raised the resident memory.
    pub peak_bytes: u64,
}

/// Loads a remote library, and runs its main entry for about this long and at least so often.
pub fn time(path: &Path, inputs: &[Tensor], threads: usize, (length, runs): (Duration, usize)) -> Result<Round> {
    let node = Node::prepare(path)?.0;
    let round =
        Process::start(node.command(threads as u32, 0)).and_then(|mut process| process.time(inputs, length, runs));
    round.map_err(|failure| Error::machine(failure.message))
}
