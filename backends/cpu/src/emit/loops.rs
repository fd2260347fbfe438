//! The loops around an Eval's tiles, and their division into blocks that suit the caches and the threads.
//!
//! From the outside in: the axes along which the weights differ; groups of tiles along the vector axis, whose weights
//! stay in the level 2 cache; the other output axes; chunks of tiles along the rows. Those make a block. Inside it, each
//! row of tiles runs across the group, so that its inputs stay in the level 1 cache.

use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Index, Ranges};
use lowering::{Buffers, Builder, EvalAnalysis, Ramp, Values};

use super::prefetch::{Panels, Prefetch};
use super::runs::{Remainder, Run, runs};
use super::tile::Tiler;
use crate::plan::{Costs, Workload};

/// The work that a block aims for: enough to hide finding its place, and little enough to share out evenly.
const BLOCK_CYCLES: f64 = 4000.0;

/// With this many blocks the threads get even shares, and no axis needs cutting for their sake.
const ENOUGH_BLOCKS: i64 = 16;

/// The share of the level 2 cache for one group's weights. Inputs and results pass through the rest.
const WEIGHTS_SHARE: f64 = 0.375;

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
        prefetch: bool,
    ) -> Self {
        let schedule @ Schedule { vector, width, dot, .. } = eval.schedule.expect("the Eval is scheduled");
        let workload = Workload::new(function, eval, outer, spec);
        let costs = Costs::of(&workload, &schedule);
        let (row_axis, height) = schedule.rows.map_or((None, 1), |(axis, height)| (Some(axis), height));
        let weights = || {
            workload.updates().filter(|each| each.follows[vector] && row_axis.is_some_and(|axis| !each.follows[axis]))
        };
        let others = (0..workload.outputs).filter(|&axis| axis != vector && Some(axis) != row_axis);
        let (batches, pixels): (Vec<usize>, Vec<usize>) =
            others.partition(|&axis| weights().any(|each| each.follows[axis]));
        let others = [&batches[..], &pixels].concat();
        let planes = others.iter().fold(1, |planes: i64, &axis| planes.saturating_mul(workload.extents[axis]));
        let tiles = |axis: usize, size: i64| (workload.extents[axis] + size - 1) / size;
        let (across, down) = (tiles(vector, width), row_axis.map_or(1, |axis| tiles(axis, height)));
        let tile_cycles = costs.tile(row_axis, height, width.min(workload.extents[vector]));

        let panel_bytes = weights().map(|each| (each.element_bytes * width) as f64 * workload.depth()).sum::<f64>();
        let mut group = (spec.cache_bytes(2) as f64 * WEIGHTS_SHARE / panel_bytes.max(1.0)) as i64;
        if planes.saturating_mul(down) < ENOUGH_BLOCKS || !workload.fixed[vector] {
            group = group.min((BLOCK_CYCLES / tile_cycles) as i64);
        }
        let group = even_chunk(across, group);
        let chunk = even_chunk(down, (BLOCK_CYCLES / (tile_cycles * group as f64)) as i64);
        let whole_rows = |axis: usize| {
            workload.fixed[axis]
                && (chunk >= down || planes.saturating_mul(across / group) >= ENOUGH_BLOCKS && down <= 64)
        };

        let strip = |axis, size, rest, chunk| Strip { axis, runs: runs(eval, axis, size, rest, outer), chunk };
        let vectors = strip(
            vector,
            width,
            Remainder::Last(workload.lanes),
            (group < across || !workload.fixed[vector]).then_some(group),
        );
        let rows = row_axis.map(|axis| strip(axis, height, Remainder::Shared, (!whole_rows(axis)).then_some(chunk)));
        let streaming = !dot && costs.streams_vectors(row_axis);
        let kind = match () {
            _ if eval.accumulators.is_empty() => ["map", "move"][usize::from(eval.value.as_load().is_some())],
            _ if dot => "dot",
            _ if workload.updates().all(|operand| operand.follows[vector]) => "window",
            _ => "contract",
        };
        let analysis = EvalAnalysis::new(function, eval, outer, buffers);
        // In a Group the weights stay in the cache from tile to tile, unless they come in batches.
        let cold = prefetch && !dot && !streaming && (outer.tiles.is_empty() || !batches.is_empty());
        let packed = workload.updates().find(|each| {
            cold && each.constant && each.follows[vector] && row_axis.is_none_or(|axis| !each.follows[axis])
        });
        let prefetch = packed.and_then(|operand| {
            let (address, element_bytes) = (&analysis.addresses[operand.access], operand.element_bytes);
            let pixels = pixels.iter().copied().chain(row_axis).collect();
            let width = schedule.panel(eval, spec);
            Prefetch::new(eval, &Panels { address, element_bytes, width, pixels, height, group }, outer)
        });
        let tiler = Tiler { eval, schedule, analysis, lanes: workload.lanes, streaming, prefetch, leaf: workload.leaf };
        Loops {
            tiler,
            vectors,
            rows,
            others,
            batches: batches.len(),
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

/// The least chunk that makes as few chunks of `count` as `most` does.
fn even_chunk(count: i64, most: i64) -> i64 {
    let chunks = (count - 1) / most.clamp(1, count) + 1;
    (count - 1) / chunks + 1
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
