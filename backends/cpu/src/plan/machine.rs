//! The cost model's view of a processor, which every choice of the planner shares.
//!
//! Time is in *cycles* of a core that issues two vector operations and two loads in each. An estimate is the issue
//! slots that the arithmetic takes, overlapped with the bytes that cross each level of cache.

use coco::spec::Spec;

/// The bytes in a cycle that make up for misses of the level 1, 2 and 3 caches. They are about what
/// `modelc bench --profile` measures for reads of growing footprints on server cores.
const BYTES_PER_CYCLE: [f64; 3] = [48.0, 14.0, 8.0];

/// A working set starts to miss a cache at this share of its size, and misses wholly at the second.
const MISSING_SHARES: [f64; 2] = [0.6, 1.5];

/// The cycles that threads take to meet after a kernel: about 0.3 microseconds.
pub const BARRIER_CYCLES: f64 = 1000.0;

/// The tasks' worth of time for which a thread idles at the end of a kernel.
const IDLE_TASKS: f64 = 0.3;

/// Addresses this many bytes apart fall in one set of the level 1 cache, which has so many ways on most cores.
pub const ALIASING_BYTES: i64 = 4096;
pub const WAYS: i64 = 8;

pub const LINE_BYTES: i64 = 64;

#[derive(Clone, Copy)]
pub struct Machine {
    /// The bytes in each level of cache.
    pub caches: [f64; 3],
}

impl Machine {
    pub fn new(spec: &Spec) -> Machine {
        Machine { caches: [1, 2, 3].map(|level| spec.cache_bytes(level) as f64) }
    }

    /// The cycles to fetch bytes that miss the cache of this level, as part of a working set of this size.
    pub fn misses(&self, level: usize, bytes: f64, working: f64) -> f64 {
        let [first, last] = MISSING_SHARES;
        let share = ((working / self.caches[level - 1] - first) / (last - first)).clamp(0.0, 1.0);
        bytes * share / BYTES_PER_CYCLE[level - 1]
    }

    /// The same for the level 2 and 3 caches together.
    pub fn distant(&self, bytes: f64, working: f64) -> f64 {
        self.misses(2, bytes, working) + self.misses(3, bytes, working)
    }

    /// The same for every level.
    pub fn transfer(&self, bytes: f64, working: f64) -> f64 {
        self.misses(1, bytes, working) + self.distant(bytes, working)
    }

    /// Whether so many bytes of weights stay in the level 2 cache while data passes through it.
    pub fn keeps(&self, bytes: f64) -> bool {
        bytes <= self.caches[1] * MISSING_SHARES[0]
    }

    /// The cycles for weights that a run has not read yet.
    pub fn cold(&self, bytes: f64) -> f64 {
        bytes / BYTES_PER_CYCLE[2]
    }
}

/// Arithmetic and transfers hide each other, but not wholly.
pub fn overlapped(arithmetic: f64, transfers: f64) -> f64 {
    arithmetic.hypot(transfers)
}

/// The cycles of a kernel with so many tasks, as threads will find them.
pub fn shared_out(cycles: f64, tasks: f64) -> f64 {
    cycles * (1.0 + IDLE_TASKS / tasks.max(1.0)) + BARRIER_CYCLES
}
