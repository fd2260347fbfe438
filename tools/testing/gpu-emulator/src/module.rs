//! Loads a module: checks it against the device and the driver, and decodes every kernel.

use crate::decode;
use crate::device::Device;
use crate::fault::{Fault, FaultKind};
use crate::launch::{DEFAULT_SHARED_BYTES, most_shared_bytes};
use crate::program::Program;
use crate::ptx;

pub(crate) struct Kernel {
    pub program: Program,
    pub dynamic_shared_limit: usize,
}

/// The kernels of one PTX text.
pub struct Module {
    pub(crate) kernels: Vec<Kernel>,
    capability: u32,
}

impl Module {
    /// The names of the kernels, in the order of the text.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().map(|kernel| kernel.program.name.as_str())
    }

    /// Lets launches of a kernel have this much dynamic shared memory, as `cuFuncSetAttribute` does.
    pub fn allow_shared_bytes(&mut self, kernel: &str, bytes: usize) -> Result<(), Fault> {
        self.set_shared_limit(self.find(kernel)?, bytes)
    }

    pub(crate) fn find(&self, name: &str) -> Result<usize, Fault> {
        let missing = || Fault::new(FaultKind::NotFound, format!("the module has no kernel {name}"));
        self.kernels().position(|kernel| kernel == name).ok_or_else(missing)
    }

    pub(crate) fn set_shared_limit(&mut self, kernel: usize, bytes: usize) -> Result<(), Fault> {
        let Kernel { program, dynamic_shared_limit } = &mut self.kernels[kernel];
        let most = most_shared_bytes(self.capability);
        if bytes > most {
            let message =
                format!("kernel {} has room for {most} bytes of dynamic shared memory, not {bytes}", program.name);
            return Err(Fault::new(FaultKind::InvalidValue, message));
        }
        *dynamic_shared_limit = bytes;
        Ok(())
    }
}

/// The newest PTX that a driver compiles, both in their own numbering.
fn newest_version(driver: u32) -> u32 {
    match (driver / 1000, driver % 1000 / 10) {
        (..10, _) => 62,
        (10, minor) => 63 + minor,
        (12, minor @ 6..) => 79 + minor,
        (major, minor) => (major - 4) * 10 + minor,
    }
}

impl Device {
    pub fn load(&self, text: &str) -> Result<Module, Fault> {
        let source = ptx::parse(text)?;
        let (level, capability) = (source.level, self.config.capability);
        if level.version > newest_version(self.config.driver) {
            let (major, minor, driver) = (level.version / 10, level.version % 10, self.config.driver);
            let message = format!("PTX {major}.{minor} is too new for driver {driver}");
            return Err(Fault::new(FaultKind::UnsupportedVersion, message));
        }
        if level.architecture > capability {
            let message = format!("the target sm_{} is newer than the device's sm_{capability}", level.architecture);
            return Err(Fault::new(FaultKind::InvalidPtx, message));
        }
        let mut module = Module { kernels: Vec::new(), capability };
        for entry in &source.entries {
            if module.kernels().any(|name| name == entry.name) {
                return Err(Fault::ptx(entry.line, format!("the kernel {} is defined twice", entry.name)));
            }
            let program = decode::kernel(&source, entry)?;
            module.kernels.push(Kernel { dynamic_shared_limit: DEFAULT_SHARED_BYTES, program });
        }
        Ok(module)
    }
}
