//! Starts the compiler's threads, so that a machine that refuses them gives an error and not a panic.

use std::error::Error as _;
use std::sync::OnceLock;

use coco::{Error, Result};

/// Starts the pool that passes and code generation share, unless the program has one.
pub(crate) fn start_pool() -> Result<()> {
    // The global pool gets one try. The only failure without a cause is that it runs already.
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let start = || match rayon::ThreadPoolBuilder::new().build_global() {
        Err(error) if error.source().is_some() => Err(refused(error)),
        _ => Ok(()),
    };
    if rayon::current_thread_index().is_some() { Ok(()) } else { STARTED.get_or_init(start).clone() }
}

pub(crate) fn refused(cause: impl std::error::Error) -> Error {
    Error::machine(format!("cannot start a thread: {cause}; ask for fewer with RAYON_NUM_THREADS"))
}
