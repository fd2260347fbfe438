//! A decoded kernel: one operation for each PTX instruction, with every name resolved.

use crate::memory::Mode;
use crate::number::Type;
use crate::ptx::Space;
use crate::registers::{Compute, Operands};

pub struct Program {
    pub name: String,
    /// Ends with an exit, so that control never leaves it.
    pub operations: Vec<Operation>,
    /// How many rows a warp needs.
    pub rows: usize,
    /// The rows that are filled before a warp starts.
    pub presets: Vec<(u32, Preset)>,
    /// Where each parameter lies in the parameter space.
    pub parameters: Vec<std::ops::Range<usize>>,
    pub local_bytes: usize,
    pub required_threads: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u32),
    Thread,
    Block,
}

pub struct Operation {
    pub action: Action,
    /// The predicate's row, and whether it is negated.
    pub guard: Option<(u32, bool)>,
    pub line: u32,
    pub operands: Operands,
}

/// An operation that accesses memory has its address register as its first source.
pub enum Action {
    Compute(Compute),
    Load(Access),
    Store(Access),
    /// The sources are the shared address, the global address and the bytes to read.
    CopyAsync {
        to: Address,
        from: Address,
        bytes: usize,
    },
    CommitCopies,
    /// Waits until at most this many groups are in flight.
    WaitCopies(u32),
    Nothing,
    Branch(usize),
    BranchTable(Vec<usize>),
    /// It must be the same instruction in every thread.
    Barrier,
    Collective(Collective),
    Trap,
    Exit,
}

#[derive(Clone, Copy)]
pub struct Address {
    /// A generic address has none.
    pub space: Option<Space>,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub address: Address,
    pub element: Type,
    pub count: usize,
    pub mode: Mode,
}

/// An operation that lanes do together. Those with a member mask have it as their first source.
pub enum Collective {
    Synchronise,
    /// `shfl.sync.bfly`
    Shuffle,
    LoadMatrices {
        address: Address,
        count: usize,
        checks_every_lane: bool,
    },
    Multiply(Product),
}

/// An `mma` of `rows` by `depth` with `depth` by 8. The sources are A's registers, then B's, then C's.
#[derive(Clone, Copy)]
pub struct Product {
    pub rows: usize,
    pub depth: usize,
    pub factors: [Factor; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Factor {
    Tf32,
    Half,
    Byte { signed: bool },
}

impl Factor {
    pub fn per_register(self) -> usize {
        match self {
            Self::Tf32 => 1,
            Self::Half => 2,
            Self::Byte { .. } => 4,
        }
    }
}

impl Product {
    /// How many registers of each lane hold A, B and C.
    pub fn registers(self) -> [usize; 3] {
        let b = self.depth / 4 / self.factors[0].per_register();
        [b * self.rows / 8, b, self.rows / 4]
    }
}
