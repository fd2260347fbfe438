//! The schedule of everything but contractions: a team of threads for each vector of results.
//!
//! A team of one does elementwise work, movement and small windows. A larger team splits a reduction that may be
//! reordered, and combines its partial results by exchanges within a warp and through shared memory between warps.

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

/// A thread has the loads of this many steps under way at once, so a larger team would not finish sooner.
const STEPS_AT_ONCE: i64 = 8;

/// A reduction up to this long is a window, which a thread runs alone.
const LONGEST_WINDOW: i64 = 32;

const LARGEST_TEAM: i64 = 256;

/// With more, a thread would have too few registers.
const MOST_THREADS: i64 = 512;

pub struct Teams<'a> {
    eval: &'a Eval,
    /// Whether vectors and neighbouring threads lie along the reduction, and not along the last output axis.
    along_reduction: bool,
    /// The lanes of a vector.
    width: i64,
    /// How many steps of the last output axis but one a thread takes, so that they share the loads of their windows.
    rows: i64,
    /// The threads of a team, a power of two.
    size: i64,
    /// Typically, over all the axes.
    pub vectors: i64,
}

/// Whether the largest tensor that the reduction reads lies along it.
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
    /// The Eval is arranged. `resident_threads` is the number of threads that run at once.
    pub fn new(function: &Function, eval: &'a Eval, outer: &Ranges, resident_threads: i64) -> Self {
        let along_reduction = reads_along_reduction(function, eval, outer);
        let loaded = eval.update_loads().into_iter().map(|load| load.fill.ty().bytes() as i64);
        let width = match (eval.extents.last(), eval.reduction.last()) {
            (_, Some(length)) if along_reduction => length.alignment(VECTOR_BYTES / loaded.max().unwrap_or(1)),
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
            // Neighbours that read neighbouring vectors share their trips to memory.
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
        Teams { eval, along_reduction, width, rows, size, vectors: points.saturating_mul(steps) }
    }

    /// Teams across the reduction come several to a block, so that they read whole sectors of memory.
    pub fn least_threads(&self) -> i64 {
        if self.along_reduction { self.size } else { (self.size * 8).min(MOST_THREADS) }
    }

    /// The output axes, with the last but one counted in rows.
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

    /// How many turns a block of this many threads needs for all the teams.
    pub fn rounds(&self, threads: i64) -> Index {
        self.count().div_ceil(threads / self.size)
    }

    /// The results of the team with this number.
    fn ramps(&self, builder: &mut Builder, number: &Index) -> Vec<Ramp> {
        let first = delinearise(builder, number, &self.extents(), self.results());
        let ramp = |row: i64| {
            let mut coordinates = first.clone();
            coordinates.iter_mut().nth_back(1).into_iter().for_each(|index| *index = &*index * self.rows + row);
            Ramp::new(coordinates, first.len().saturating_sub(1), self.results())
        };
        (0..self.rows).map(ramp).collect()
    }

    pub fn write(&self, builder: &mut Builder, analysis: &EvalAnalysis<'a>, block: &Block, round: &Index) {
        if self.size > 1 || self.along_reduction {
            return self.cooperative(builder, analysis, block, round);
        }
        let number = round * block.threads + &block.thread;
        when_in_bounds(builder, &[(&number, &self.count())], |builder| {
            let ramps = self.ramps(builder, &number);
            serial(builder, self.eval, analysis, &ramps);
        });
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
