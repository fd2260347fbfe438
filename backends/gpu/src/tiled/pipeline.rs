//! The software pipeline that loads operands into a ring of shared-memory buffers. A *stage* is one buffer's worth.
//!
//! While the warps multiply one stage, asynchronous copies fill all the other buffers. An operand that passes through
//! registers is loaded two stages ahead. One barrier for each stage is enough. Past the operand's end, K is padded with
//! zeros, and rows are zero or repeat the last one.

use coco::{Index, Op, Scalar};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Barrier, Node, Stmt};

use super::Operand;
use super::prefetch::Prefetch;
use crate::block::{Block, bind_index, clamped, delinearise, in_bounds, store_shared, when_in_bounds};

/// One operand's tile in shared memory: rows of 32-bit words.
#[derive(Clone, Copy)]
pub struct Panel {
    pub rows: i64,
    /// A multiple of 4.
    pub words: i64,
}

impl Panel {
    /// The row stride in words. As an odd number of 16-byte vectors, it puts any 8 consecutive rows in different banks.
    pub fn pitch(self) -> i64 {
        self.words | 4
    }

    /// In words.
    pub fn size(self) -> i64 {
        self.rows * self.pitch()
    }
}

/// The words of a row that one thread brings in at each stage.
struct Chunk<'a> {
    /// Its index among the panel's chunks.
    number: Index,
    /// Its position in the panel, in rows and in chunks.
    row: Index,
    column: Index,
    /// For each of two stages in flight, the registers of each of its vector accesses.
    prefetched: [Vec<Prefetch<'a>>; 2],
}

/// Loads one operand's panel at each stage.
pub struct PanelLoader<'a, 'b> {
    operand: &'b Operand<'a>,
    analysis: &'b EvalAnalysis<'a>,
    panel: Panel,
    /// The output coordinates. Those of the operand's own rows are placeholders.
    coordinates: &'b [Index],
    /// The panel's first row, if stages advance along K. With `None` they advance along the rows, as attention's keys
    /// do.
    first_row: Option<Index>,
    chunks: Vec<Chunk<'a>>,
}

impl<'a, 'b> PanelLoader<'a, 'b> {
    pub fn new(
        builder: &mut Builder,
        block: &Block,
        (operand, analysis): (&'b Operand<'a>, &'b EvalAnalysis<'a>),
        panel: Panel,
        coordinates: &'b [Index],
        first_row: Option<Index>,
    ) -> Self {
        let (pattern, rows) = (operand.pattern, panel.rows);
        let columns = panel.words / pattern.words;
        let runs = if pattern.is_copied() { 0 } else { pattern.words * operand.per_word() / operand.run };
        let chunk = |turn: i64| {
            let number = &block.thread + turn * block.threads;
            let own = clamped(builder, &number, &(rows * columns).into());
            // Consecutive threads take consecutive addresses, so that the loads coalesce.
            let (row, column) =
                if pattern.is_k_major { (&own / columns, &own % columns) } else { (&own % rows, &own / rows) };
            let [row, column] =
                [(row, rows), (column, columns)].map(|(index, extent)| bind_varying_part(builder, &index, extent));
            let prefetched =
                [0, 1].map(|_| (0..runs).map(|_| Prefetch::new(builder, &operand.loads, operand.run)).collect());
            Chunk { number, row, column, prefetched }
        };
        let chunks = (0..pattern.chunks(panel, block.threads)).map(chunk).collect();
        PanelLoader { operand, analysis, panel, coordinates, first_row, chunks }
    }

