//! The loops around an Eval's register tiles, in the blocks that the planner gives.

use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Index, Ranges};
use lowering::{Buffers, Builder, EvalAnalysis, Ramp, Values};

use super::prefetch::{Panels, Prefetch};
use super::runs::{Remainder, Run, runs};
use super::tile::Tiler;
use crate::plan::{Blocks, Costs, Machine, Workload};

/// Where an Eval stands in its kernel.
#[derive(Clone, Copy)]
pub struct Place {
    /// Whether threads share its blocks.
    pub are_tasks: bool,
    pub in_loop: bool,
    pub prefetches: bool,
    /// See [`lowering::Job::has_runway`].
    pub has_runway: bool,
    /// Whether its weights have left the cache since it last read them.
    pub is_cold: bool,
}

/// The tiles along one axis, taken `chunk` at a time, or all at once.
struct Strip<'a> {
    axis: usize,
    runs: Vec<Run<'a>>,
    chunk: Option<i64>,
}

pub struct Loops<'a> {
    tiler: Tiler<'a>,
    vectors: Strip<'a>,
    rows: Option<Strip<'a>>,
    others: Vec<usize>,
    /// How many of the first of those have weights of their own at each step.
    batches: usize,
    /// An estimate for the whole Eval.
    pub cycles: f64,
    /// The kind of work and the tile's size.
    pub name: String,
}

impl<'a> Loops<'a> {
    pub fn new(
        function: &Function,
        eval: &'a Eval,
        outer: &Ranges,
        spec: &Spec,
        buffers: &Buffers,
        place: Place,
    ) -> Self {
        let schedule @ Schedule { vector, width, dot, .. } = eval.schedule.expect("the Eval is scheduled");
        let workload = Workload::new(function, eval, outer, spec);
        let costs = Costs::of(&workload, &schedule);
        let (row_axis, height) = schedule.row_tile();
        let Blocks { others, batches, group, across, down, .. } =
            Blocks::new(&workload, &schedule, &Machine::new(spec), place.are_tasks);
        let strip = |axis, size, rest, chunk| Strip { axis, runs: runs(eval, axis, size, rest, outer), chunk };
        let vectors = strip(vector, width, Remainder::Last(workload.lanes), across);
        let rows = row_axis.map(|axis| strip(axis, height, Remainder::Shared(costs.row_unit(height)), down));
        let streaming = !dot && costs.streams_vectors(row_axis);
        let kind = match () {
            _ if eval.accumulators.is_empty() => ["map", "move"][usize::from(eval.value.as_load().is_some())],
            _ if dot => "dot",
            _ if schedule.words > 1 => "matrix",
            _ if workload.is_window(vector) => "window",
            _ => "contract",
        };
        let analysis = EvalAnalysis::new(function, eval, outer, buffers);
        let cold = place.prefetches && !dot && !streaming && (place.is_cold || batches > 0);
        let packed = workload.updates().find(|each| {
            cold && each.constant && each.follows[vector] && row_axis.is_none_or(|axis| !each.follows[axis])
        });
        let prefetch = packed.and_then(|operand| {
            let (address, element_bits) = (&analysis.addresses[operand.access], operand.element_bits);
            let pixels = others[batches..].iter().copied().chain(row_axis).collect();
            // The last axes of packed weights are the places in a panel, and then the steps of a word.
            let bag = function.bag_of(operand.access.object);
            let limit = bag.bytes().fixed().filter(|_| !place.has_runway);
            let width = bag.shape.iter().rev().nth(usize::from(schedule.steps > 1))?.fixed()?;
            Prefetch::new(
                eval,
                &Panels { address, element_bits, width, pixels, height, group, in_loop: place.in_loop, limit },
                outer,
            )
        });
        let tiler = Tiler {
            eval,
            schedule,
            analysis,
            lanes: workload.lanes,
            streaming,
            is_window: workload.is_window(vector),
            is_compact: spec.optimises_size(),
            most_unrolled: workload.most_unrolled,
            stack_bytes: mim::stack_bytes(spec) as usize,
            has_fma: workload.has_fma,
            fields: Some(workload.fields)
                .filter(|&fields| eval.reduction.last().is_some_and(|last| (last % fields).is(0)))
                .unwrap_or(1),
            indexed: costs.indexed(),
            prefetch,
            product: workload.product.clone(),
        };
        Loops {
            tiler,
            vectors,
            rows,
            others,
            batches,
            cycles: if eval.is_fallback() { 0.0 } else { costs.cycles(&schedule) },
            name: format!("{kind}_{height}x{width}"),
        }
    }

