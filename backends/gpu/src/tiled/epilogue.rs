//! A tile's epilogue. The sums are redistributed through shared memory, so that each thread computes and stores one
//! contiguous vector of results in each iteration.

use coco::expr::Form;
use coco::{Eval, Expr, Index, Op};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::Node;

use super::prefetch::Prefetch;
use super::{Operand, ceil};
use crate::block::{Block, bind_index, when_in_bounds};

/// The most registers for prefetching the epilogue's operands.
const MOST_PREFETCH_REGISTERS: i64 = 32;

/// The largest unroll factor of the epilogue's loop, which limits code size.
const MOST_COPIES: i64 = 4;

/// About how many instructions a quotient or a function such as `exp` takes.
const LONG_OPERATION: i64 = 12;

/// What the cost model knows of an epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpilogueCost {
    /// The results in a vector.
    pub width: i64,
    /// The registers that the operands of one vector take.
    pub words: i64,
    /// About how many instructions each result takes.
    pub operations: i64,
}

impl EpilogueCost {
    /// `axes` are those of the tile's columns.
    pub fn of(eval: &Eval, axes: &[usize]) -> EpilogueCost {
        let last = eval.extents.len() - 1;
        let width = if axes.contains(&last) { eval.extents[last].alignment(4) } else { 1 };
        let instructions = |part: &Expr| match part.form() {
            Form::Apply(op, _) if op.is_transcendental() || *op == Op::Div => LONG_OPERATION,
            form => matches!(form, Form::Apply(..)).into(),
        };
        EpilogueCost {
            width,
            words: prefetchable_loads(eval).iter().map(|load| ceil(width * load.ty().bytes() as i64, 4)).sum(),
            operations: eval.value.parts().into_iter().map(instructions).sum(),
        }
    }

    pub fn iterations(&self, [rows, columns]: [i64; 2], threads: i64) -> i64 {
        ceil(rows * columns / self.width, threads)
    }

    /// How many iterations ahead the operands are prefetched. With 0, each iteration loads its own.
    pub fn ahead(&self, iterations: i64) -> i64 {
        iterations.min(MOST_COPIES).min(MOST_PREFETCH_REGISTERS / self.words.max(1))
    }
}

/// The loads in the initial value and the epilogue that have no lookup.
pub fn prefetchable_loads(eval: &Eval) -> Vec<&Expr> {
    let mut parts = Expr::parts_of([&eval.accumulators[0].init, &eval.value]);
    parts.retain(|part| part.as_load().is_some_and(|load| load.lookups.is_empty()));
    parts
}

/// A block's tile of an Eval's results.
pub struct OutputTile<'a, 'b> {
    pub analysis: &'b EvalAnalysis<'a>,
    /// The operands whose rows are the tile's rows and its columns. The second's `eval` is the Eval to finish.
    pub sides: [&'b Operand<'a>; 2],
    /// The output coordinates. Those of the sides' rows are placeholders.
    pub coordinates: &'b [Index],
    /// The first row of each side, and how many the tile has.
    pub first: [Index; 2],
    pub rows: [i64; 2],
}

pub struct EpilogueWriter<'a, 'b> {
    results: OutputTile<'a, 'b>,
    block: &'b Block,
    epilogue: EpilogueCost,
    prefetched: Vec<Prefetch<'a>>,
}

impl<'a, 'b> EpilogueWriter<'a, 'b> {
    /// Prefetches the first iterations' constants, which do not depend on the previous kernel.
    pub fn new(builder: &mut Builder, block: &'b Block, results: OutputTile<'a, 'b>) -> Self {
        let eval = results.sides[1].eval;
        let epilogue = EpilogueCost::of(eval, &results.sides[1].axes);
        let ahead = epilogue.ahead(epilogue.iterations(results.rows, block.threads));
        let prefetched =
            (0..ahead).map(|_| Prefetch::new(builder, &prefetchable_loads(eval), epilogue.width)).collect();
        let epilogue_writer = EpilogueWriter { results, block, epilogue, prefetched };
        epilogue_writer.load_first(builder, true);
        epilogue_writer
    }

    /// Prefetches the first iterations' other operands.
    pub fn start(&self, builder: &mut Builder) {
        self.load_first(builder, false);
    }

    fn load_first(&self, builder: &mut Builder, is_constant: bool) {
        let buffers = builder.kernel.buffers.clone();
        let is_chosen = |part: &Expr| {
            let buffer = part.as_load().map(|load| self.results.analysis.addresses[&load.access].buffer);
            buffer.is_some_and(|buffer| buffers[buffer.0 as usize].is_constant == is_constant)
        };
        for (prefetched, iteration) in self.prefetched.iter().zip(0_i64..) {
            self.at(builder, &iteration.into(), |values, ramp, _| prefetched.load_some(values, ramp, is_chosen));
        }
    }

    /// Calls `write` with the thread's vector in this iteration, if it is in bounds, and with its row and column in the
    /// tile.
    fn at(&self, builder: &mut Builder, iteration: &Index, write: impl FnOnce(&mut Values<'a, '_>, &Ramp, [Index; 2])) {
        let (OutputTile { analysis, sides, coordinates, first, rows }, width) = (&self.results, self.epilogue.width);
        let (number, columns) = (iteration * self.block.threads + &self.block.thread, rows[1] / width);
        let (row, column) = (&number / columns, bind_index(builder, &(&number % columns), &columns.into()));
        let places = [&first[0] + &row, &first[1] / width + &column];
        let limits = [Index::from(rows[0]), sides[0].rows(), sides[1].rows() / width];
        when_in_bounds(builder, &[(&row, &limits[0]), (&places[0], &limits[1]), (&places[1], &limits[2])], |builder| {
            let mut coordinates = coordinates.to_vec();
            sides[0].place(builder, &mut coordinates, &places[0], 1);
            sides[1].place(builder, &mut coordinates, &places[1], width);
            let ramp = Ramp::new(coordinates, sides[1].eval.extents.len() - 1, width);
            write(&mut Values::new(builder, analysis, &[]), &ramp, [row.clone(), &column * width]);
        });
    }

    /// `sum` gives the reduction's result, without the initial value, for a ramp and its row and column in the tile.
    pub fn write(&self, builder: &mut Builder, sum: impl Fn(&mut Builder, &Ramp, [Index; 2]) -> Node) {
        let (eval, iterations) =
            (self.results.sides[1].eval, self.epilogue.iterations(self.results.rows, self.block.threads));
        let copies = self.prefetched.len().max(1) as i64;
        builder.repeat(&ceil(iterations, copies).into(), 1, |builder, trip| {
            for copy in 0..copies {
                let (iteration, prefetched) = (&trip * copies + copy, self.prefetched.get(copy as usize));
                self.at(builder, &iteration, |values, ramp, place| {
                    prefetched.into_iter().for_each(|prefetched| prefetched.supply(values, ramp));
                    let terms =
                        [values.vector(&eval.accumulators[0].init, ramp, &[]), sum(values.builder, ramp, place)];
                    let accs = [values.builder.apply(Op::Add, &terms)];
                    let value = values.vector(&eval.value, ramp, &accs);
                    values.store(eval, ramp, &accs, value);
                });
                if let Some(prefetched) = prefetched {
                    self.at(builder, &(iteration + copies), |values, ramp, _| prefetched.load(values, ramp));
                }
            }
        });
    }
}
