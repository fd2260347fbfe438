//! Runs lld: the one inside the program, or else the system's.

#[cfg(any(test, not(feature = "static")))]
use std::{ffi::OsString, io};

#[cfg(any(test, not(feature = "static")))]
use coco::{Error, Result};

#[cfg(feature = "static")]
pub(super) use super::built_in::run;

pub(super) struct Outcome {
    pub is_linked: bool,
    /// The linker's errors and warnings.
    pub message: String,
    /// Whether it died, rather than report an error.
    pub is_crash: bool,
}

/// The linker on `PATH` comes before that of the LLVM which this crate was built with.
#[cfg(not(feature = "static"))]
pub(super) fn run(arguments: &[OsString]) -> Result<Outcome> {
    spawn("ld.lld-22", concat!(env!("LLVM_FOLDER"), "/bin/ld.lld"), arguments)
}

#[cfg(any(test, not(feature = "static")))]
fn spawn(linker: &str, second: &str, arguments: &[OsString]) -> Result<Outcome> {
    let start = |linker| std::process::Command::new(linker).args(arguments).output();
    let output = start(linker)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { start(second) } else { Err(error) })
        .map_err(|error| {
            Error::machine(format!("cannot run the linker {linker}: {error}; install it (Debian: lld-22)"))
        })?;
    let (status, printed) = (output.status, String::from_utf8_lossy(&output.stderr));
    let ending = if status.success() { String::new() } else { format!("the linker ended with {status}: ") };
    Ok(Outcome { is_linked: status.success(), message: ending + printed.trim(), is_crash: status.code().is_none() })
}

#[cfg(test)]
mod tests {
    use coco::ErrorKind;

    use super::*;

    #[test]
    fn a_missing_linker_says_what_to_install() {
        let error = spawn("no-linker", "no-other-linker", &[]).err().unwrap();
        assert!(error.kind == ErrorKind::Machine && error.message.contains("lld-22"), "{error}");
    }
}
