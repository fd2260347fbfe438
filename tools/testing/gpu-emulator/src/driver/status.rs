//! `CUresult`: the codes, their names, and the code for each kind of fault.

use std::ffi::c_char;

use super::Out;
use crate::fault::{Fault, FaultKind};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

macro_rules! statuses {
    ($($code:literal $name:ident $text:literal)*) => {
        impl Status {
            pub const SUCCESS: Self = Self(0);
            $(pub const $name: Self = Self($code);)*

            /// The name and the description, each with a terminator.
            fn words(self) -> Option<[&'static str; 2]> {
                match self {
                    Self::SUCCESS => Some(["CUDA_SUCCESS\0", "no error\0"]),
                    $(Self::$name => Some([concat!("CUDA_ERROR_", stringify!($name), "\0"), concat!($text, "\0")]),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    1 INVALID_VALUE "invalid argument"
    2 OUT_OF_MEMORY "out of memory"
    3 NOT_INITIALIZED "the driver is not initialised"
    100 NO_DEVICE "no CUDA device"
    101 INVALID_DEVICE "invalid device ordinal"
    200 INVALID_IMAGE "the module is not PTX text"
    201 INVALID_CONTEXT "invalid device context"
    218 INVALID_PTX "the PTX does not compile"
    222 UNSUPPORTED_PTX_VERSION "the PTX is too new for the driver"
    400 INVALID_HANDLE "invalid resource handle"
    401 ILLEGAL_STATE "the operation is not valid in this state"
    500 NOT_FOUND "named symbol not found"
    700 ILLEGAL_ADDRESS "a kernel accessed an illegal address"
    702 LAUNCH_TIMEOUT "a kernel ran for too long"
    709 CONTEXT_IS_DESTROYED "the context is destroyed"
    715 ILLEGAL_INSTRUCTION "a kernel ran an illegal instruction"
    716 MISALIGNED_ADDRESS "a kernel accessed a misaligned address"
    719 LAUNCH_FAILED "a kernel failed"
    801 NOT_SUPPORTED "operation not supported"
    900 STREAM_CAPTURE_UNSUPPORTED "the operation is not allowed during capture"
    901 STREAM_CAPTURE_INVALIDATED "an earlier error spoiled the capture"
    908 STREAM_CAPTURE_WRONG_THREAD "another thread began the capture"
    999 UNKNOWN "unknown error"
}

/// A code, and a message where the code alone would leave the caller guessing.
pub struct Failure {
    pub status: Status,
    pub message: Option<String>,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Status {
    pub fn because<T>(self, message: impl Into<String>) -> Outcome<T> {
        Err(Failure { status: self, message: Some(message.into()) })
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self { status, message: None }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let status = match fault.kind {
            FaultKind::InvalidPtx => Status::INVALID_PTX,
            FaultKind::UnsupportedVersion => Status::UNSUPPORTED_PTX_VERSION,
            FaultKind::NotFound => Status::NOT_FOUND,
            FaultKind::OutOfMemory => Status::OUT_OF_MEMORY,
            FaultKind::InvalidValue => Status::INVALID_VALUE,
            FaultKind::OutOfBounds => Status::ILLEGAL_ADDRESS,
            FaultKind::Misaligned => Status::MISALIGNED_ADDRESS,
            FaultKind::DivergentBarrier | FaultKind::MissingLanes => Status::ILLEGAL_INSTRUCTION,
            FaultKind::Timeout => Status::LAUNCH_TIMEOUT,
            FaultKind::Unwritten | FaultKind::Race | FaultKind::NonCoherent | FaultKind::Trap => Status::LAUNCH_FAILED,
        };
        Self { status, message: Some(fault.to_string()) }
    }
}

fn describe(status: Status, which: usize, text: Out<*const c_char>) -> Status {
    let words = status.words();
    let stored = text.set(words.map_or(std::ptr::null(), |words| words[which].as_ptr().cast()));
    if stored.is_ok() && words.is_some() { Status::SUCCESS } else { Status::INVALID_VALUE }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: Out<*const c_char>) -> Status {
    describe(status, 0, name)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, text: Out<*const c_char>) -> Status {
    describe(status, 1, text)
}
