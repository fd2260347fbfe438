//! Makes `fork` wait for the calls in progress, so that a child inherits every session between calls and unlocked.

use std::cell::Cell;
use std::io;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use pyo3::prelude::*;

/// Calls hold it for reading, and a fork for writing.
static FORK_LOCK: RwLock<()> = RwLock::new(());

thread_local! {
    static FORK_GUARD: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

extern "C" fn before_fork() {
    // A GPU's driver may fork from within a call, to start a helper program, and must not wait for itself.
    if !IS_CALLING.get() {
        FORK_GUARD.set(Some(FORK_LOCK.write().unwrap_or_else(PoisonError::into_inner)));
    }
}

extern "C" fn after_fork() {
    FORK_GUARD.set(None);
}

pub fn register_handlers() -> io::Result<()> {
    // SAFETY: the handlers only take and release a lock, and Python never unloads an extension.
    match unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Does work without the GIL, and with no fork meanwhile. The work must not take the GIL, which a waiting fork holds.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| {
        let _guard = FORK_LOCK.read();
        IS_CALLING.set(true);
        let result = work();
        IS_CALLING.set(false);
        result
    })
}
