//! The one error type of the compiler. Its kind says who is at fault, and so decides the exit status.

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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Usage, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.into() }
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unsupported, message: message.into() }
    }

    pub fn machine(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Machine, message: message.into() }
    }

    pub fn bug(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Bug, message: message.into() }
    }

    /// Puts the place of the fault, such as a node or a pass, before the message.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}