    /// The ramp of a chunk's vector access number `run`, and the conditions that its row and its K are in bounds.
    fn ramp(&self, builder: &mut Builder, chunk: &Chunk, stage: &Index, run: usize) -> (Ramp, [Option<Node>; 2]) {
        let (operand, eval, panel) = (self.operand, self.operand.eval, self.panel);
        let (in_chunk, in_row) =
            [operand.pattern.words, panel.words].map(|n| n * operand.per_word() / operand.run).into();
        let (row, column) = match &self.first_row {
            Some(first) => (first + &chunk.row, stage * in_row),
            None => (stage * panel.rows + &chunk.row, Index::ZERO),
        };
        let mut bounded = |index: Index, extent: Index, step: i64| match (&extent % step).is(0) {
            true => (index, None),
            false => (clamped(builder, &index, &extent), in_bounds(builder, &[(&index, &extent)])),
        };
        let (row, has_row) = bounded(row, operand.rows(), panel.rows);
        let (number, has_depth) =
            bounded(column + &chunk.column * in_chunk + run as i64, operand.depth() / operand.run, in_row);
        let mut coordinates = self.coordinates.to_vec();
        operand.place(builder, &mut coordinates, &row, 1);
        coordinates.extend(match &eval.reduction[..] {
            [_] if has_depth.is_none() => vec![number * operand.run],
            reduction => delinearise(builder, &number, reduction, operand.run),
        });
        let last = coordinates.len() - 1;
        (Ramp::new(coordinates, last, operand.run), [has_row, has_depth])
    }

    /// Calls `write` with the chunk's offset in elements, unless it lies past the panel's end. `start` counts words.
    fn in_panel(&self, builder: &mut Builder, chunk: &Chunk, start: &Index, write: impl FnOnce(&mut Builder, &Index)) {
        let (panel, words) = (self.panel, self.operand.pattern.words);
        let offset = (start + &chunk.row * panel.pitch() + &chunk.column * words) * self.operand.per_word();
        let count = Index::from(panel.rows * panel.words / words);
        when_in_bounds(builder, &[(&chunk.number, &count)], |builder| write(builder, &offset));
    }

    /// Starts to copy the stage to the panel at `start`, if the operand is copied.
    pub fn copy(&self, builder: &mut Builder, stage: &Index, start: &Index) {
        let Operand { pattern, factor, .. } = self.operand;
        let Some(load) = factor.expr.as_load().filter(|_| pattern.is_copied()) else { return };
        for chunk in &self.chunks {
            let (ramp, within) = self.ramp(builder, chunk, stage, 0);
            let wanted = within.into_iter().flatten().reduce(|a, b| builder.apply(Op::And, &[a, b]));
            self.in_panel(builder, chunk, start, |builder, offset| {
                // A guarded operand is a convolution's input, whose windows overlap, so it is worth keeping in the L1
                // cache.
                Values::new(builder, self.analysis, &[]).copy(load, &ramp, offset, wanted, pattern.is_guarded);
            });
        }
    }

    /// Starts to load the stage into one of the two sets of registers, unless the operand is copied.
    pub fn load(&self, builder: &mut Builder, stage: &Index, set: usize) {
        let mut values = Values::new(builder, self.analysis, &[]);
        for chunk in &self.chunks {
            for (run, prefetched) in chunk.prefetched[set].iter().enumerate() {
                let (ramp, _) = self.ramp(values.builder, chunk, stage, run);
                prefetched.load(&mut values, &ramp);
            }
        }
    }

    /// Computes the factor from the values that [`PanelLoader::load`] fetched, and stores it in the panel at `start`.
    pub fn store(&self, builder: &mut Builder, stage: &Index, set: usize, start: &Index) {
        let factor = self.operand.factor;
        for chunk in self.chunks.iter().filter(|_| !self.operand.pattern.is_copied()) {
            let mut runs = Vec::new();
            for (run, prefetched) in chunk.prefetched[set].iter().enumerate() {
                let (ramp, [_, has_depth]) = self.ramp(builder, chunk, stage, run);
                let mut values = Values::new(builder, self.analysis, &[]);
                prefetched.supply(&mut values, &ramp);
                let value = values.vector(factor.expr, &ramp, &[]);
                let value = builder.apply(Op::Cast(factor.ty), &[value]);
                let zero = builder.kernel.nodes.constant(Scalar::zero(factor.ty), 1);
                runs.push(has_depth.map_or(value, |has_depth| builder.apply(Op::Select, &[has_depth, value, zero])));
            }
            let value = builder.join(runs);
            self.in_panel(builder, chunk, start, |builder, offset| store_shared(builder, offset, value));
        }
    }
}