    /// The extents of the axes that number the blocks.
    pub fn blocks(&self) -> Vec<Index> {
        let mut blocks: Vec<Index> = self.others.iter().map(|&axis| self.tiler.eval.extents[axis].clone()).collect();
        blocks.insert(self.batches, self.vectors.chunks());
        blocks.extend(self.rows.as_ref().map(Strip::chunks));
        blocks
    }

    /// Runs what `write` adds where the Eval's condition holds.
    pub fn on_condition(&self, builder: &mut Builder, write: impl FnOnce(&mut Builder)) {
        let Tiler { eval, analysis, .. } = &self.tiler;
        let Some(condition) = &eval.condition else { return write(builder) };
        let ramp = Ramp::new(vec![Index::ZERO; eval.extents.len()], 0, 1);
        let holds = Values::new(builder, analysis, &[]).vector(condition, &ramp, &[]);
        builder.when(holds, write);
    }

    pub fn block(&self, builder: &mut Builder, block: &[Index]) {
        let mut origin = vec![Index::ZERO; self.tiler.eval.extents.len()];
        let others = block[..self.batches].iter().chain(&block[self.batches + 1..]);
        self.others.iter().zip(others).for_each(|(&axis, coordinate)| origin[axis] = coordinate.clone());
        let across = |builder: &mut Builder, origin: &[Index], down: Option<&Run<'a>>| {
            self.vectors.walk(builder, &block[self.batches], origin, &|builder, origin, run| {
                let holding: Vec<_> =
                    down.into_iter().chain([run]).flat_map(|run| run.holding.iter().copied()).collect();
                self.tiler.tile(builder, origin, down.map_or(1, |down| down.size), run.size, &holding);
            });
        };
        match &self.rows {
            Some(rows) => rows.walk(builder, &block[block.len() - 1], &origin, &|builder, origin, run| {
                across(builder, origin, Some(run))
            }),
            None => across(builder, &origin, None),
        }
    }

    /// Runs every block, from these coordinates on.
    pub fn all_blocks(&self, builder: &mut Builder, outer: &[Index]) {
        match self.blocks().get(outer.len()) {
            Some(extent) => {
                builder.repeat(extent, 1, |builder, next| self.all_blocks(builder, &[outer, &[next]].concat()))
            }
            None => self.block(builder, outer),
        }
    }
}

impl<'a> Strip<'a> {
    fn chunks(&self) -> Index {
        let tiles = self.runs.last().map_or(Index::ZERO, |last| &last.first + &last.count);
        self.chunk.map_or(Index::ONE, |chunk| tiles.div_ceil(chunk))
    }

    /// Calls `write` for the tiles of one chunk, run by run.
    fn walk(
        &self,
        builder: &mut Builder,
        chunk: &Index,
        origin: &[Index],
        write: &dyn Fn(&mut Builder, &[Index], &Run<'a>),
    ) {
        for run in &self.runs {
            let tile = |builder: &mut Builder, n: Index| {
                let mut origin = origin.to_vec();
                origin[self.axis] = n * run.size + &run.start;
                write(builder, &origin, run);
            };
            let Some(size) = self.chunk else {
                builder.repeat(&run.count, 1, tile);
                continue;
            };
            let first = chunk * size - &run.first;
            let bounds = [first.greater(0), (first + size).lesser(&run.count)]
                .map(|bound| builder.index(&builder.ranges.simplify(&bound)));
            builder.over(bounds, &run.count, 1, tile);
        }
    }
}
