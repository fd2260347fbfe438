//! A whole warp's read or write of one region.
//!
//! Most accesses touch pages on which nothing could conflict with them. Those are recognised for all lanes at once and
//! only leave their stamps; the rest take the full checks lane by lane.

use super::deferred::Read;
use super::order::{Mode, Order, Stamp};
use super::region::{Region, bits};
use super::stamps::PAGE_BYTES;
use crate::fault::Step;
use crate::ptx::Space;
use crate::registers::{LANES, Mask, first, lanes, mask_of, vectorised};

/// Up to 16 bytes for each lane, as four rows.
pub type Words = [[u32; LANES]; 4];

/// Each lane's offset in a region. A lane that takes no part repeats the offset of one that does.
pub type Offsets = [u32; LANES];

/// Takes from `mask` the lanes on the same page as its first, and returns the page with them.
#[inline(always)]
fn take_page(offsets: &Offsets, mask: &mut Mask) -> (usize, Mask) {
    let page = offsets[first(*mask)] / PAGE_BYTES as u32;
    let taken = *mask & mask_of(|lane| offsets[lane] / PAGE_BYTES as u32 == page);
    *mask &= !taken;
    (page as usize, taken)
}

/// Leaves out the third and later lanes of each run with one offset, since two mark bytes as read by several.
#[inline(always)]
fn without_repeats(offsets: &Offsets, mask: Mask) -> Mask {
    let mut before = [u32::MAX; LANES];
    before[1..].copy_from_slice(&offsets[..LANES - 1]);
    let repeats = mask & mask << 1 & mask_of(|lane| offsets[lane] == before[lane]);
    mask & !(repeats & repeats << 1)
}

/// The lowest and the highest offset.
#[inline(always)]
fn hull(offsets: &Offsets) -> [usize; 2] {
    let (mut low, mut high) = (u32::MAX, 0);
    for &offset in offsets {
        (low, high) = (low.min(offset), high.max(offset));
    }
    [low as usize, high as usize]
}

#[inline(always)]
fn fetch<const BYTES: usize>(element: &[u8; BYTES], lane: usize, words: &mut Words) {
    for (row, part) in words.iter_mut().zip(element.chunks(4)) {
        let mut word = [0; 4];
        word[..part.len()].copy_from_slice(part);
        row[lane] = u32::from_le_bytes(word);
    }
}

/// Kept apart so that the compiler knows that its arguments do not overlap.
#[inline(never)]
fn gather<const BYTES: usize>(elements: &[[u8; BYTES]], offsets: &Offsets, words: &mut Words) {
    for (lane, &offset) in offsets.iter().enumerate() {
        fetch(&elements[offset as usize / BYTES], lane, words);
    }
}

impl Region {
    /// Whether all the bytes are written, and on pages with no write that matters.
    #[inline(always)]
    fn is_settled<const BYTES: usize>(&self, offsets: &Offsets, [low, high]: [usize; 2], floor: Stamp) -> bool {
        let quiet = |offset: usize| !self.pages[offset / PAGE_BYTES].writes.is_live(floor);
        if high - low < PAGE_BYTES && self.written[low / 16..high / 16 + 1].iter().all(|&word| word == u16::MAX) {
            return quiet(low) && quiet(high);
        }
        let written = |offset: usize| !self.written[offset / 16] & bits(offset, BYTES) == 0;
        offsets.iter().all(|&offset| written(offset as usize) && quiet(offset as usize))
    }

    #[inline(always)]
    fn stamp_reads<const BYTES: usize>(&mut self, order: &Order, mode: Mode, offsets: &Offsets, mut mask: Mask) {
        let (floor, warp_stamp) = (self.floor(order), order.stamp(0, mode));
        while mask != 0 {
            let (page, taken) = take_page(offsets, &mut mask);
            let (cells, spread) = self.pages[page].reads.cells(BYTES, floor, warp_stamp);
            let stands = order.stands();
            let update = |cell: &mut Stamp, lane: usize| {
                if mode == Mode::NonCoherent || *cell < floor {
                    *cell = warp_stamp | lane as Stamp;
                } else if !stands(*cell) {
                    *cell = order.merge(*cell, warp_stamp | lane as Stamp);
                }
            };
            let index = |lane: usize| offsets[lane] as usize % PAGE_BYTES / BYTES;
            if spread == 0 && mode == Mode::NonCoherent {
                for lane in lanes(taken) {
                    cells[index(lane)] = warp_stamp | lane as Stamp;
                }
            } else if spread == 0 {
                for lane in lanes(taken) {
                    update(&mut cells[index(lane)], lane);
                }
            } else {
                for lane in lanes(taken) {
                    cells[index(lane) << spread..][..1 << spread].iter_mut().for_each(|cell| update(cell, lane));
                }
            }
        }
    }

