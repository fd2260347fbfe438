//! The cycles that an Eval takes in tiles of one size.

use coco::Type;
use coco::index::Var;
use coco::schedule::Schedule;
use lowering::Pattern;

use super::Costs;
use crate::plan::blocks::deal;
use crate::plan::leaf::{Instruction, Leaf};
use crate::plan::machine::{ALIASING_BYTES, WAYS};
use crate::plan::matrix;
use crate::plan::workload::{Operand, Stage};

/// The cycles from one multiply-add to the next on the same accumulator, on the slower of today's cores.
const LATENCY: f64 = 5.0;

/// What entering and leaving a reduction's loops costs.
const REDUCTION_CYCLES: f64 = 12.0;

/// An open axis that is usually short is costed at this extent. A single row gets a version of its own.
const LARGE_BATCH: i64 = 48;

/// The cycles to add the neighbouring lanes of two vectors: two permutations and an addition.
const COMBINING_CYCLES: f64 = 1.5;

/// The instructions that add a block's vector of integer sums to its totals.
const BLOCK_WORK: f64 = 3.0;
/// The cycles of a broadcast whose line the other rows have evicted from the level 1 cache.
const EVICTED_CYCLES: f64 = 1.4;

/// The instructions that close a turn of a loop, where each counts.
const LOOP_INSTRUCTIONS: f64 = 3.0;

/// The share of time that a microcontroller gives to be spared the code of one more size of tile.
const VARIANT_SHARE: f64 = 0.2;

