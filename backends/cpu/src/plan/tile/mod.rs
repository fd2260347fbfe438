//! Choosing a register tile: those that fit the registers, and the one that takes the fewest cycles.

mod cycles;

use coco::index::Var;
use coco::schedule::Schedule;
use coco::{Expr, Type};
use lowering::Pattern;

use super::leaf::{Instruction, Leaf};
use super::matrix;
use super::workload::{Operand, Stage, Workload};

/// The most results in a tile without a reduction. More would only be more code.
const MOST_UNREDUCED: i64 = 4;

/// The most rows in a tile, which bounds the code that borders repeat.
const MOST_ROWS: i64 = 16;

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
}
