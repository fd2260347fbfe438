//! Finds a library's variants, and the one that this machine runs, so that a second build can have the same kernels.

use std::path::Path;

use coco::spec::{Device, Spec};
use coco::{Error, Function, Module, Result};
use mim::World;
use modelc_compiler::stages;
use modelc_runtime::{Library, Options, Processor, Session};
use serde_json::Value;

pub struct Variants {
    /// In the library's order.
    pub specs: Vec<Spec>,
    /// The position of the one in use.
    pub running: usize,
}

impl Variants {
    /// Nothing for a library whose specs this compiler cannot read.
    pub fn of(session: &Session) -> Result<Option<Self>> {
        let Some(specs) = specs(session.library()) else { return Ok(None) };
        let device = if session.processor() == Processor::Cuda { Device::Cuda } else { Device::Cpu };
        let mut candidates = (0..specs.len()).filter(|&number| specs[number].device() == device).peekable();
        while let Some(running) = candidates.next() {
            if candidates.peek().is_none() || runs_here(&specs[running])? {
                return Ok(Some(Self { specs, running }));
            }
        }
        Ok(None)
    }

    pub fn running(&self) -> &Spec {
        &self.specs[self.running]
    }
}

fn specs(library: &Library) -> Option<Vec<Spec>> {
    let details: Value = serde_json::from_str(library.details()).ok()?;
    details["targets"].as_array()?.iter().map(|target| target["spec"].as_str()?.parse().ok()).collect()
}

/// A library without kernels makes the same checks of the processor and the driver as any other.
fn runs_here(spec: &Spec) -> Result<bool> {
    let module = Module { spec: spec.clone(), functions: vec![Function::default()] };
    let library = link(&[stages::emit(module, &Default::default())?], |_| Ok(()))?;
    Ok(library.session(&Options::default().threads(1)).is_ok())
}

/// Links the Worlds, lets `alter` change the file, and loads it.
pub(crate) fn link(worlds: &[World], alter: impl FnOnce(&Path) -> Result<()>) -> Result<Library> {
    let folder = files::temporary_folder()?;
    let path = folder.path().join("library.so");
    stages::link(worlds, &path)?;
    alter(&path)?;
    // SAFETY: modelc has just written the file, in a folder of its own, and removing a file leaves its mapping.
    unsafe { remote::load(&path, "modelc", |error| Error::machine(error.to_string())) }
}
