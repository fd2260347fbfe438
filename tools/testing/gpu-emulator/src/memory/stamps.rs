//! The stamps of the reads, or of the writes, on one page of memory.
//!
//! A stamp covers as many bytes as the narrowest access that still matters, so a vector access costs one. Stamps
//! below a `floor` no longer matter, and nothing ever needs clearing.

use super::order::Stamp;

/// Smaller pages skip more checks where reads and writes lie close together, and take more memory.
pub const PAGE_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub struct Stamps {
    /// Above every stamp of the page, or at least in the same tick.
    latest: Stamp,
    /// A cell covers `1 << shift` bytes.
    shift: u32,
    cells: Vec<Stamp>,
}

impl Stamps {
    /// Whether any stamp matters.
    #[inline(always)]
    pub fn is_live(&self, floor: Stamp) -> bool {
        self.latest >= floor
    }

    /// The page's cells, ready to take `stamp`, and how many of them an access of `bytes` covers as a power of two.
    #[inline(always)]
    pub fn cells(&mut self, bytes: usize, floor: Stamp, stamp: Stamp) -> (&mut [Stamp], u32) {
        if self.latest < floor || bytes >> self.shift == 0 {
            self.resize_cells(bytes.ilog2(), floor);
        }
        self.latest = stamp;
        (&mut self.cells, bytes.ilog2() - self.shift)
    }

    /// The first stamp on an aligned access that matters and for which `conflicts` holds.
    #[inline(always)]
    pub fn find(&self, offset: usize, bytes: usize, floor: Stamp, conflicts: impl Fn(Stamp) -> bool) -> Option<Stamp> {
        if self.latest < floor {
            return None;
        }
        let offset = offset % PAGE_BYTES;
        let cells = &self.cells[offset >> self.shift..((offset + bytes - 1) >> self.shift) + 1];
        cells.iter().copied().find(|&stamp| stamp >= floor && conflicts(stamp))
    }

    /// Stamps an aligned access, through `merge` where a stamp that matters is there already.
    #[inline(always)]
    pub fn record(&mut self, offset: usize, bytes: usize, floor: Stamp, stamp: Stamp, merge: impl Fn(Stamp) -> Stamp) {
        let (cells, spread) = self.cells(bytes, floor, stamp);
        for cell in &mut cells[((offset % PAGE_BYTES) >> bytes.trailing_zeros()) << spread..][..1 << spread] {
            *cell = if *cell < floor { stamp } else { merge(*cell) };
        }
    }

    #[cold]
    fn resize_cells(&mut self, shift: u32, floor: Stamp) {
        let count = PAGE_BYTES >> shift;
        if self.cells.len() < count {
            self.cells.resize(count, 0);
        }
        if self.latest >= floor {
            for cell in (0..count).rev() {
                self.cells[cell] = self.cells[cell >> (self.shift - shift)];
            }
        }
        self.shift = shift;
    }
}
