//! One allocation or array: its bytes, which of them are written, and who has touched them.

use std::ops::Range;

use super::deferred::Read;
use super::order::Stamp;
use super::stamps::{PAGE_BYTES, Stamps};
use crate::ptx::Space;
use crate::registers::LANES;

/// What unwritten bytes hold. It is a NaN in every floating-point format.
const POISON: u8 = 0xff;

const HOST_ALIGNMENT: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Page {
    pub reads: Stamps,
    pub writes: Stamps,
    /// The latest deferred read that may touch the page.
    pub deferred: Stamp,
}

pub struct Region {
    /// What a message calls it.
    pub name: String,
    pub space: Space,
    pub start: u64,
    pub length: usize,
    /// The device that owns it. Pinned host memory is open to all.
    pub device: Option<usize>,
    /// How far apart the lanes' own copies lie in local memory; zero elsewhere.
    pub lane_stride: usize,
    pub(super) storage: Vec<u8>,
    /// Where in `storage` the bytes begin.
    pub(super) padding: usize,
    /// A bit for each byte.
    pub(super) written: Vec<u16>,
    /// A bit for each byte of shared memory that an asynchronous copy is yet to deliver.
    pub(super) in_flight: Vec<u16>,
    /// Empty where threads cannot race.
    pub(super) pages: Vec<Page>,
    /// Reads of shared memory that have no stamps yet.
    pub(super) deferred: Vec<Read>,
}

/// The bits of an aligned access in its word of a bit set.
#[inline(always)]
pub(super) fn bits(offset: usize, bytes: usize) -> u16 {
    (((1u32 << bytes) - 1) << (offset % 16)) as u16
}

impl Region {
    pub fn new(name: impl Into<String>, space: Space, start: u64, length: usize) -> Self {
        let lane_stride = if space == Space::Local { length.next_multiple_of(16) } else { 0 };
        let checked = if matches!(space, Space::Global | Space::Shared) { length } else { 0 };
        Self {
            name: name.into(),
            space,
            start,
            length,
            device: None,
            lane_stride,
            storage: vec![POISON; length.max(lane_stride * LANES)],
            padding: 0,
            written: vec![0; checked.div_ceil(16)],
            in_flight: vec![0; if space == Space::Shared { length.div_ceil(16) } else { 0 }],
            pages: vec![Page::default(); checked.div_ceil(PAGE_BYTES)],
            deferred: Vec::new(),
        }
    }

    /// Memory whose device address is its host address. The host writes it unseen, so all of it counts as written.
    pub fn pinned(length: usize) -> Self {
        let mut region = Self::new("pinned host memory", Space::Global, 0, length);
        region.storage.resize(length + HOST_ALIGNMENT, POISON);
        let address = region.storage.as_mut_ptr().expose_provenance();
        region.padding = address.next_multiple_of(HOST_ALIGNMENT) - address;
        region.start = (address + region.padding) as u64;
        region.written.fill(u16::MAX);
        region
    }

    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.storage[self.padding + range.start..self.padding + range.end]
    }

    /// Marks bytes as written, and returns them for the host to fill.
    pub fn overwrite(&mut self, range: Range<usize>) -> &mut [u8] {
        for (index, word) in self.written.iter_mut().enumerate().take(range.end.div_ceil(16)).skip(range.start / 16) {
            let (from, to) = (range.start.max(index * 16), range.end.min(index * 16 + 16));
            *word |= bits(from, to - from);
        }
        self.bytes(range)
    }

    /// The offsets in `range` of the bytes that are not written.
    pub fn unwritten(&self, range: Range<usize>) -> Vec<usize> {
        let partial = (range.start / 16..range.end.div_ceil(16)).filter(|&index| self.written[index] != u16::MAX);
        let offsets = partial.flat_map(|index| index * 16..index * 16 + 16);
        offsets.filter(|&at| range.contains(&at) && self.written[at / 16] & bits(at, 1) == 0).collect()
    }

    pub fn forget_byte(&mut self, offset: usize) {
        self.written[offset / 16] &= !bits(offset, 1);
    }

    /// Readies shared memory for another block.
    pub fn forget(&mut self) {
        self.written.fill(0);
        self.in_flight.fill(0);
    }
}
