//! The safe interface to an emulated GPU: memory, copies and launches. Everything completes before it returns.

use std::ops::Range;

use crate::fault::{Fault, FaultKind};
use crate::launch::Launch;
use crate::memory::{DEVICE_START, Order, Region, Regions};
use crate::module::Module;
use crate::ptx::Space;
use crate::run::{Surroundings, run};

/// The unmapped addresses after each allocation, which no 32-bit index of a small element can cross.
const GAP: u64 = 1 << 34;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The compute capability without its dot: 80 is `sm_80`.
    pub capability: u32,
    /// As `cuDriverGetVersion` gives it: 12090 is CUDA 12.9.
    pub driver: u32,
    /// The bytes of device memory.
    pub memory: usize,
    /// How many instructions one warp may run before its launch counts as hung.
    pub patience: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { capability: 90, driver: 12090, memory: 4 << 30, patience: 1 << 30 }
    }
}

pub struct Device {
    pub(crate) config: Config,
    /// Which of the driver's devices this acts as. They share one address space, as under unified addressing.
    pub(crate) ordinal: usize,
    pub(crate) global: Regions,
    order: Order,
    /// Addresses are never reused, so that a stale pointer always faults.
    next_address: u64,
    instructions: u64,
}

impl Device {
    pub fn new(config: Config) -> Self {
        let (global, order) = Default::default();
        Self { config, ordinal: 0, global, order, next_address: DEVICE_START, instructions: 0 }
    }

    /// How many instructions have run, where a warp's instruction counts once.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    fn check_room(&self, owner: Option<usize>, bytes: usize) -> Result<(), Fault> {
        let used: usize = self.global.0.iter().filter(|r| r.device == owner).map(|region| region.length).sum();
        match self.config.memory - used {
            _ if bytes == 0 => Err(Fault::new(FaultKind::InvalidValue, "an allocation of no bytes")),
            _ if bytes >= u32::MAX as usize => Err(Fault::new(FaultKind::OutOfMemory, "an allocation is under 4 GB")),
            free if bytes > free => {
                Err(Fault::new(FaultKind::OutOfMemory, format!("{bytes} bytes wanted, {free} free")))
            }
            _ => Ok(()),
        }
    }

    /// Returns the address of unwritten device memory.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64, Fault> {
        self.check_room(Some(self.ordinal), bytes)?;
        let start = self.next_address;
        self.next_address = (start + bytes as u64).next_multiple_of(256) + GAP;
        let mut region = Region::new(format!("the allocation at {start:#x}"), Space::Global, start, bytes);
        region.device = Some(self.ordinal);
        self.global.insert(region);
        Ok(start)
    }

    pub(crate) fn allocate_pinned(&mut self, bytes: usize) -> Result<u64, Fault> {
        self.check_room(None, bytes)?;
        let region = Region::pinned(bytes);
        let start = region.start;
        self.global.insert(region);
        Ok(start)
    }

    /// Allocates device memory that holds `bytes`.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<u64, Fault> {
        let address = self.allocate(bytes.len())?;
        self.write(address, bytes).map(|()| address)
    }

    pub fn free(&mut self, address: u64) -> Result<(), Fault> {
        let unknown = || Fault::new(FaultKind::InvalidValue, format!("no allocation starts at {address:#x}"));
        self.global.remove(address).map(drop).ok_or_else(unknown)
    }

    /// The allocation that holds all these bytes, and where.
    pub(crate) fn span(&mut self, address: u64, bytes: usize) -> Result<(&mut Region, Range<usize>), Fault> {
        let found = self.global.nearest(address).and_then(|region| {
            let start = address.checked_sub(region.start)? as usize;
            let end = start.checked_add(bytes).filter(|&end| end <= region.length)?;
            Some((region, start..end))
        });
        found.ok_or_else(|| {
            Fault::new(FaultKind::InvalidValue, format!("no allocation has {bytes} bytes at {address:#x}"))
        })
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        let (region, range) = self.span(address, bytes.len())?;
        region.overwrite(range).copy_from_slice(bytes);
        Ok(())
    }

    /// Unwritten bytes read as `0xff`.
    pub fn read(&mut self, address: u64, bytes: usize) -> Result<Vec<u8>, Fault> {
        let (region, range) = self.span(address, bytes)?;
        Ok(region.bytes(range).to_vec())
    }

    /// Unwritten bytes stay so in their copy.
    pub fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<(), Fault> {
        let (source, range) = self.span(from, bytes)?;
        let (values, unwritten) = (source.bytes(range.clone()).to_vec(), source.unwritten(range.clone()));
        let (target, place) = self.span(to, bytes)?;
        target.overwrite(place.clone()).copy_from_slice(&values);
        if target.device.is_some() {
            unwritten.into_iter().for_each(|offset| target.forget_byte(offset - range.start + place.start));
        }
        Ok(())
    }

    /// Runs a kernel. Each argument is the little-endian bytes of one parameter.
    pub fn launch(&mut self, module: &Module, kernel: &str, launch: Launch, arguments: &[&[u8]]) -> Result<(), Fault> {
        let index = module.find(kernel)?;
        let parameters = &module.kernels[index].program.parameters;
        if !parameters.iter().map(Range::len).eq(arguments.iter().map(|argument| argument.len())) {
            let sizes: Vec<_> = parameters.iter().map(Range::len).collect();
            return Err(Fault::new(
                FaultKind::InvalidValue,
                format!("kernel {kernel} takes arguments of {sizes:?} bytes"),
            ));
        }
        let packed = pack(parameters, arguments.iter().copied());
        self.launch_packed(module, index, launch, &packed)
    }

    pub(crate) fn launch_packed(
        &mut self,
        module: &Module,
        kernel: usize,
        launch: Launch,
        parameters: &[u8],
    ) -> Result<(), Fault> {
        launch.check(&module.kernels[kernel])?;
        let surroundings = Surroundings {
            device: self.ordinal,
            global: &mut self.global,
            order: &mut self.order,
            instructions: &mut self.instructions,
            patience: self.config.patience,
        };
        run(&module.kernels[kernel].program, &launch, parameters, surroundings)
    }
}

/// Lays arguments of the right sizes out as a kernel's parameter space.
pub(crate) fn pack<'a>(parameters: &[Range<usize>], arguments: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut packed = vec![0; parameters.last().map_or(0, |last| last.end)];
    parameters.iter().zip(arguments).for_each(|(place, argument)| packed[place.clone()].copy_from_slice(argument));
    packed
}