impl Costs<'_> {
    pub fn cycles(&self, schedule: &Schedule) -> f64 {
        let workload = self.workload;
        let Some((axis, _)) = schedule.rows else { return self.cycles_for(schedule, 1) };
        let height = workload.extents[axis];
        if workload.fixed[axis] || height >= LARGE_BATCH {
            return self.cycles_for(schedule, height);
        }
        self.cycles_for(schedule, LARGE_BATCH) * height as f64 / LARGE_BATCH as f64
    }

    /// With this extent along the rows.
    fn cycles_for(&self, schedule: &Schedule, height: i64) -> f64 {
        let workload = self.workload;
        let (axis, rows) = schedule.row_tile();
        let length = workload.extents[self.vector];
        // Rows are dealt out evenly; the vector axis has whole tiles and a rest.
        let heights = deal(height, rows, self.row_unit(rows));
        let widths = [(length / schedule.width, schedule.width), (1, length % schedule.width)];
        let tiles = heights.into_iter().flat_map(|height| widths.map(|width| (height, width)));
        let tiles = tiles.filter(|((down, _), (across, width))| *down > 0 && *across > 0 && *width > 0);
        let variants =
            if workload.is_serial { 1.0 + VARIANT_SHARE * (tiles.clone().count() as f64 - 1.0) } else { 1.0 };
        let plane: f64 = tiles
            .map(|((down, rows), (across, width))| down as f64 * across as f64 * self.tile(axis, rows, width))
            .sum();
        let others = (0..workload.outputs).filter(|&other| other != self.vector && Some(other) != axis);
        others.fold(plane * variants, |cycles, other| cycles * workload.extents[other] as f64)
    }

    /// The cycles of one tile.
    pub fn tile(&self, axis: Option<usize>, rows: i64, width: i64) -> f64 {
        let workload = self.workload;
        let vectors = (width + workload.lanes - 1) / workload.lanes;
        let (results, lanes) = ((rows * vectors) as f64, width as f64 / vectors as f64);
        let indexed = self.indexed() as f64;
        let accesses = |stage: Stage, across: f64, lanes: f64| -> f64 {
            let operands = workload.operands.iter().enumerate().filter(|(_, operand)| operand.stage == stage);
            let each = |(n, operand): (usize, &Operand)| {
                let down = match axis.filter(|&axis| operand.follows[axis]).map(|axis| self.slides[n][axis]) {
                    None => 1.0,
                    Some(None) => rows as f64,
                    Some(Some(stride)) => {
                        ((rows - 1) * stride) as f64 / workload.extents[self.sliding_axis()] as f64 + 1.0
                    }
                };
                let one = match self.patterns[n] {
                    _ if workload.lanes == 1 => 1.0,
                    Pattern::Dense if stage == Stage::Store => {
                        ((width % workload.lanes).count_ones().max(1) as i64 + vectors - 1) as f64 / across
                    }
                    _ if stage == Stage::Update && !operand.follows[self.vector] && indexed > 1.0 => 1.0 / indexed,
                    Pattern::Broadcast | Pattern::Dense => 1.0,
                    _ if self.transposed(n, axis) && rows as f64 >= lanes / 2.0 => {
                        lanes * (1.0 + lanes.log2()) / rows as f64
                    }
                    Pattern::Strided(stride) if stage != Stage::Store => 3.0 * stride.abs() as f64,
                    _ => {
                        if stage == Stage::Store {
                            1.25 * lanes
                        } else {
                            2.0 * lanes
                        }
                    }
                };
                down * one * if operand.follows[self.vector] { across } else { 1.0 }
            };
            operands.map(each).sum()
        };
        let indices =
            workload.index_work[self.vector] * width as f64 + axis.map_or(0.0, |axis| workload.index_work[axis]);
        let spans = axis.is_some_and(|axis| workload.unrolled == Some(axis) && rows == workload.extents[axis]);
        let arithmetic = (vectors as f64 * workload.epilogue_work + indices) * if spans { 1.0 } else { rows as f64 };
        let work = arithmetic + accesses(Stage::Epilogue, vectors as f64, lanes);
        let issued = if workload.is_serial { 1.0 } else { 2.0 };
        let epilogue = 2.0 + work / issued + accesses(Stage::Store, vectors as f64, lanes);
        if workload.accumulators == 0 {
            return epilogue;
        }
        let taking = |count: i64, along: usize| {
            workload.depth() / workload.extents[along] as f64 * ((workload.extents[along] + count - 1) / count) as f64
        };
        if let Some((leaf, along)) = self.leaf.filter(|leaf| leaf.is_matrix()).zip(self.words) {
            let steps = taking(leaf.steps * self.matrix_words, along);
            // Each vector of sums is loaded, and added to its first value.
            return epilogue + results + matrix::cycles(leaf, [rows, width, self.matrix_words], steps);
        }
        let sums = if self.is(Instruction::Across) { width } else { (width + self.columns() - 1) / self.columns() };
        let (steps, work, loads, combining) = match self.dot {
            None => {
                let steps = self.words.map_or(workload.depth(), |along| taking(self.steps(), along));
                let passes = |leaf: &Leaf| workload.product.as_ref().map_or(1, |product| product.passes(leaf));
                let leaves =
                    |leaf: &Leaf| ((rows + leaf.rows - 1) / leaf.rows * sums * passes(leaf)) as f64 * leaf.slots;
                let halvings = (1..=self.leaf.map_or(0, |leaf| leaf.lanes.ilog2())).map(|n| (sums + (1 << n) - 1) >> n);
                let combining = (rows * halvings.sum::<i64>()) as f64 * COMBINING_CYCLES;
                // A pair of rows takes a permutation to join its data, and each vector of results one to part them.
                let (joining, parting) = if self.is(Instruction::Square) { (rows / 2, results) } else { (0, 0.0) };
                let (combining, joining) = (combining + parting / 2.0, joining as f64);
                let is_widened = self.leaf.is_none_or(|leaf| leaf.factors[1] != Type::Bf16);
                let widening = if is_widened { sums as f64 * workload.widening_work } else { 0.0 };
                let work = self.leaf.map_or(results * workload.update_work, leaves) + widening + joining;
                let loads = accesses(Stage::Update, sums as f64, lanes);
                // Each tap of a word is a load and a permutation. Without words each load is widened.
                let taps = self.words.filter(|_| self.interleaves()).map(|along| workload.extents[along] as f64);
                let is_narrow = workload.is_window(self.vector)
                    && workload.product.as_ref().is_some_and(|it| !it.leaves.is_empty() && it.halves.is_some());
                let permutations = if is_narrow { loads * taps.unwrap_or(1.0) } else { 0.0 };
                (steps, work + permutations, loads * taps.unwrap_or(1.0), combining)
            }
            Some(along) => {
                let (length, steps) = (workload.extents[along], taking(workload.lanes, along));
                let loads = accesses(Stage::Update, width as f64, workload.lanes.min(length) as f64);
                (
                    steps,
                    (rows as f64 * workload.update_work + workload.widening_work) * width as f64,
                    loads,
                    rows as f64 * (2.0 * width as f64 + 8.0),
                )
            }
        };
        if workload.is_serial {
            let unpacking = loads * self.leaf.map_or(0.0, |leaf| leaf.unpacking);
            let step = (work + loads + unpacking + LOOP_INSTRUCTIONS) * if self.is_masked() { 2.0 } else { 1.0 };
            return epilogue + LOOP_INSTRUCTIONS + combining + steps * step;
        }
        // Fewer loads are better even where they hide behind the arithmetic, wide ones most: they miss the cache.
        let preference = 0.04 * loads + 0.1 * sums as f64;
        // Each row's own vectors come from further out, at one a cycle.
        let own = |&(n, operand): &(usize, &Operand)| {
            operand.stage == Stage::Update
                && axis.is_some_and(|axis| operand.follows[axis] && self.slides[n][axis].is_none())
        };
        let each = |(_, operand): (usize, &Operand)| {
            if operand.follows[self.vector] {
                results
            } else {
                rows as f64 * self.broadcast_cycles(operand, axis, rows) / indexed
            }
        };
        let streamed: f64 = workload.operands.iter().enumerate().filter(own).map(each).sum();
        // Lanes that are loaded one by one are also inserted one by one.
        let gathers = workload
            .operands
            .iter()
            .zip(&self.patterns)
            .any(|(each, pattern)| each.stage == Stage::Update && *pattern == Pattern::Gather);
        let work = if gathers { work + loads } else { work };
        // Cores with squares have so many pipes that they cannot fill them and load at the full rate too.
        let dispatch = if self.is(Instruction::Square) { (work + loads + LOOP_INSTRUCTIONS) / 3.0 } else { 0.0 };
        let step = (work / 2.0).max(dispatch).max(loads / 2.0).max(streamed).max(LATENCY) + preference;
        let blocks = workload.block_size().map_or(0.0, |size| workload.depth() / size as f64);
        let block =
            (results * (BLOCK_WORK + workload.block_work) + accesses(Stage::Block, vectors as f64, lanes)) / 2.0;
        epilogue + REDUCTION_CYCLES + combining + blocks * block + steps * step * self.slowdown()
    }

    /// Rows that lie a multiple of the aliasing distance apart compete for the ways of one set.
    fn broadcast_cycles(&self, operand: &Operand, axis: Option<usize>, rows: i64) -> f64 {
        let stride = axis.and_then(|axis| operand.offset.stride(Var::Axis(axis))).filter(|_| !operand.constant);
        let sets = stride.map_or(rows, |stride| {
            ALIASING_BYTES / (stride * (operand.element_bits / 8).max(1)).alignment(ALIASING_BYTES)
        });
        if rows >= sets * WAYS { 2.0 * EVICTED_CYCLES } else { self.workload.broadcast_cycles }
    }

    fn is_masked(&self) -> bool {
        self.workload.updates().any(|operand| operand.guarded[self.dot.unwrap_or(self.vector)])
    }

    /// How much slower a reduction runs than its instructions suggest.
    fn slowdown(&self) -> f64 {
        let along = self.dot.unwrap_or(self.vector);
        // Weights that are broadcast leave the vectors to come from data that nothing packs.
        let unpacked = self.workload.updates().any(|operand| operand.constant && !operand.follows[along]);
        // Weights for a dot product are many streams, none of them prefetched.
        let scattered =
            self.dot.is_some() && self.workload.updates().any(|operand| operand.constant && operand.follows[along]);
        (if unpacked {
            1.6
        } else if scattered {
            1.25
        } else {
            1.0
        }) * if self.is_masked() { 1.4 } else { 1.0 }
    }
}
