//! One allocation or array: its bytes, which of them are written, and who has touched them.
//!
//! Accesses arrive in bounds and aligned to their size, which is a power of two up to 16.

use std::ops::Range;

use super::order::{Mode, Order, Stamp};
use super::stamps::{PAGE_BYTES, Stamps};
use crate::fault::{FaultKind, Step, fail};
use crate::ptx::Space;
use crate::registers::{LANES, Mask, lanes};

/// Up to 16 bytes for each lane, as four rows.
pub type Words = [[u32; LANES]; 4];

/// What unwritten bytes hold. It is a NaN in every floating-point format.
const POISON: u8 = 0xff;

const HOST_ALIGNMENT: usize = 4096;

#[derive(Clone, Default)]
struct Page {
    reads: Stamps,
    writes: Stamps,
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
    storage: Vec<u8>,
    /// Where in `storage` the bytes begin.
    padding: usize,
    /// A bit for each byte.
    written: Vec<u16>,
    /// A bit for each byte of shared memory that an asynchronous copy is yet to deliver.
    in_flight: Vec<u16>,
    /// Empty where threads cannot race.
    pages: Vec<Page>,
}

#[inline(always)]
fn bits(offset: usize, bytes: usize) -> u16 {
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

    /// Stamps below this cannot race with the current access.
    #[inline(always)]
    fn floor(&self, order: &Order) -> Stamp {
        if self.space == Space::Shared { order.barrier } else { order.launch }
    }

    #[cold]
    fn refuse(&self, kind: FaultKind, lane: usize, verb: &str, at: Range<usize>, why: &str) -> Step {
        fail(kind, lane, format!("{verb} bytes {at:?} of {}, {why}", self.name))
    }

    #[cold]
    fn conflict(&self, order: &Order, lane: usize, at: Range<usize>, verbs: [&str; 2], stamps: [Stamp; 2]) -> Step {
        let (kind, why) = match Mode::NonCoherent.marks(stamps[0] | stamps[1]) {
            true => (FaultKind::NonCoherent, "in the same launch, and the read is `ld.global.nc`"),
            false => (FaultKind::Race, "with nothing to order the two: a race"),
        };
        self.refuse(kind, lane, verbs[0], at, &format!("which {} {} {why}", order.describe(stamps[1]), verbs[1]))
    }

    fn is_in_flight(&self, offset: usize, bytes: usize) -> bool {
        self.in_flight.get(offset / 16).is_some_and(|word| word & bits(offset, bytes) != 0)
    }

    #[inline(always)]
    fn check_read(&mut self, order: &Order, mode: Mode, lane: usize, offset: usize, bytes: usize) -> Step {
        let (floor, stamp, at) = (self.floor(order), order.stamp(lane, mode), offset..offset + bytes);
        if !self.written[offset / 16] & bits(offset, bytes) != 0 {
            return match self.is_in_flight(offset, bytes) {
                true => self.refuse(FaultKind::Unwritten, lane, "reads", at, "whose `cp.async` is not waited for"),
                false => self.refuse(FaultKind::Unwritten, lane, "reads", at, "which are unwritten"),
            };
        }
        let page = &mut self.pages[offset / PAGE_BYTES];
        let cached = mode == Mode::NonCoherent;
        if let Some(write) = page.writes.find(offset, bytes, floor, |write| cached || order.races(write, stamp)) {
            return self.conflict(order, lane, at, ["reads", "wrote"], [stamp, write]);
        }
        page.reads.record(offset, bytes, floor, stamp, |read| if cached { stamp } else { order.merge(read, stamp) });
        Ok(())
    }

    pub fn read<const BYTES: usize>(
        &mut self,
        order: &Order,
        mode: Mode,
        offsets: &[usize; LANES],
        mask: Mask,
        words: &mut Words,
    ) -> Step {
        let mut recent = [usize::MAX; 2];
        let checked = !self.pages.is_empty();
        for lane in lanes(mask) {
            let offset = offsets[lane];
            // Two lanes are enough to mark bytes as read by several, so a broadcast checks no more.
            if checked && recent != [offset; 2] {
                self.check_read(order, mode, lane, offset, BYTES)?;
                recent = [offset, recent[0]];
            }
            let mut value = [0; 16];
            value[..BYTES].copy_from_slice(self.bytes(offset..offset + BYTES));
            for (row, word) in words.iter_mut().zip(value.as_chunks().0).take(BYTES.div_ceil(4)) {
                row[lane] = u32::from_le_bytes(*word);
            }
        }
        Ok(())
    }

    /// One lane's read.
    pub fn read_one(&mut self, order: &Order, mode: Mode, lane: usize, offset: usize, into: &mut [u8]) -> Step {
        if !self.pages.is_empty() {
            self.check_read(order, mode, lane, offset, into.len())?;
        }
        into.copy_from_slice(self.bytes(offset..offset + into.len()));
        Ok(())
    }

    #[inline(always)]
    pub fn write_one(&mut self, order: &Order, mode: Mode, lane: usize, offset: usize, value: &[u8]) -> Step {
        let (bytes, at) = (value.len(), offset..offset + value.len());
        if self.pages.is_empty() {
            if self.space != Space::Local {
                return self.refuse(FaultKind::OutOfBounds, lane, "writes", at, "which is read-only");
            }
        } else {
            let (floor, stamp) = (self.floor(order), order.stamp(lane, mode));
            let page = &self.pages[offset / PAGE_BYTES];
            let spoils = |read| Mode::NonCoherent.marks(read) || order.races(read, stamp);
            if let Some(read) = page.reads.find(offset, bytes, floor, spoils) {
                return self.conflict(order, lane, at, ["writes", "read"], [stamp, read]);
            }
            let rival = |offset, bytes| page.writes.find(offset, bytes, floor, |write| order.races(write, stamp));
            if rival(offset, bytes).is_some() || self.is_in_flight(offset, bytes) {
                // Stores of the same value may come in any order.
                for byte in at.clone().filter(|byte| self.storage[self.padding + byte] != value[byte - offset]) {
                    if self.is_in_flight(byte, 1) {
                        return self.refuse(FaultKind::Race, lane, "writes", at, "whose `cp.async` is not waited for");
                    }
                    if let Some(write) = rival(byte, 1) {
                        return self.conflict(order, lane, at, ["writes", "wrote"], [stamp, write]);
                    }
                }
            }
            let merge = |write| if mode == Mode::Strong { order.merge(write, stamp) } else { stamp };
            self.pages[offset / PAGE_BYTES].writes.record(offset, bytes, floor, stamp, merge);
            self.written[offset / 16] |= bits(offset, bytes);
        }
        self.bytes(at).copy_from_slice(value);
        Ok(())
    }

    pub fn write<const BYTES: usize>(
        &mut self,
        order: &Order,
        mode: Mode,
        offsets: &[usize; LANES],
        mask: Mask,
        words: &Words,
    ) -> Step {
        lanes(mask).try_for_each(|lane| {
            let value: [[u8; 4]; 4] = std::array::from_fn(|row| words[row][lane].to_le_bytes());
            self.write_one(order, mode, lane, offsets[lane], &value.as_flattened()[..BYTES])
        })
    }

    /// Hides bytes that a `cp.async` has just written, until they are delivered.
    pub fn hold(&mut self, offset: usize, bytes: usize) {
        self.written[offset / 16] &= !bits(offset, bytes);
        self.in_flight[offset / 16] |= bits(offset, bytes);
    }

    /// Completes a `cp.async`, as a write by the thread that waits for it.
    pub fn deliver(&mut self, order: &Order, lane: usize, offset: usize, bytes: usize) {
        self.written[offset / 16] |= bits(offset, bytes);
        self.in_flight[offset / 16] &= !bits(offset, bytes);
        let (floor, stamp) = (self.floor(order), order.stamp(lane, Mode::Plain));
        self.pages[offset / PAGE_BYTES].writes.record(offset, bytes, floor, stamp, |_| stamp);
    }
}
