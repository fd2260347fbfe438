//! The C interface of the CUDA driver, over one [`Device`](crate::Device) behind one lock.
//!
//! The safety contract of each exported function is the one in `cuda.h`: a pointer is null or valid for its use.
//! Handles are numbers that are never reused, so a stale one is an error and not a crash.

#![allow(non_snake_case)]

mod contexts;
mod counters;
mod graphs;
mod kernels;
mod memory;
mod state;
mod status;
mod streams;
mod work;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use state::Driver;
use status::{Outcome, Status};

/// A context, module, function, stream, graph or event.
type Handle = usize;

fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::from_environment()));
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of an exported function, unless it is the call that is set to fail.
fn enter(name: &str, body: impl FnOnce(&mut Driver) -> Outcome) -> Status {
    let call = AssertUnwindSafe(|| {
        let driver = &mut *lock();
        let Err(failure) = driver.count_call(name).and_then(|()| body(driver)) else { return Status::SUCCESS };
        if let Some(message) = failure.message {
            driver.report(name, &message);
        }
        failure.status
    });
    catch_unwind(call).unwrap_or(Status::UNKNOWN)
}

/// For functions that need `cuInit`.
fn initialised(name: &str, body: impl FnOnce(&mut Driver) -> Outcome) -> Status {
    enter(name, |driver| if driver.initialised { body(driver) } else { Err(Status::NOT_INITIALIZED.into()) })
}

/// For functions that need a current context.
fn in_context(name: &str, body: impl FnOnce(&mut Driver) -> Outcome) -> Status {
    initialised(name, |driver| {
        driver.device.ordinal = contexts::current_device(driver)?;
        body(driver)
    })
}

/// A pointer through which a function returns a value. Only C callers make one.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Calls `make` only if there is a place for its result, so that nothing leaks.
    fn set_with(self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        if self.0.is_null() {
            return Err(Status::INVALID_VALUE.into());
        }
        let value = make()?;
        // SAFETY: the caller of the exported function passes null or a pointer that is valid for writing a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    fn set(self, value: T) -> Outcome {
        self.set_with(|| Ok(value))
    }
}
