//! `modelc run` over a folder: one result for each of its entries, going on past those that fail.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use coco::{Error, Result};
use indicatif::ProgressDrawTarget;
use samples::listing::Member;
use serde_json::json;

use super::Runner;
use super::outputs::{self, Destination};
use crate::compile::Shown;
use crate::{print, progress};

/// Stands for an entry's name in that of an output.
const STAR: u8 = b'*';

/// Whether the path names one file for each entry: it is a folder, or has a star.
pub fn is_pattern(path: &Path) -> bool {
    let starred = path.file_name().is_some_and(|name| name.as_bytes().contains(&STAR));
    starred || path.is_dir() || path.extension().is_none()
}

/// What has been shown, unless it is JSON, and the error for the entries that failed.
pub fn run(runner: &mut Runner, members: Vec<Member>, destinations: &[Destination]) -> Result<(Shown, Result<()>)> {
    if let Some(one) = destinations.iter().find(|destination| !is_pattern(&destination.path)) {
        let advice = "give -o a folder, or a name with a star, such as 'masks/*.png'";
        return Err(Error::usage(format!(
            "the folder holds several samples, but {} is one file; {advice}",
            one.path.display()
        )));
    }
    let entries: Vec<PathBuf> = members.iter().flat_map(|member| member.entry.clone()).collect();
    let all: Vec<Vec<Destination>> =
        names(&entries).iter().map(|name| destinations.iter().map(|each| each.for_entry(name)).collect()).collect();
    let read = members.iter().flat_map(|member| member.sample.iter().flatten().flatten()).map(|origin| &origin.path);
    outputs::check(&all.concat(), read.chain(&entries).chain(&runner.read), true)?;

    let (bar, mut results, mut failures) = (progress::bar(ProgressDrawTarget::stderr()), Vec::new(), Vec::new());
    for (number, ((member, entry), destinations)) in members.into_iter().zip(&entries).zip(&all).enumerate() {
        progress::show(&bar, &print::name(&entry.to_string_lossy()), number as f64 / entries.len() as f64);
        let shown = member.sample.and_then(|sample| runner.run(&sample, destinations));
        let mut result = match shown {
            Ok(Shown::Json(json)) => json,
            Ok(Shown::Text(text)) => {
                bar.suspend(|| print::result(if number == 0 { text } else { format!("\n{text}") }))?;
                continue;
            }
            Err(error) => {
                let is_named = error.message.contains(&*entry.to_string_lossy());
                let error = if is_named { error } else { error.within(entry.display()) };
                bar.suspend(|| print::aside(&format!("error: {error}\n")));
                failures.push(error.kind);
                json!({ "error": error.message })
            }
        };
        result["file"] = entry.to_string_lossy().into();
        results.push(result);
    }
    bar.finish_and_clear();
    let failure =
        |&kind| Err(Error { kind, message: format!("{} of {} samples failed", failures.len(), entries.len()) });
    let shown =
        if runner.arguments.json { Shown::Json(json!({ "results": results })) } else { Shown::Text(String::new()) };
    Ok((shown, failures.first().map_or(Ok(()), failure)))
}

/// Each entry's stem, or its whole name where that would not tell it from another's.
fn names(entries: &[PathBuf]) -> Vec<&OsStr> {
    let mut stems: Vec<_> = entries.iter().map(|entry| entry.file_stem()).collect();
    stems.sort_unstable();
    let name = |entry: &PathBuf| {
        let next = stems.get(stems.partition_point(|stem| *stem < entry.file_stem()) + 1);
        next == Some(&entry.file_stem())
    };
    let chosen = entries.iter().map(|entry| if name(entry) { entry.file_name() } else { entry.file_stem() });
    chosen.map(Option::unwrap_or_default).collect()
}

impl Destination {
    fn for_entry(&self, name: &OsStr) -> Self {
        let own = self.path.file_name().unwrap_or_default().as_bytes();
        let path = match own.iter().position(|&byte| byte == STAR).filter(|_| !self.path.is_dir()) {
            Some(at) => {
                self.path.with_file_name(OsStr::from_bytes(&[&own[..at], name.as_bytes(), &own[at + 1..]].concat()))
            }
            None => {
                self.path.join(OsString::from_iter([name, if self.port.is_some() { ".npy" } else { ".npz" }.as_ref()]))
            }
        };
        Self { path, ..*self }
    }
}
