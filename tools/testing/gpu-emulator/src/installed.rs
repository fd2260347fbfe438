//! Makes the shared build of this crate the driver of a test's process.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::Library;

/// Where Cargo puts the shared build for the tests of a crate that depends on this one.
pub fn shared_build() -> PathBuf {
    std::env::current_exe().expect("a test knows its file").with_file_name("libmodelc_gpu_emulator.so")
}

/// The turn of one test with the driver, so that what the counters gain is its own.
pub struct Installed(MutexGuard<'static, Library>);

impl Installed {
    /// Its soname is `libcuda.so.1`, so from the first turn on a library that asks for the driver gets this one.
    pub fn take_turn() -> Installed {
        static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| {
            // SAFETY: the library has no initialisers of its own.
            Mutex::new(unsafe { Library::new(shared_build()) }.expect("the emulator is built"))
        });
        Installed(LIBRARY.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The kernels that have run in this process.
    pub fn launches(&self) -> u64 {
        // SAFETY: `driver` exports the function with this type.
        unsafe { self.0.get::<extern "C" fn() -> u64>("emulator_launches").expect("it is exported")() }
    }
}
