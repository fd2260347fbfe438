//! A C program that includes only `model.h` and links only the library, which runs it as another host would.

use std::path::Path;
use std::process::Command;

use coco::evaluate::Tensor;
use coco::{Error, Result, Type};
use files::TempDir;

use crate::Host;

/// It loads the library of whichever folder it runs in.
pub struct Driver(TempDir);

impl Driver {
    /// The folder holds any library for the host, and its header.
    pub fn link(host: Host, folder: &Path) -> Result<Driver> {
        let own = files::temporary_folder()?;
        let (source, library) = (own.path().join("driver.c"), format!("./{}", host.library()));
        std::fs::write(&source, include_str!("driver.c")).unwrap();
        let mut compiler = host.compiler(folder);
        succeed(
            compiler
                .args(["-std=c99", "-Wextra", "-I."])
                .arg(&source)
                .args([&library, "-o"])
                .arg(source.with_extension("")),
        )?;
        Ok(Driver(own))
    }

    /// The outputs of one run after another, on one session. No `threads` means the default.
    pub fn run(&self, host: Host, folder: &Path, threads: usize, runs: &[Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let counts = [threads, runs.len()].into_iter().flat_map(usize::to_le_bytes);
        std::fs::write(folder.join("inputs"), Vec::from_iter(counts.chain(runs.iter().flatten().flat_map(encode))))
            .unwrap();
        succeed(host.program(&self.0.path().join("driver")).current_dir(folder))?;
        let stream = std::fs::read(folder.join("outputs")).unwrap();
        let mut rest = &stream[..];
        Ok(std::iter::from_fn(|| decode(&mut rest)).collect())
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().map_err(|error| Error::bug(format!("{command:?}: {error}")))?;
    let failure = || Error::bug(format!("{command:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr)));
    output.status.success().then_some(()).ok_or_else(failure)
}

fn encode(tensor: &Tensor) -> Vec<u8> {
    let words = [&[tensor.ty.code().into(), tensor.shape.len() as i64], &tensor.shape[..], &[tensor.data.len() as i64]];
    words.concat().into_iter().flat_map(i64::to_le_bytes).chain(tensor.data.iter().copied()).collect()
}

fn decode(stream: &mut &[u8]) -> Option<Tensor> {
    let mut word = || Some(i64::from_le_bytes(stream.split_off(..8)?.try_into().ok()?));
    let ty = Type::from_code(word()? as i32)?;
    let shape = (0..word()?).map(|_| word()).collect::<Option<_>>()?;
    let size = word()? as usize;
    Some(Tensor { ty, shape, data: stream.split_off(..size)?.to_vec().into() })
}
