//! The shape of a launch, and the limits that a real GPU puts on it.

use crate::fault::{Fault, FaultKind};
use crate::module::Kernel;
use crate::registers::LANES;

const MOST_THREADS: u32 = 1024;
const MOST_BLOCKS: u32 = i32::MAX as u32;
/// The shared memory that a block may have without asking for more.
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;

/// The most shared memory that a block may ask for on an architecture.
pub fn most_shared_bytes(capability: u32) -> usize {
    let kilobytes = match capability {
        ..=75 => 64,
        80 | 87 => 163,
        90 | 100 => 227,
        _ => 99,
    };
    kilobytes << 10
}

/// Grids and blocks have one axis.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub blocks: u32,
    pub threads: u32,
    /// The bytes of dynamic shared memory.
    pub shared_bytes: u32,
}

impl Launch {
    pub(crate) fn warps(&self) -> usize {
        (self.threads as usize).div_ceil(LANES)
    }

    pub(crate) fn check(&self, kernel: &Kernel) -> Result<(), Fault> {
        let Self { blocks, threads, shared_bytes } = *self;
        let program = &kernel.program;
        let problem = if !(1..=MOST_BLOCKS).contains(&blocks) {
            format!("a grid of {blocks} blocks is empty or past {MOST_BLOCKS}")
        } else if !(1..=MOST_THREADS).contains(&threads) {
            format!("a block of {threads} threads is empty or past {MOST_THREADS}")
        } else if let Some(required) = program.required_threads.filter(|&required| required != threads) {
            format!("a block of {threads} threads is not its `.reqntid` of {required}")
        } else if shared_bytes as usize > kernel.dynamic_shared_limit {
            format!(
                "{shared_bytes} bytes of dynamic shared memory are past its limit of {}",
                kernel.dynamic_shared_limit
            )
        } else {
            return Ok(());
        };
        Err(Fault::new(FaultKind::InvalidValue, format!("kernel {}: {problem}", program.name)))
    }
}
