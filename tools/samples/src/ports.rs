//! Matches `[NAME=]VALUE` flags with ports. Names and values may both hold `=`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coco::{Error, Result};
use modelc_runtime::Port;

/// Each flag's port and file. A flag without a name takes the first port that no other flag has.
pub fn assign_all<'a>(flags: &'a [OsString], ports: &[Port], noun: &str) -> Result<Vec<(usize, &'a Path)>> {
    let named = |flag: &'a OsString| {
        let files = ports.iter().map(|port| flag.as_bytes().strip_prefix(port.name.as_bytes())?.strip_prefix(b"="));
        files.enumerate().filter_map(|(port, file)| Some((port, file?))).min_by_key(|(_, file)| file.len())
    };
    let taken: Vec<_> = flags.iter().filter_map(named).map(|(port, _)| port).collect();
    let mut free = (0..ports.len()).filter(|port| !taken.contains(port));
    let assign = |flag: &'a OsString| {
        if let Some((port, file)) = named(flag) {
            return Ok((port, Path::new(OsStr::from_bytes(file))));
        }
        // An `=` is part of a path only where the path shows it: the file or its folder exists, or a `./` leads.
        let (path, flag) = (Path::new(flag), flag.to_string_lossy());
        let in_folder = path.parent().is_some_and(Path::is_dir);
        if let Some((name, _)) = flag.rsplit_once('=').filter(|_| !path.exists() && !in_folder) {
            return Err(unknown(name, ports, noun));
        }
        // The only output may be saved in several forms.
        let port = free.next().or((ports.len() == 1).then_some(0));
        let surplus = || Error::usage(format!("no {noun} is left for {flag}; the {noun}s are {}", names(ports)));
        Ok((port.ok_or_else(surplus)?, path))
    };
    flags.iter().map(assign).collect()
}

/// Each port's file, if it has one.
pub fn assign<'a>(flags: &'a [OsString], ports: &[Port], noun: &str) -> Result<Vec<Option<&'a Path>>> {
    let mut files = vec![None; ports.len()];
    for (port, file) in assign_all(flags, ports, noun)? {
        if files[port].replace(file).is_some() {
            return Err(Error::usage(format!("{noun} `{}` is given twice", ports[port].name)));
        }
    }
    Ok(files)
}

pub fn unknown(name: &str, ports: &[Port], noun: &str) -> Error {
    Error::usage(format!("there is no {noun} `{name}`; the {noun}s are {}", names(ports)))
}

pub fn names(ports: &[Port]) -> String {
    ports.iter().map(|port| format!("`{}`", port.name)).collect::<Vec<_>>().join(", ")
}
