//! The schedule of everything but contractions: a team of threads for each vector of results.
//!
//! A team of one thread does elementwise work, movement and small windows. A larger team splits an associative
//! reduction, and combines its partial results by shuffles within a warp and through shared memory between warps.

mod cooperative;
mod serial;

use std::fmt;

use coco::index::Var;
use coco::{Eval, Function, Index, Ranges};
use lowering::{Builder, EvalAnalysis, Ramp};
use mim::WARP;

use crate::block::{Block, VECTOR_BYTES, delinearise, in_runs, when_in_bounds};
pub use serial::serial;

/// The most results in a vector. Longer vectors of narrow types would leave too few threads.
const MOST_RESULTS: i64 = 4;

/// The most lanes where the widest operand then takes several loads, as activations do beside narrow weights.
const MIXED_LANES: i64 = 8;

/// How many steps' loads a thread has in flight. With no more steps than this for each thread, a larger team gains
/// nothing.
const STEPS_AT_ONCE: i64 = 8;

/// A reduction up to this long counts as a window, which one thread runs fully unrolled.
const LONGEST_WINDOW: i64 = 32;

const LARGEST_TEAM: i64 = 256;

/// The largest block that leaves each thread enough registers.
const MOST_THREADS: i64 = 512;

pub struct Teams<'a> {
    eval: &'a Eval,
    /// Whether vectors and neighbouring threads lie along the reduction, and not along the last output axis.
    along_reduction: bool,
    /// The lanes of a vector.
    width: i64,
    /// How many steps of the second-last output axis a thread computes. Their windows overlap, so they share loads.
    rows: i64,
    /// The threads of a team, a power of two.
    pub size: i64,
    /// The steps of the reduction, for typical dimensions.
    pub steps: i64,
    /// The number of vectors in the whole iteration space, for typical dimensions.
    pub vectors: i64,
}

/// Whether the reduction's largest operand is contiguous along the reduction, and not along the last output axis.
pub fn reads_along_reduction(function: &Function, eval: &Eval, outer: &Ranges) -> bool {
    let (ranges, outputs) = (eval.ranges(outer), eval.extents.len());
    let loads = eval.update_loads().into_iter().filter(|load| function.bag_of(load.access.object).constant().is_none());
    let offsets = loads.map(|load| ranges.simplify(&function.offset(&load.access)));
    let reach = |offset: &Index| (0..ranges.axes.len()).filter(|&axis| offset.uses_axis(axis)).count();
    let dense = |offset: &Index, axis: usize| offset.stride(Var::Axis(axis)).is_some_and(|stride| stride.is(1));
    let lies_along = |offset: Index| dense(&offset, ranges.axes.len() - 1) && !dense(&offset, outputs - 1);
    outputs > 0
        && !eval.reduction.is_empty()
        && eval.fold().is_some()
        && offsets.max_by_key(reach).is_some_and(lies_along)
}

impl<'a> Teams<'a> {
    /// The Eval must have been through [`lowering::arrange`].
    pub fn new(function: &Function, eval: &'a Eval, outer: &Ranges, resident_threads: i64) -> Self {
        let along_reduction = reads_along_reduction(function, eval, outer);
        let fitting = || eval.update_loads().into_iter().map(|load| VECTOR_BYTES / load.fill.ty().bytes() as i64);
        let width = match (eval.extents.last(), eval.reduction.last()) {
            (_, Some(length)) if along_reduction => {
                length.alignment(fitting().min().unwrap_or(1).max(fitting().max().unwrap_or(1).min(MIXED_LANES)))
            }
            (Some(length), _) => {
                let widest = eval.accumulators.iter().map(|each| each.init.ty().bytes() as i64).max().unwrap_or(1);
                length.alignment(MOST_RESULTS.min(VECTOR_BYTES / widest))
            }
            (None, _) => 1,
        };
        let typical = |extents: &[Index], run: i64| outer.typical(&Index::product(&in_runs(extents, run))).max(1);
        let points = typical(&eval.extents, if along_reduction { 1 } else { width });
        let steps = typical(&eval.reduction, if along_reduction { width } else { 1 });
        let mut size = 1;
        while eval.fold().is_some() && size < LARGEST_TEAM.min(resident_threads) {
            let is_slow = steps > STEPS_AT_ONCE * size && (along_reduction || steps > LONGEST_WINDOW);
            // A row reduction takes up to a warp in any case, so that its loads coalesce.
            let is_scattered = along_reduction && size < WARP && 2 * size <= steps;
            if !(is_slow && points.saturating_mul(size) < resident_threads || is_scattered) {
                break;
            }
            size *= 2;
        }
        let rows = match &eval.extents[..] {
            [.., rows, _]
                if size == 1
                    && !along_reduction
                    && (2..=LONGEST_WINDOW / 2).contains(&steps)
                    && points >= 2 * resident_threads =>
            {
                rows.alignment(2)
            }
            _ => 1,
        };
        Teams { eval, along_reduction, width, rows, size, steps, vectors: points.saturating_mul(steps) }
    }

