//! Choosing a register tile, by the issue slots that each candidate takes.

use coco::index::Var;
use coco::schedule::Schedule;
use coco::{Expr, Type};
use lowering::Pattern;

use super::blocks::deal;
use super::leaf::{Instruction, Leaf};
use super::machine::{ALIASING_BYTES, WAYS};
use super::matrix;
use super::workload::{Operand, Stage, Workload};

/// The cycles from one multiply-add to the next on the same accumulator, on the slower of today's cores.
const LATENCY: f64 = 5.0;

/// What entering and leaving a reduction's loops costs.
const REDUCTION_CYCLES: f64 = 12.0;

/// The most results in a tile without a reduction. More would only be more code.
const MOST_UNREDUCED: i64 = 4;

/// The most rows in a tile, which bounds the code that borders repeat.
const MOST_ROWS: i64 = 16;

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

/// How a reduction takes its steps.
#[derive(Clone, Copy, PartialEq)]
pub enum Stepping {
    Single,
    /// The update's vectors lie along this axis.
    Dot(usize),
    /// The leaf takes several steps along this axis at once.
    Words(usize, &'static Leaf),
}

/// An Eval with its vectors along a given axis.
#[derive(Clone)]
pub struct Costs<'a> {
    workload: &'a Workload<'a>,
    vector: usize,
    /// The reduction axis that the update's vectors lie along, if any.
    dot: Option<usize>,
    /// The reduction axis that words lie along, if any.
    words: Option<usize>,
    leaf: Option<&'static Leaf>,
    /// See [`Schedule::words`].
    matrix_words: i64,
    /// For each operand.
    pub patterns: Vec<Pattern>,
    /// For each operand and output axis: the stride, where the last reduction axis slides over what the rows read.
    slides: Vec<Vec<Option<i64>>>,
}

impl<'a> Costs<'a> {
    pub fn new(workload: &'a Workload<'a>, vector: usize, stepping: Stepping) -> Self {
        let dot = if let Stepping::Dot(axis) = stepping { Some(axis) } else { None };
        let (words, leaf) =
            if let Stepping::Words(axis, leaf) = stepping { (Some(axis), Some(leaf)) } else { (None, None) };
        let matrix_words = match stepping {
            Stepping::Words(axis, leaf) if leaf.is_matrix() => matrix::words(leaf, workload.extents[axis]),
            _ => 1,
        };
        let mut costs =
            Costs { workload, vector, dot, words, leaf, matrix_words, patterns: Vec::new(), slides: Vec::new() };
        costs.patterns = workload.operands.iter().map(|operand| operand.pattern(costs.lane_axis(operand))).collect();
        let last = costs.sliding_axis();
        let slide = |operand: &Operand, axis: usize| {
            (operand.stage == Stage::Update && last >= workload.outputs && operand.follows[vector]).then_some(())?;
            let tap = operand.offset.stride(Var::Axis(last))?;
            let stride = operand.offset.stride(Var::Axis(axis))?.divide_exactly(&tap)?.fixed()?;
            (1..workload.extents[last]).contains(&stride).then_some(stride)
        };
        costs.slides = workload
            .operands
            .iter()
            .map(|operand| (0..workload.outputs).map(|axis| slide(operand, axis)).collect())
            .collect();
        costs
    }

    pub fn of(workload: &'a Workload<'a>, schedule: &Schedule) -> Self {
        let (last, product) = (workload.extents.len() - 1, workload.product.as_ref());
        let stepping = match product.and_then(|product| product.leaf(schedule)) {
            _ if schedule.dot => Stepping::Dot(last),
            Some(leaf) => Stepping::Words(last, leaf),
            None => Stepping::Single,
        };
        Costs { matrix_words: schedule.words, ..Costs::new(workload, schedule.vector, stepping) }
    }

    /// The axis along which the operand's vectors lie.
    pub fn lane_axis(&self, operand: &Operand) -> usize {
        let own = self.dot.or(self.words.filter(|_| !operand.constant && !self.interleaves()));
        own.filter(|_| operand.stage == Stage::Update).unwrap_or(self.vector)
    }

    /// Whether the leaf's words are made of a window's taps.
    fn interleaves(&self) -> bool {
        self.words.is_some() && self.workload.is_window(self.vector)
    }

    /// The innermost axis of the reduction that is not inside such words.
    fn sliding_axis(&self) -> usize {
        self.workload.extents.len() - 1 - usize::from(self.interleaves())
    }

    fn steps(&self) -> i64 {
        self.leaf.map_or(1, |leaf| leaf.steps)
    }

