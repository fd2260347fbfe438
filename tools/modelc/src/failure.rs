//! Turns every failure, panics included, into a message and an exit status.

use std::process::ExitCode;
use std::sync::OnceLock;

use coco::{Error, ErrorKind, Result};

use crate::print;

/// Where in the source the first panic happened.
static PANIC_PLACE: OnceLock<String> = OnceLock::new();

pub fn exit_status(verb: impl FnOnce() -> Result<ExitCode>) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        PANIC_PLACE.get_or_init(|| panic.location().map_or(String::new(), |place| format!(" (at {place})")));
    }));
    phase::catch_panic(verb).unwrap_or_else(report)
}

pub fn report(error: Error) -> ExitCode {
    if error.kind == ErrorKind::Bug {
        let (place, version) = (PANIC_PLACE.get().map_or("", String::as_str), env!("CARGO_PKG_VERSION"));
        print::aside(&format!(
            "error: {error}{place}\nThis is a bug in modelc {version}. Please report it on the project's issue \
             tracker, with this message, the command and, if you can share it, the model.\n"
        ));
    } else {
        print::aside(&format!("error: {error}\n"));
    }
    ExitCode::from(match error.kind {
        ErrorKind::Usage => 2,
        ErrorKind::Invalid => 3,
        ErrorKind::Unsupported => 4,
        ErrorKind::Machine => 5,
        _ => 70,
    })
}
