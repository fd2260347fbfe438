//! The public error, which hides the inner crates' own.

pub use coco::ErrorKind;

/// A failure, which displays as a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) coco::Error);

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Who is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

#[doc(hidden)]
impl From<Error> for coco::Error {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// Does the work of a public function, so that no panic leaves the crate.
pub(crate) fn guard<T>(work: impl FnOnce() -> coco::Result<T>) -> Result<T> {
    phase::catch_panic(work).map_err(Error)
}
