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
        if self.latest < floor || bytes >> self.shift == 0 {
            self.resize_cells(bytes.ilog2(), floor);
        }
        self.latest = stamp;
        let first = (offset % PAGE_BYTES) >> self.shift;
        let update = |cell: &mut Stamp| *cell = if *cell < floor { stamp } else { merge(*cell) };
        match bytes >> self.shift {
            1 => update(&mut self.cells[first]),
            count => self.cells[first..first + count].iter_mut().for_each(update),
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
