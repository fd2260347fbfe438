//! A temporary folder, and commands that run in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use ndarray::ArrayD;
use ndarray_npy::{ReadableElement, WriteNpyExt};
use serde_json::Value;
use tempfile::TempDir;

use crate::onnx::{F32, model};

pub struct Folder(TempDir);

impl Folder {
    /// A folder with `model.onnx`, a Relu from `x` to `y`, of shape [2, 3].
    pub fn new() -> Self {
        Self::with(model(&["Relu"], F32, &[("x", "y")], "2,3"))
    }

    pub fn with(model: Vec<u8>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("model.onnx", model);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// A program that runs a shell command.
    pub fn write_program(&self, name: &str, command: &str) {
        self.write(name, format!("#!/bin/sh\n{command}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write_npy(&self, name: &str, array: &impl WriteNpyExt) {
        ndarray_npy::write_npy(self.path(name), array).unwrap();
    }

    pub fn read_npy<T: ReadableElement>(&self, name: &str) -> ArrayD<T> {
        ndarray_npy::read_npy(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Spaces separate the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_modelc"));
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    /// Checks the status, and gives standard output and standard error.
    #[track_caller]
    pub fn exits(&self, line: &str, status: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "modelc {line}\n{out}{error}");
        (out, error)
    }

    /// Gives standard output. A success says nothing on a standard error that is no terminal.
    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        let (out, error) = self.exits(line, 0);
        assert_eq!(error, "", "modelc {line}");
        out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{line} --json"))).unwrap()
    }

    /// Checks that the command fails with this status and cause, and leaves no new file.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, cause: &str) {
        let before = self.names();
        let (out, error) = self.exits(line, status);
        assert!(out.is_empty() && error.contains(cause) && !error.contains("panicked"), "modelc {line}\n{out}{error}");
        assert_eq!(self.names(), before, "modelc {line}");
    }
}

/// What another program prints. It must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{out}{error}", output.status);
    out
}
