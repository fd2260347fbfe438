//! The shape of a launch, and the limits that a real GPU puts on it.

use crate::fault::{Fault, FaultKind};
use crate::module::Kernel;

pub const MOST_THREADS: u32 = 1024;
pub const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// The shared memory that a block may have without asking for more.
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;

/// The most shared memory that a block may ask for on an architecture.
pub fn most_shared_bytes(capability: u32) -> usize {
    let kilobytes = match capability {
        ..75 => 96,
        75 => 64,
        80 | 87 => 163,
        90 | 100 => 227,
        _ => 99,
    };
    kilobytes << 10
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory.
    pub shared_bytes: u32,
}

impl Launch {
    /// A launch along one axis, without dynamic shared memory.
    pub fn linear(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 }
    }

    pub(crate) fn threads(&self) -> usize {
        self.block.iter().map(|&extent| extent as usize).product()
    }

    pub(crate) fn check(&self, kernel: &Kernel) -> Result<(), Fault> {
        let Self { grid, block, shared_bytes } = *self;
        let program = &kernel.program;
        let within = |extents: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&extents[axis]));
        let product = |extents: [u32; 3]| extents.into_iter().map(u128::from).product::<u128>();
        let problem = if !within(grid, LARGEST_GRID) {
            format!("a grid of {grid:?} is empty or past {LARGEST_GRID:?}")
        } else if !within(block, LARGEST_BLOCK) || product(block) > MOST_THREADS.into() {
            format!("a block of {block:?} is empty, or past {LARGEST_BLOCK:?} or {MOST_THREADS} threads")
        } else if let Some(required) = program.required_threads.filter(|&required| required != block) {
            format!("a block of {block:?} is not its `.reqntid` of {required:?}")
        } else if let Some(most) = program.most_threads.filter(|&most| product(most) < product(block)) {
            format!("a block of {block:?} is past its `.maxntid` of {most:?}")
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