    /// Fills the lanes of `mask` in `words`.
    pub fn read<const BYTES: usize>(
        &mut self,
        order: &Order,
        mode: Mode,
        offsets: &Offsets,
        mask: Mask,
        words: &mut Words,
    ) -> Step {
        if !self.pages.is_empty() {
            vectorised(
                #[inline(always)]
                || {
                    let [low, high] = hull(offsets);
                    if !self.is_settled::<BYTES>(offsets, [low, high], self.floor(order)) {
                        return lanes(mask)
                            .try_for_each(|lane| self.check_read(order, mode, lane, offsets[lane] as usize, BYTES));
                    }
                    if self.space == Space::Shared {
                        let read = Read { offsets: *offsets, mask, bytes: BYTES, stamp: order.stamp(0, mode) };
                        self.defer(order, read, low / PAGE_BYTES..=high / PAGE_BYTES);
                    } else {
                        self.stamp_reads::<BYTES>(order, mode, offsets, without_repeats(offsets, mask));
                    }
                    Ok(())
                },
            )?;
        }
        let elements = self.storage[self.padding..].as_chunks::<BYTES>().0;
        if mask == Mask::MAX {
            gather(elements, offsets, words);
        } else {
            lanes(mask).for_each(|lane| fetch(&elements[offsets[lane] as usize / BYTES], lane, words));
        }
        Ok(())
    }

    /// Stamps the writes that are the first access to their bytes, and returns their lanes.
    #[inline(always)]
    fn stamp_first_writes<const BYTES: usize>(&mut self, order: &Order, offsets: &Offsets, mask: Mask) -> Mask {
        let (floor, warp_stamp) = (self.floor(order), order.stamp(0, Mode::Plain));
        let (mut rest, mut stamped) = (mask, 0);
        while rest != 0 {
            let (page, taken) = take_page(offsets, &mut rest);
            self.catch_up(order, page);
            if self.pages[page].reads.is_live(floor) {
                continue;
            }
            let (cells, 0) = self.pages[page].writes.cells(BYTES, floor, warp_stamp) else { continue };
            for lane in lanes(taken) {
                let offset = offsets[lane] as usize;
                let cell = &mut cells[offset % PAGE_BYTES / BYTES];
                if *cell < floor && self.in_flight.get(offset / 16).is_none_or(|&word| word == 0) {
                    *cell = warp_stamp | lane as Stamp;
                    self.written[offset / 16] |= bits(offset, BYTES);
                    stamped |= 1 << lane;
                }
            }
        }
        stamped
    }

    pub fn write<const BYTES: usize>(&mut self, order: &Order, offsets: &Offsets, mask: Mask, words: &Words) -> Step {
        vectorised(
            #[inline(always)]
            || {
                let element = |lane: usize| {
                    let mut element = [0; BYTES];
                    for row in 0..BYTES.div_ceil(4) {
                        element[4 * row..][..BYTES.min(4)]
                            .copy_from_slice(&words[row][lane].to_le_bytes()[..BYTES.min(4)]);
                    }
                    element
                };
                let easy =
                    if self.pages.is_empty() { 0 } else { self.stamp_first_writes::<BYTES>(order, offsets, mask) };
                let elements = self.storage[self.padding..].as_chunks_mut::<BYTES>().0;
                for lane in lanes(easy) {
                    elements[offsets[lane] as usize / BYTES] = element(lane);
                }
                for lane in lanes(mask & !easy) {
                    self.write_one(order, lane, offsets[lane] as usize, &element(lane))?;
                }
                Ok(())
            },
        )
    }
}
