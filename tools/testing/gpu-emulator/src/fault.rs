//! What can go wrong in loading a module, moving memory or running a kernel, and where.

use std::fmt;

/// The kinds of fault that a test may expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Malformed or unknown PTX, or PTX that is too new for its own target or for the device.
    InvalidPtx,
    /// A PTX version that the driver does not know.
    UnsupportedVersion,
    /// No kernel has that name.
    NotFound,
    OutOfMemory,
    /// A request from the host is wrong: a launch past the limits, or a copy outside an allocation.
    InvalidValue,
    OutOfBounds,
    Misaligned,
    /// A read of global or shared memory that nothing has written.
    Unwritten,
    /// Two accesses that nothing orders, at least one of them a write.
    Race,
    /// One launch both writes some bytes and reads them with `ld.global.nc`.
    NonCoherent,
    DivergentBarrier,
    /// A warp operation needs a lane that does not execute it.
    MissingLanes,
    Trap,
    /// A warp runs past [`Config::patience`](crate::Config::patience).
    Timeout,
}

/// The thread and the instruction at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub kernel: String,
    /// The line of the PTX text, from 1.
    pub line: u32,
    pub block: u32,
    pub thread: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "kernel {}, PTX line {}, block {}, thread {}", self.kernel, self.line, self.block, self.thread)
    }
}

/// A refused request or a failed launch.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// Present when a running kernel is at fault.
    pub place: Option<Box<Place>>,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), place: None }
    }

    pub(crate) fn ptx(line: u32, message: impl fmt::Display) -> Self {
        Self::new(FaultKind::InvalidPtx, format!("PTX line {line}: {message}"))
    }
}

/// A fault in one lane of the running warp, before the launch gives it a place.
pub(crate) struct LaneFault {
    pub kind: FaultKind,
    pub lane: usize,
    pub message: String,
}

/// Boxed so that the result of an instruction fits a register.
pub(crate) type Step<T = ()> = Result<T, Box<LaneFault>>;

#[cold]
pub(crate) fn fail<T>(kind: FaultKind, lane: usize, message: impl Into<String>) -> Step<T> {
    Err(Box::new(LaneFault { kind, lane, message: message.into() }))
}
