//! The checks on one lane's access: that what it reads is written, and that it races with nothing.
//!
//! Accesses arrive in bounds and aligned to their size, which is a power of two up to 16.

use std::ops::Range;

use super::order::{Mode, Order, Stamp};
use super::region::{Region, bits};
use super::stamps::PAGE_BYTES;
use crate::fault::{FaultKind, Step, fail};
use crate::ptx::Space;

impl Region {
    /// Stamps below this cannot race with the current access.
    #[inline(always)]
    pub(super) fn floor(&self, order: &Order) -> Stamp {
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

    #[inline]
    pub(super) fn check_read(&mut self, order: &Order, mode: Mode, lane: usize, offset: usize, bytes: usize) -> Step {
        let (floor, stamp, at) = (self.floor(order), order.stamp(lane, mode), offset..offset + bytes);
        if !self.written[offset / 16] & bits(offset, bytes) != 0 {
            return match self.is_in_flight(offset, bytes) {
                true => self.refuse(FaultKind::Unwritten, lane, "reads", at, "whose `cp.async` is not waited for"),
                false => self.refuse(FaultKind::Unwritten, lane, "reads", at, "which are unwritten"),
            };
        }
        self.catch_up(order, offset / PAGE_BYTES);
        let page = &mut self.pages[offset / PAGE_BYTES];
        let cached = mode == Mode::NonCoherent;
        if let Some(write) = page.writes.find(offset, bytes, floor, |write| cached || order.races(write, stamp)) {
            return self.conflict(order, lane, at, ["reads", "wrote"], [stamp, write]);
        }
        page.reads.record(offset, bytes, floor, stamp, |read| if cached { stamp } else { order.merge(read, stamp) });
        Ok(())
    }

    /// One lane's read.
    pub fn read_one(&mut self, order: &Order, lane: usize, offset: usize, into: &mut [u8]) -> Step {
        if !self.pages.is_empty() {
            self.check_read(order, Mode::Plain, lane, offset, into.len())?;
        }
        into.copy_from_slice(self.bytes(offset..offset + into.len()));
        Ok(())
    }

    /// One lane's write.
    #[inline]
    pub fn write_one(&mut self, order: &Order, lane: usize, offset: usize, value: &[u8]) -> Step {
        let (bytes, at) = (value.len(), offset..offset + value.len());
        if self.pages.is_empty() {
            if self.space != Space::Local {
                return self.refuse(FaultKind::OutOfBounds, lane, "writes", at, "which is read-only");
            }
        } else {
            let (floor, stamp) = (self.floor(order), order.stamp(lane, Mode::Plain));
            self.catch_up(order, offset / PAGE_BYTES);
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
            self.pages[offset / PAGE_BYTES].writes.record(offset, bytes, floor, stamp, |_| stamp);
            self.written[offset / 16] |= bits(offset, bytes);
        }
        self.bytes(at).copy_from_slice(value);
        Ok(())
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