    fn is(&self, instruction: Instruction) -> bool {
        self.leaf.is_some_and(|leaf| leaf.instruction == instruction)
    }

    /// How many instructions in turn take a row's data from the lanes of one loaded vector, which spares broadcasts.
    pub fn indexed(&self) -> i64 {
        let (workload, last) = (self.workload, self.workload.extents.len() - 1);
        let Some(product) = workload.product.as_ref().filter(|_| workload.indexable > 1) else { return 1 };
        let load = product.broadcast(self.vector).and_then(Expr::as_load);
        let Some(data) = workload.updates().find(|each| load.is_some_and(|load| load.access == *each.access)) else {
            return 1;
        };
        let is_plain = self.dot.is_none() && workload.fields == 1 && product.blocks.is_none();
        // Narrower data would be widened first, and a split leaf has its own use for the lanes.
        let is_whole =
            self.leaf.map_or(product.data.ty() == Type::F32 && data.element_bits == 32, |leaf| leaf.lanes == 1);
        let is_dense = !data.constant && data.pattern(last) == Pattern::Dense && !data.guarded[last];
        let steps = workload.indexable.min(128 / data.element_bits) / self.steps();
        if is_plain && is_whole && is_dense && self.words.is_none_or(|axis| axis == last) { steps.max(1) } else { 1 }
    }

    /// The rows that are best kept together, in tiles of so many.
    pub fn row_unit(&self, rows: i64) -> i64 {
        if self.is(Instruction::Square) && rows % 2 == 0 { 2 } else { 1 }
    }

    /// The results of a row that one accumulator holds.
    fn columns(&self) -> i64 {
        match self.leaf {
            Some(leaf) if leaf.rows > 1 => leaf.rows,
            leaf => self.workload.lanes / leaf.map_or(1, |leaf| leaf.lanes),
        }
    }

    /// The cheapest tile that fits the registers, and its cycles for the whole Eval.
    pub fn best(&self) -> (Schedule, f64) {
        self.tiles().into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("a tile of one vector is always tried")
    }

    /// The best tile of each width along each axis of rows.
    pub fn tiles(&self) -> Vec<(Schedule, f64)> {
        let workload = self.workload;
        let length = if workload.fixed[self.vector] { workload.extents[self.vector] } else { i64::MAX / 2 };
        let mut row_axes: Vec<Option<usize>> = (0..workload.outputs)
            .rev()
            .filter(|&axis| axis != self.vector && (workload.extents[axis] > 1 || !workload.fixed[axis]))
            .map(Some)
            .collect();
        row_axes.resize(row_axes.len().max(1), None);
        let mut tiles = Vec::new();
        for (rank, &axis) in row_axes.iter().enumerate() {
            let most = if self.is(Instruction::Matrix) { matrix::MOST } else { MOST_ROWS };
            let most_rows =
                axis.map_or(1, |axis| if workload.fixed[axis] { workload.extents[axis].min(most) } else { most });
            for (n, width) in self.widths(length).into_iter().enumerate() {
                let fitting = (1..=most_rows).take_while(|&rows| n == 0 && rows == 1 || self.fits(axis, rows, width));
                let costed = fitting
                    .chain((n == 0 && axis.is_some() && axis == workload.unrolled).then_some(most_rows))
                    .map(|rows| {
                        let rows = axis.map(|axis| (axis, rows));
                        let (dot, steps, words) = (self.dot.is_some(), self.steps(), self.matrix_words);
                        let schedule = Schedule { vector: self.vector, width, rows, dot, steps, words };
                        // Rows that lie further apart use the caches less well.
                        (schedule, self.cycles(&schedule) * (1.0 + 0.1 * rank as f64))
                    });
                tiles.extend(costed.min_by(|a, b| a.1.total_cmp(&b.1)));
            }
        }
        tiles
    }

    /// The widths to try along an axis of this length. The first is one vector.
    fn widths(&self, length: i64) -> Vec<i64> {
        // The epilogue takes whole vectors of a row.
        let columns = if self.is(Instruction::Square) { self.workload.lanes } else { self.columns() };
        let mut widths: Vec<i64> = (1..=((length + columns - 1) / columns).min(8)).map(|n| n * columns).collect();
        // Only these instructions have forms for fewer lanes.
        let narrows =
            self.leaf.is_none_or(|leaf| matches!(leaf.instruction, Instruction::Apply(_) | Instruction::Across));
        if length < columns && columns == self.workload.lanes && narrows {
            widths[0] = (length as u64).next_power_of_two() as i64;
        }
        if self.dot.is_some() {
            // Each result takes a register, so a tile of several rows is narrow.
            widths.truncate(1);
            widths.extend([2, 4].into_iter().filter(|&width| width < length.min(columns)));
        }
        widths
    }

