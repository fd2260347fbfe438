//! The public error, which hides the inner crates' own.

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is wrong.
    Usage,
    /// The file is missing, is no model, or breaks its format's rules.
    Invalid,
    /// The model is valid, but needs something that modelc lacks.
    Unsupported,
    /// No room, no permission or a missing tool.
    Machine,
    /// A fault in modelc.
    Bug,
}

/// A failure, which displays as a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) coco::Error);

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Who is at fault.
    pub fn kind(&self) -> ErrorKind {
        match self.0.kind {
            coco::ErrorKind::Usage => ErrorKind::Usage,
            coco::ErrorKind::Invalid => ErrorKind::Invalid,
            coco::ErrorKind::Unsupported => ErrorKind::Unsupported,
            coco::ErrorKind::Machine => ErrorKind::Machine,
            coco::ErrorKind::Bug => ErrorKind::Bug,
        }
    }
}

/// Does the work of a public function, so that no panic leaves the crate.
pub(crate) fn guard<T>(work: impl FnOnce() -> coco::Result<T>) -> Result<T> {
    phase::catch_panic(work).map_err(Error)
}
