//! `CUresult`: the codes, their names, and the code for each kind of fault.

use std::ffi::c_char;

use super::Out;
use crate::fault::{Fault, FaultKind};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

macro_rules! statuses {
    ($($code:literal $name:ident)*) => {
        impl Status {
            pub const SUCCESS: Self = Self(0);
            $(pub const $name: Self = Self($code);)*

            /// The name, with a terminator.
            fn name(self) -> Option<&'static str> {
                match self {
                    Self::SUCCESS => Some("CUDA_SUCCESS\0"),
                    $(Self::$name => Some(concat!("CUDA_ERROR_", stringify!($name), "\0")),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    1 INVALID_VALUE
    2 OUT_OF_MEMORY
    3 NOT_INITIALIZED
    100 NO_DEVICE
    101 INVALID_DEVICE
    200 INVALID_IMAGE
    201 INVALID_CONTEXT
    218 INVALID_PTX
    222 UNSUPPORTED_PTX_VERSION
    400 INVALID_HANDLE
    401 ILLEGAL_STATE
    500 NOT_FOUND
    700 ILLEGAL_ADDRESS
    702 LAUNCH_TIMEOUT
    709 CONTEXT_IS_DESTROYED
    715 ILLEGAL_INSTRUCTION
    716 MISALIGNED_ADDRESS
    719 LAUNCH_FAILED
    801 NOT_SUPPORTED
    900 STREAM_CAPTURE_UNSUPPORTED
    901 STREAM_CAPTURE_INVALIDATED
    908 STREAM_CAPTURE_WRONG_THREAD
    999 UNKNOWN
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

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, text: Out<*const c_char>) -> Status {
    let name = status.name();
    let stored = text.set(name.map_or(std::ptr::null(), |name| name.as_ptr().cast()));
    if stored.is_ok() && name.is_some() { Status::SUCCESS } else { Status::INVALID_VALUE }
}