    /// The least block size. Column reductions put several teams in a block, so that their loads cover whole memory
    /// sectors.
    pub fn least_threads(&self) -> i64 {
        if self.along_reduction { self.size } else { (self.size * 8).min(MOST_THREADS) }
    }

    /// The output extents, with the second-last divided by `rows`.
    fn extents(&self) -> Vec<Index> {
        let mut extents = self.eval.extents.clone();
        extents.iter_mut().nth_back(1).into_iter().for_each(|extent| *extent = &*extent / self.rows);
        extents
    }

    fn results(&self) -> i64 {
        if self.along_reduction { 1 } else { self.width }
    }

    fn count(&self) -> Index {
        Index::product(&in_runs(&self.extents(), self.results()))
    }

    /// How many blocks of this size, or iterations of one block, cover all the teams.
    pub fn rounds(&self, threads: i64) -> Index {
        self.count().div_ceil(threads / self.size)
    }

    /// The result vectors that this team computes.
    fn ramps(&self, builder: &mut Builder, number: &Index) -> Vec<Ramp> {
        let first = delinearise(builder, number, &self.extents(), self.results());
        let ramp = |row: i64| {
            let mut coordinates = first.clone();
            coordinates.iter_mut().nth_back(1).into_iter().for_each(|index| *index = &*index * self.rows + row);
            Ramp::new(coordinates, first.len().saturating_sub(1), self.results())
        };
        (0..self.rows).map(ramp).collect()
    }

    /// How many of a block's rounds to write together. More would not have their loads in flight at once.
    pub fn rounds_at_once(&self, threads: i64) -> i64 {
        if self.shared_bytes(threads) > 0 {
            1
        } else {
            (STEPS_AT_ONCE * self.size / self.steps.max(self.size)).clamp(1, self.most_rounds())
        }
    }

    fn most_rounds(&self) -> i64 {
        if self.is_cooperative() {
            STEPS_AT_ONCE
        } else if self.eval.accumulators.is_empty() {
            MOST_RESULTS
        } else {
            1
        }
    }

    fn is_cooperative(&self) -> bool {
        self.size > 1 || self.along_reduction
    }

    /// A round may lie past the end, unless there are no results at all.
    pub fn write(&self, builder: &mut Builder, analysis: &EvalAnalysis<'a>, block: &Block, rounds: &[Index]) {
        if self.is_cooperative() {
            return self.cooperative(builder, analysis, block, rounds);
        }
        for number in rounds.iter().map(|round| round * block.threads + &block.thread) {
            when_in_bounds(builder, &[(&number, &self.count())], |builder| {
                let ramps = self.ramps(builder, &number);
                serial(builder, self.eval, analysis, &ramps);
            });
        }
    }
}

/// Part of a kernel's name.
impl fmt::Display for Teams<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            _ if self.eval.accumulators.is_empty() => write!(f, "map{}", self.width),
            size if self.along_reduction => write!(f, "row{size}x{}", self.width),
            1 => write!(f, "window{}x{}", self.rows, self.width),
            size => write!(f, "column{size}x{}", self.width),
        }
    }
}
