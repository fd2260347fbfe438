//! Loads any library that the tools can run: this machine's own as it is, a module for the web through Node, and a
//! microcontroller's through qemu.
//!
//! Each session of such a library is a child process. A request is 32-bit words and an answer a line of JSON, and the
//! tensors' bytes follow each.

mod details;
mod emulator;
mod node;
mod process;
mod server;

use std::path::Path;
use std::time::Duration;

use coco::{Error, Result};
use modelc_runtime::{Library, Tensor};
use serde_json::Value;

pub use details::details;
use process::{Process, Remote};
use server::Server;
pub use server::{is_emulated, is_remote};

/// The file may be removed afterwards. `refusal` words a failure of the system's loader.
///
/// # Safety
/// As for [`Library::load`].
pub unsafe fn load(path: &Path, prefix: &str, refusal: impl Fn(modelc_runtime::Error) -> Error) -> Result<Library> {
    if !is_remote(path) {
        // SAFETY: the caller's promise.
        return unsafe { Library::load_with_prefix(path, prefix) }.map_err(refusal);
    }
    let (server, details) = Server::prepare(path, prefix)?;
    let entries = details::entries(&details).ok_or_else(|| details::damaged(path))?;
    Ok(Library::remote(Box::new(Remote::new(server, entries.clone())), entries, details.to_string()))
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

fn measure(
    server: &Server,
    inputs: &[Tensor],
    threads: usize,
    (length, runs): (Duration, usize),
) -> Result<(Value, Value)> {
    let measured = Process::start(server, threads as u32, 0)
        .and_then(|(mut process, loading)| Ok((loading, process.measure(inputs, length, runs)?)));
    measured.map_err(|failure| Error::machine(failure.message))
}

/// Loads a module for the web, and runs its main entry for about this long and at least so often.
pub fn time(path: &Path, inputs: &[Tensor], threads: usize, length: (Duration, usize)) -> Result<Round> {
    let (loading, answer) = measure(&Server::prepare(path, "")?.0, inputs, threads, length)?;
    Ok(Round {
        load_seconds: loading["seconds"].as_f64().unwrap_or_default(),
        seconds: answer["seconds"].as_array().into_iter().flatten().filter_map(Value::as_f64).collect(),
        peak_bytes: answer["peak"].as_u64().unwrap_or_default(),
    })
}

/// The instructions of one run of a microcontroller's main entry.
pub fn count(path: &Path, prefix: &str, inputs: &[Tensor]) -> Result<u64> {
    let server = Server::prepare(path, prefix)?.0;
    let Server::Emulator(emulator) = &server else { return Err(Error::bug("only an emulator counts instructions")) };
    let (_, answer) = measure(&server, inputs, 1, (Duration::ZERO, 1))?;
    Ok(emulator.instructions(answer["ticks"].as_f64().unwrap_or_default()))
}
