//! Runs the lld that the feature `static` puts inside the program, one link at a time.

use std::ffi::{CString, OsString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, PoisonError};

use coco::{Error, Result};

use super::lld::Outcome;

#[repr(C)]
struct LldResult {
    linked: bool,
    can_run_again: bool,
}

type Callback = unsafe extern "C" fn(context: *mut c_void, text: *const u8, length: usize);

unsafe extern "C" {
    /// See `static/lld.cpp`.
    fn modelc_lld(arguments: *const *const c_char, count: usize, callback: Callback, context: *mut c_void)
    -> LldResult;
}

/// Whether lld may run again. It keeps its state in globals, so a link holds this lock.
static USABLE: Mutex<bool> = Mutex::new(true);

/// # Safety
///
/// `message` is a `String` that nothing else is using, and `text` has `length` bytes.
unsafe extern "C" fn append(message: *mut c_void, text: *const u8, length: usize) {
    // SAFETY: the caller promises both.
    let (message, text) = unsafe { (&mut *message.cast::<String>(), std::slice::from_raw_parts(text, length)) };
    message.push_str(&String::from_utf8_lossy(text));
}

pub(super) fn run(arguments: &[OsString]) -> Result<Outcome> {
    let words = [&b"lld"[..]].into_iter().chain(arguments.iter().map(|word| word.as_bytes()));
    let words: Vec<_> = words.map(CString::new).collect::<Result<_, _>>().map_err(|e| Error::usage(e.to_string()))?;
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    let mut usable = USABLE.lock().unwrap_or_else(PoisonError::into_inner);
    if !*usable {
        return Err(Error::bug("the linker cannot run again after its last failure"));
    }
    let mut message = String::new();
    // SAFETY: the strings are counted and outlive the call, as does `message`, and the lock keeps other links out.
    let result = unsafe { modelc_lld(pointers.as_ptr(), pointers.len(), append, (&raw mut message).cast()) };
    *usable = result.can_run_again;
    Ok(Outcome { is_linked: result.linked, message: message.trim().into(), is_crash: !result.can_run_again })
}
