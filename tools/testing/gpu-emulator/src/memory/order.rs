//! Decides whether an earlier access happens before the current one on every GPU, and not just in this run.
//!
//! Blocks run one after another, and a warp runs alone from one barrier to the next. A clock ticks at each event that
//! gives order, so an access is described in full by its time and its thread: a stamp.

use crate::registers::{LANES, Mask};

/// The time in the high bits, so that stamps compare by it, then flags, then the thread's index in its block.
pub type Stamp = u64;

const THREAD: Stamp = 0x3ff;
const LANE: Stamp = 0x1f;
/// Other lanes of the stamp's warp made the same access.
const SEVERAL: Stamp = 1 << 10;
const TICK: Stamp = 1 << 13;

/// The values are the flags in a stamp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain = 0,
    /// Through the read-only cache, which does not see the launch's own writes.
    NonCoherent = 1 << 12,
}

impl Mode {
    #[inline(always)]
    pub fn marks(self, stamp: Stamp) -> bool {
        stamp & self as Stamp != 0
    }
}

/// The times of the latest events.
#[derive(Default)]
pub struct Order {
    now: Stamp,
    pub launch: Stamp,
    block: Stamp,
    pub barrier: Stamp,
    /// The first thread of the running warp.
    warp: Stamp,
    whole_warp_sync: Stamp,
    partial_warp_syncs: Vec<(Stamp, Mask)>,
}

impl Order {
    fn tick(&mut self) -> Stamp {
        self.now += TICK;
        self.now
    }

    pub fn start_launch(&mut self) {
        self.launch = self.tick();
    }

    pub fn start_block(&mut self) {
        self.pass_barrier();
        self.block = self.now;
    }

    pub fn pass_barrier(&mut self) {
        self.barrier = self.tick();
    }

    pub fn resume_warp(&mut self, index: usize) {
        self.warp = (index * LANES) as Stamp;
        self.whole_warp_sync = 0;
        self.partial_warp_syncs.clear();
    }

    pub fn synchronise_lanes(&mut self, members: Mask) {
        let now = self.tick();
        self.partial_warp_syncs.retain(|(_, earlier)| earlier & !members != 0);
        match members {
            Mask::MAX => self.whole_warp_sync = now,
            _ => self.partial_warp_syncs.push((now, members)),
        }
    }

    #[inline(always)]
    pub fn stamp(&self, lane: usize, mode: Mode) -> Stamp {
        self.now | mode as Stamp | self.warp | lane as Stamp
    }

    #[inline(always)]
    fn in_running_warp(&self, stamp: Stamp) -> bool {
        stamp >= self.barrier && stamp & THREAD & !LANE == self.warp
    }

    /// Whether an access of this launch happens before `current`.
    #[inline(always)]
    fn precedes(&self, earlier: Stamp, current: Stamp) -> bool {
        if earlier < self.barrier {
            return earlier >= self.block;
        }
        if !self.in_running_warp(earlier) {
            return false;
        }
        let both = 1 << (earlier & LANE) | 1 << (current & LANE);
        (earlier ^ current) & (THREAD | SEVERAL) == 0
            || earlier < self.whole_warp_sync
            || self.partial_warp_syncs.iter().any(|&(time, members)| earlier < time && members & both == both)
    }

    #[inline(always)]
    pub fn races(&self, earlier: Stamp, current: Stamp) -> bool {
        !self.precedes(earlier, current)
    }

    /// Whether [`merge`](Self::merge) leaves a stamp as it is, by a test that is quick and covers the usual case:
    /// another warp since the barrier, or another block, has made an access.
    #[inline(always)]
    pub fn stands(&self) -> impl Fn(Stamp) -> bool {
        let (barrier, warp, block) = (self.barrier, self.warp, self.block);
        move |earlier| earlier < block || (earlier >= barrier && earlier & THREAD & !LANE != warp)
    }

    /// One stamp that races with whatever either access would race with from now on.
    #[inline(always)]
    pub fn merge(&self, earlier: Stamp, current: Stamp) -> Stamp {
        if Mode::NonCoherent.marks(earlier) {
            return earlier;
        }
        if self.precedes(earlier, current) {
            return current;
        }
        // An earlier warp or block cannot run again before the next barrier, so its stamp stands for both.
        if self.in_running_warp(earlier) { current & !(TICK - 1) | SEVERAL | earlier & THREAD } else { earlier }
    }

    /// Who made an access, for a message.
    pub fn describe(&self, stamp: Stamp) -> String {
        match stamp & THREAD {
            thread if stamp < self.block => format!("thread {thread} of another block"),
            thread if stamp & SEVERAL != 0 => format!("several threads of warp {}", thread / LANES as Stamp),
            thread => format!("thread {thread}"),
        }
    }
}
