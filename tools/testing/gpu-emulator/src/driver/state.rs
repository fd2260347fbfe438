//! The driver's settings and the objects that it has handed out.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io::Write;
use std::str::FromStr;

use super::Handle;
use super::graphs::Capture;
use super::status::{Outcome, Status};
use super::work::Work;
use crate::{Config, Device, Module};

/// Objects of one kind, each with the device in whose context it was made.
pub struct Table<T>(pub BTreeMap<Handle, (usize, T)>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn get(&mut self, handle: Handle, device: usize) -> Outcome<&mut T> {
        match self.0.get_mut(&handle) {
            Some((owner, object)) if *owner == device => Ok(object),
            Some(_) => Status::INVALID_HANDLE.because("the handle belongs to another context"),
            None => Status::INVALID_HANDLE.because("the handle is unknown or destroyed"),
        }
    }

    pub fn remove(&mut self, handle: Handle) -> Outcome<T> {
        match self.0.remove(&handle) {
            Some((_, object)) => Ok(object),
            None => Status::INVALID_HANDLE.because("the handle is unknown or destroyed"),
        }
    }
}

#[derive(Default)]
pub struct Objects {
    pub modules: Table<Module>,
    /// Each function's module and index in it.
    pub functions: Table<(Handle, usize)>,
    pub streams: Table<Option<Capture>>,
    pub graphs: Table<Vec<Work>>,
    pub executables: Table<Vec<Work>>,
    /// The clock when each was recorded.
    pub events: Table<Option<u64>>,
    /// Whether each allocation is pinned host memory, by its address.
    pub allocations: BTreeMap<u64, bool>,
}

#[derive(Default)]
pub struct Counters {
    pub launches: u64,
    pub graph_launches: u64,
    pub copied_bytes: u64,
}

pub struct Driver {
    pub device: Device,
    pub initialised: bool,
    /// How often each device's primary context is retained.
    pub retains: Vec<u64>,
    pub objects: Objects,
    pub counters: Counters,
    /// Every report is kept, so that a pointer to one stays valid on any thread.
    pub reports: Vec<CString>,
    /// The environment variables that make no sense, for `cuInit` to refuse.
    pub bad_settings: Vec<&'static str>,
    /// The function that is set to fail, and how many calls away that is.
    sabotage: Option<Sabotage>,
    next_handle: Handle,
}

struct Sabotage(String, u64);

impl FromStr for Sabotage {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (name, calls) = text.split_once(':').ok_or(())?;
        Ok(Self(unversioned(name).into(), calls.parse().ok().filter(|&calls| calls > 0).ok_or(())?))
    }
}

fn unversioned(name: &str) -> &str {
    name.trim_end_matches("_v2")
}

fn setting<T: FromStr>(name: &'static str, bad: &mut Vec<&'static str>) -> Option<T> {
    let value = std::env::var(name).ok().filter(|text| !text.is_empty())?.parse().ok();
    if value.is_none() {
        bad.push(name);
    }
    value
}

impl Driver {
    pub fn from_environment() -> Self {
        let (default, mut bad) = (Config::default(), Vec::new());
        let config = Config {
            capability: setting("MODELC_EMULATOR_CAPABILITY", &mut bad).unwrap_or(default.capability),
            driver: setting("MODELC_EMULATOR_DRIVER", &mut bad).unwrap_or(default.driver),
            memory: setting("MODELC_EMULATOR_MEMORY", &mut bad).unwrap_or(default.memory),
            ..default
        };
        Self {
            device: Device::new(config),
            initialised: false,
            retains: vec![0; setting::<u8>("MODELC_EMULATOR_DEVICES", &mut bad).unwrap_or(1).into()],
            objects: Objects::default(),
            counters: Counters::default(),
            reports: Vec::new(),
            sabotage: setting("MODELC_EMULATOR_FAIL", &mut bad),
            bad_settings: bad,
            next_handle: 0x10_0000,
        }
    }

    /// Fails if this is the call that `MODELC_EMULATOR_FAIL` names.
    pub fn count_call(&mut self, name: &str) -> Outcome {
        let Some(Sabotage(_, calls)) = self.sabotage.as_mut().filter(|s| s.0 == unversioned(name)) else {
            return Ok(());
        };
        *calls -= 1;
        if *calls > 0 {
            return Ok(());
        }
        self.sabotage = None;
        let status = if name.contains("Alloc") { Status::OUT_OF_MEMORY } else { Status::UNKNOWN };
        status.because("fails as MODELC_EMULATOR_FAIL asks")
    }

    pub fn report(&mut self, function: &str, message: &str) {
        let report = format!("{function}: {message}");
        // A closed standard error must not change the call's result.
        _ = writeln!(std::io::stderr(), "gpu-emulator: {report}");
        self.reports.push(CString::new(report.replace('\0', " ")).unwrap_or_default());
    }

    /// Adds an object to a table, in the current context.
    pub fn create<T>(&mut self, table: impl FnOnce(&mut Objects) -> &mut Table<T>, object: T) -> Handle {
        self.next_handle += 16;
        table(&mut self.objects).0.insert(self.next_handle, (self.device.ordinal, object));
        self.next_handle
    }

    /// Nanoseconds of pretended work: one for each instruction or 16 copied bytes, and a microsecond a launch.
    pub fn clock(&self) -> u64 {
        self.device.instructions() + self.counters.copied_bytes / 16 + self.counters.launches * 1000
    }
}
