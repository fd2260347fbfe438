//! The structures and functions of `modelc.h`, as Rust sees them. They serve the project's own crates and wrappers, and
//! are no part of the public interface.

#![allow(missing_docs)]

use std::ffi::{CStr, c_char, c_void};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr;

pub const VERSION: u32 = 1;
pub const HOST: i32 = 0;
pub const CUDA: i32 = 1;
pub const ON_ANY: u32 = 0;
pub const ON_CPU: u32 = 1;
pub const ON_CUDA: u32 = 2;

#[repr(C)]
pub struct Port {
    pub name: *const c_char,
    pub dims: *const i64,
    pub dim_names: *const *const c_char,
    pub rank: i32,
    pub dtype: i32,
    pub scale: f32,
    pub zero_point: i32,
}

#[repr(C)]
pub struct Entry {
    pub name: *const c_char,
    pub inputs: *const Port,
    pub outputs: *const Port,
    pub input_count: u32,
    pub output_count: u32,
}

#[repr(C)]
pub struct Model {
    pub abi: u32,
    pub entry_count: u32,
    pub entries: *const Entry,
    pub details: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tensor {
    pub data: *const u8,
    pub bytes: usize,
    pub dims: *const i64,
    pub rank: i32,
    pub dtype: i32,
    pub memory: i32,
}

#[repr(C)]
pub struct Options {
    pub size: u32,
    pub threads: u32,
    pub run_on: u32,
    pub device: u32,
    pub stream: *mut c_void,
    pub chosen: *mut u32,
    pub share_with: Session,
    pub parallel_for: Option<ParallelFor>,
    pub parallel_context: *const c_void,
    pub seed: u64,
}

pub type Task = unsafe extern "C" fn(*mut c_void, u32);
pub type ParallelFor = unsafe extern "C" fn(*const c_void, Task, *mut c_void, u32);

pub type Session = *mut c_void;

pub struct Functions {
    pub describe: unsafe extern "C" fn() -> *const Model,
    pub create: unsafe extern "C" fn(*const Options, *mut Session) -> i32,
    pub run: unsafe extern "C" fn(Session, u32, *const Tensor, *mut Tensor) -> i32,
    pub reset: unsafe extern "C" fn(Session) -> i32,
    pub error: unsafe extern "C" fn(Session) -> *const c_char,
    pub destroy: unsafe extern "C" fn(Session),
}

/// What runs a library's sessions: its own functions, or another process that has them.
///
/// # Safety
/// The methods give what their namesakes in `modelc.h` give, and their callers keep its rules.
#[allow(clippy::missing_safety_doc)]
pub unsafe trait Code: Send + Sync + UnwindSafe + RefUnwindSafe {
    unsafe fn create(&self, options: &Options, session: &mut Session) -> i32;
    unsafe fn run(&self, session: Session, entry: u32, inputs: &[Tensor], outputs: &mut [Tensor]) -> i32;
    unsafe fn reset(&self, session: Session) -> i32;
    unsafe fn error(&self, session: Session) -> String;
    unsafe fn destroy(&self, session: Session);
}

// SAFETY: each method is its namesake, under the caller's promise.
unsafe impl Code for Functions {
    unsafe fn create(&self, options: &Options, session: &mut Session) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { (self.create)(options, session) }
    }

    unsafe fn run(&self, session: Session, entry: u32, inputs: &[Tensor], outputs: &mut [Tensor]) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { (self.run)(session, entry, inputs.as_ptr(), outputs.as_mut_ptr()) }
    }

    unsafe fn reset(&self, session: Session) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { (self.reset)(session) }
    }

    unsafe fn error(&self, session: Session) -> String {
        // SAFETY: the caller's promise, and a message has an end.
        unsafe { string((self.error)(session)) }.unwrap_or_default()
    }

    unsafe fn destroy(&self, session: Session) {
        // SAFETY: the caller's promise.
        unsafe { (self.destroy)(session) }
    }
}

impl Tensor {
    /// An output that asks for the session's storage.
    pub const LENT: Tensor = Tensor { data: ptr::null(), bytes: 0, dims: ptr::null(), rank: 0, dtype: 0, memory: HOST };
}

/// A C array, which may be null when it is empty.
///
/// # Safety
/// `first` points at `count` values that stay unchanged for `'a`.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// A copy of a C string, or `None` for null.
///
/// # Safety
/// `text` is null or ends with a zero byte.
pub unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
