//! What can go wrong in loading and running a library.

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file is missing, is cut short or is no library of modelc's.
    Load,
    /// An entry, port, type, shape or buffer size is wrong.
    BadArgument,
    /// The data is at fault, such as an index out of range. The session stays usable.
    BadValue,
    /// The system refused memory.
    NoMemory,
    /// This machine lacks the instructions, driver or GPU that the library needs.
    Unsupported,
    /// The GPU or its driver failed.
    DeviceFault,
    /// The library gave a status that is newer than this crate.
    Other,
}

/// A failure, which displays as a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The cause, for callers that treat some differently.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    pub(crate) fn bad_argument(message: String) -> Self {
        Self::new(ErrorKind::BadArgument, message)
    }

    pub(crate) fn from_status(status: i32, message: String) -> Self {
        let kind = match status {
            1 => ErrorKind::BadArgument,
            2 => ErrorKind::BadValue,
            3 => ErrorKind::NoMemory,
            4 => ErrorKind::Unsupported,
            5 => ErrorKind::DeviceFault,
            _ => ErrorKind::Other,
        };
        Self { kind, message }
    }
}
