//! Puts off stamping reads of shared memory. A read's stamps matter only to a write before the next barrier, and
//! kernels seldom write a page while they read it, so most reads are dropped from this list unstamped.

use std::ops::RangeInclusive;

use super::order::{Order, Stamp};
use super::region::Region;
use super::stamps::PAGE_BYTES;
use super::transfer::Offsets;
use crate::registers::{Mask, lanes};

/// Bounds the list in kernels that read for long between barriers.
const MOST_DEFERRED: usize = 1 << 14;

pub struct Read {
    pub offsets: Offsets,
    pub mask: Mask,
    pub bytes: usize,
    /// The stamp of the warp's first lane.
    pub stamp: Stamp,
}

impl Region {
    #[inline(always)]
    pub(super) fn defer(&mut self, order: &Order, read: Read, pages: RangeInclusive<usize>) {
        if self.deferred.last().is_some_and(|last| last.stamp < order.barrier) {
            self.deferred.clear();
        } else if self.deferred.len() == MOST_DEFERRED {
            self.stamp_deferred(order);
        }
        for page in &mut self.pages[pages] {
            page.deferred = read.stamp;
        }
        self.deferred.push(read);
    }

    /// Brings a page's read stamps up to date.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, order: &Order, page: usize) {
        if self.pages[page].deferred >= order.barrier {
            self.stamp_deferred(order);
            self.pages[page].deferred = 0;
        }
    }

    #[inline(never)]
    fn stamp_deferred(&mut self, order: &Order) {
        for Read { offsets, mask, bytes, stamp } in self.deferred.drain(..) {
            for lane in lanes(mask) {
                let (offset, stamp) = (offsets[lane] as usize, stamp | lane as Stamp);
                let reads = &mut self.pages[offset / PAGE_BYTES].reads;
                reads.record(offset, bytes, order.barrier, stamp, |earlier| order.merge(earlier, stamp));
            }
        }
    }
}