    /// Whether the registers hold a tile of these rows and this width.
    pub fn fits(&self, axis: Option<usize>, rows: i64, width: i64) -> bool {
        let (workload, vectors) = (self.workload, (width + self.columns() - 1) / self.columns());
        match self.leaf.map(|leaf| leaf.instruction) {
            // Only every other general register can take its sums.
            Some(Instruction::Across) => return rows * vectors == 1,
            Some(Instruction::Square | Instruction::Matrix) if rows > 1 && !self.shares_weights(axis) => return false,
            // The rows keep their data, while two vectors of weights stream past.
            Some(Instruction::Square) => return (rows + 1) / 2 * (vectors + self.indexed()) + 2 <= workload.registers,
            _ if self.indexed() > 1 => return rows * (vectors + 1) + 2 <= workload.registers,
            Some(Instruction::Matrix) => return rows.max(width) <= matrix::MOST,
            _ => {}
        }
        if self.dot.is_some() {
            let width = width.min(workload.extents[self.vector]);
            let is_shared = workload.updates().any(|operand| axis.is_some_and(|axis| !operand.follows[axis]));
            return (rows == 1 || is_shared) && (rows + 1) * width + 2 <= workload.registers;
        }
        if workload.accumulators == 0 {
            let transposing = (0..workload.operands.len()).any(|n| self.transposed(n, axis));
            return rows * vectors <= self.most_unreduced() || transposing && vectors == 1 && rows <= workload.lanes;
        }
        // An operand that the rows share stays in registers while the others stream past it.
        let shared =
            workload.updates().filter(|operand| rows > 1 && axis.is_some_and(|axis| !operand.follows[axis])).count()
                as i64;
        // What is unpacked takes two registers.
        let run = self.leaf.map_or(1, |leaf| leaf.run + i64::from(leaf.unpacking > 0.0));
        let held = if self.sliding(axis) {
            workload.extents[self.sliding_axis()].min(rows + 1)
        } else if self.streams_vectors(axis) {
            1
        } else {
            vectors * run
        };
        let temporaries = if workload.product.as_ref().is_some_and(|product| product.slots().is_some()) {
            workload.update_work as i64 * run + 2 * i64::from(self.interleaves())
        } else if workload.update_work > 1.0 {
            3
        } else {
            1
        };
        // Bytes are held while their fields are taken in turn, with a mask. A block's totals may wait on the stack.
        let bytes = if workload.fields > 1 { held + 1 } else { 0 };
        // A single row's weights come straight from memory, unless they are widened.
        let shared = shared + i64::from(rows == 1 && workload.fields == 1 && workload.widening_work > 0.0);
        // Without vectors, one factor of a single row stays in registers.
        let factor = if rows == 1 && workload.lanes == 1 { 2 * run } else { 0 };
        rows * vectors * workload.accumulators + shared * held + bytes + factor + temporaries <= workload.registers
    }

    /// Whether rows along the axis have the same weights, and for a matrix unit lie evenly apart.
    fn shares_weights(&self, axis: Option<usize>) -> bool {
        let suits = |operand: &Operand, axis: usize| match operand.constant {
            true => !operand.follows[axis],
            false => !self.is(Instruction::Matrix) || operand.offset.stride(Var::Axis(axis)).is_some(),
        };
        axis.is_some_and(|axis| self.workload.updates().all(|operand| suits(operand, axis)))
    }

    fn most_unreduced(&self) -> i64 {
        if self.workload.is_serial && self.workload.epilogue_work > 0.0 { 1 } else { MOST_UNREDUCED }
    }

    /// Whether the operand is loaded in vectors along the rows, which are then transposed in registers.
    fn transposed(&self, n: usize, axis: Option<usize>) -> bool {
        let operand = &self.workload.operands[n];
        let across =
            self.patterns[n] == Pattern::Gather && axis.is_some_and(|axis| operand.pattern(axis) == Pattern::Dense);
        across && self.workload.accumulators == 0 && operand.stage == Stage::Epilogue
    }

    fn sliding(&self, axis: Option<usize>) -> bool {
        axis.is_some_and(|axis| self.slides.iter().any(|slides| slides[axis].is_some()))
    }

    /// Whether no load serves several vectors, so that the tile can be computed one vector's rows after another.
    pub fn streams_vectors(&self, axis: Option<usize>) -> bool {
        axis.is_some() && self.workload.is_window(self.vector)
    }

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
