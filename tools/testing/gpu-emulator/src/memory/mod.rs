//! Address spaces. Each allocation is a region with unmapped addresses around it, so that an index past one never
//! lands in the next.

mod checks;
mod deferred;
mod order;
mod region;
mod stamps;
mod transfer;

pub use order::{Mode, Order};
pub use region::Region;
pub use transfer::{Offsets, Words};

use crate::ptx::Space;

/// Where device allocations start. Neither x86-64 nor AArch64 lets a process use such an address.
pub const DEVICE_START: u64 = 0x0180_0000_0000_0000;

/// Where shared memory starts in its own space, so that a null address is out of bounds.
pub const SHARED_START: u64 = 1 << 20;

/// Where a state space lies among generic addresses. Each but the global one spans 32 bits.
pub const fn window(space: Space) -> u64 {
    match space {
        Space::Global => 0,
        Space::Shared => 0x0280_0001_0000_0000,
        Space::Local => 0x0280_0002_0000_0000,
        Space::Parameter => 0x0280_0004_0000_0000,
    }
}

/// The state space that a generic address points into.
pub fn space_of(address: u64) -> Space {
    let mut windows = [Space::Shared, Space::Local, Space::Parameter].into_iter();
    windows.find(|&space| address >> 32 == window(space) >> 32).unwrap_or(Space::Global)
}

/// Regions in the order of their addresses.
#[derive(Default)]
pub struct Regions(pub Vec<Region>);

impl Regions {
    pub fn insert(&mut self, region: Region) {
        self.0.insert(self.0.partition_point(|other| other.start < region.start), region);
    }

    pub fn remove(&mut self, start: u64) -> Option<Region> {
        self.0.binary_search_by_key(&start, |region| region.start).ok().map(|at| self.0.remove(at))
    }

    /// The region that holds `address`, or else the closest one, which is what a message should name.
    #[inline]
    pub fn nearest(&mut self, address: u64) -> Option<&mut Region> {
        let after = self.0.partition_point(|region| region.start <= address);
        let past = |region: &Region| (address - region.start).saturating_sub(region.length as u64);
        let at = match (after.checked_sub(1), self.0.get(after)) {
            (Some(before), Some(next)) if past(&self.0[before]) > next.start - address => after,
            (before, _) => before.unwrap_or(0),
        };
        self.0.get_mut(at)
    }
}