/// Each buffer holds one panel of each operand. The ring lies at the start of shared memory.
pub struct Pipeline<'a, 'b> {
    pub loaders: [PanelLoader<'a, 'b>; 2],
    pub count: Index,
    /// The number of buffers: at least two, unless there is only one stage.
    pub ring: i64,
}

impl Pipeline<'_, '_> {
    /// Where the stage's panels start, in words.
    fn starts(&self, builder: &mut Builder, stage: &Index) -> [Index; 2] {
        let [first, second] = [0, 1].map(|side| self.loaders[side].panel.size());
        let buffer = bind_index(builder, &(stage % self.ring), &self.ring.into()) * (first + second);
        [buffer.clone(), buffer + first]
    }

    fn any_loader(&self, is_copied: bool) -> bool {
        self.loaders.iter().any(|loader| loader.operand.pattern.is_copied() == is_copied)
    }

    /// How many stages the copies run ahead.
    fn ahead(&self, builder: &Builder) -> i64 {
        let most = builder.ranges.bounds(&self.count).1;
        if most <= self.ring { most.max(1) } else { self.ring - 1 }
    }

    /// The pipeline's prologue: issues the loads and copies of the first stages.
    pub fn start(&self, builder: &mut Builder) {
        let ahead = Index::from(self.ahead(builder));
        // Weights go first: they are least likely to be cached, and do not depend on the previous kernel.
        for is_constant in [true, false] {
            let sides = || (0..2).filter(|&side| self.loaders[side].operand.pattern.is_constant == is_constant);
            for (side, set) in sides().flat_map(|side| [(side, 0), (side, 1)]) {
                let stage = Index::from(set as i64);
                when_in_bounds(builder, &[(&stage, &self.count)], |builder| {
                    self.loaders[side].load(builder, &stage, set)
                });
            }
            builder.repeat(&ahead, 1, |builder, stage| {
                when_in_bounds(builder, &[(&stage, &self.count)], |builder| {
                    let starts = self.starts(builder, &stage);
                    sides().for_each(|side| self.loaders[side].copy(builder, &stage, &starts[side]));
                });
                if !is_constant && self.any_loader(true) {
                    builder.push(Stmt::Commit);
                }
            });
        }
    }

    /// The main loop. Calls `multiply` for each stage, with the offsets of its panels.
    pub fn run(&self, builder: &mut Builder, multiply: impl Fn(&mut Builder, &Index, [Index; 2])) {
        let (ahead, sets) = (self.ahead(builder), if self.any_loader(false) { 2 } else { 1 });
        let step = |builder: &mut Builder, stage: &Index, set: usize| {
            let starts = self.starts(builder, stage);
            self.loaders.iter().zip(&starts).for_each(|(loader, start)| loader.store(builder, stage, set, start));
            when_in_bounds(builder, &[(&(stage + 2), &self.count)], |builder| {
                self.loaders.iter().for_each(|loader| loader.load(builder, &(stage + 2), set));
            });
            if self.any_loader(true) {
                builder.push(Stmt::Barrier(Barrier::Copies(ahead as u32 - 1)));
            }
            builder.push(Stmt::Barrier(Barrier::Block));
            if self.any_loader(true) {
                let next = stage + ahead;
                when_in_bounds(builder, &[(&next, &self.count)], |builder| {
                    let starts = self.starts(builder, &next);
                    self.loaders.iter().zip(&starts).for_each(|(loader, start)| loader.copy(builder, &next, start));
                });
                builder.push(Stmt::Commit);
            }
            multiply(builder, stage, starts);
        };
        builder.repeat(&self.count.div_ceil(sets), 1, |builder, trip| {
            for set in 0..sets {
                let stage = &trip * sets + set;
                when_in_bounds(builder, &[(&stage, &self.count)], |builder| step(builder, &stage, set as usize));
            }
        });
    }
}

/// The index as `variable + constant`, so that a thread's chunks share the variable's register.
fn bind_varying_part(builder: &mut Builder, index: &Index, extent: i64) -> Index {
    let index = builder.ranges.simplify(index);
    let varying = &index - index.constant();
    if builder.ranges.nonnegative(&varying) {
        bind_index(builder, &varying, &(extent - index.constant()).into()) + index.constant()
    } else {
        bind_index(builder, &index, &extent.into())
    }
}
