//! The order of one Eval's register tiles, and their division into blocks that suit the caches and the threads.
//!
//! From the outside in: the axes along which the weights differ; *groups* of tiles along the vector axis, whose weights
//! stay in the level 2 cache; the other output axes; *chunks* of tiles along the rows. Those make a block. Inside it,
//! each row of tiles runs across the group, so that its inputs stay in the level 1 cache.

use coco::schedule::Schedule;

use super::machine::Machine;
use super::{Costs, Workload};

/// The cycles that a block aims for: enough to hide finding its place, and few enough to share out evenly.
const BLOCK_CYCLES: f64 = 4000.0;

/// With this many blocks the threads get even shares, and no axis needs cutting for their sake.
const ENOUGH_BLOCKS: i64 = 16;

/// The share of the level 2 cache for one group's weights. The next group's arrive in as much again, and inputs and
/// results pass through the rest.
pub const WEIGHTS_SHARE: f64 = 0.375;

pub struct Blocks {
    /// The output axes that a tile does not span, of which the first `batches` have weights of their own at each step.
    pub others: Vec<usize>,
    pub batches: usize,
    /// The tiles in a group.
    pub group: i64,
    /// The tiles that a block takes along the vector axis and along the rows. `None` stands for all.
    pub across: Option<i64>,
    pub down: Option<i64>,
    /// How many there typically are.
    pub count: f64,
}

impl Blocks {
    /// `are_tasks` says whether threads share them.
    pub fn new(workload: &Workload, schedule: &Schedule, machine: &Machine, are_tasks: bool) -> Blocks {
        let (Schedule { vector, width, .. }, (row_axis, height)) = (*schedule, schedule.row_tile());
        let others = (0..workload.outputs).filter(|&axis| axis != vector && Some(axis) != row_axis);
        let (batches, pixels): (Vec<usize>, Vec<usize>) =
            others.partition(|&axis| workload.weights(schedule).any(|each| each.follows[axis]));
        let others = [&batches[..], &pixels].concat();
        let planes = others.iter().fold(1, |planes: i64, &axis| planes.saturating_mul(workload.extents[axis]));
        let tiles = |axis: usize, size: i64| (workload.extents[axis] + size - 1) / size;
        let (across, down) = (tiles(vector, width), row_axis.map_or(1, |axis| tiles(axis, height)));
        let tile_cycles = Costs::of(workload, schedule).tile(row_axis, height, width.min(workload.extents[vector]));

        let panel_bytes = workload.column_bytes(schedule) * width as f64;
        let mut group = (machine.caches[1] * WEIGHTS_SHARE / panel_bytes.max(1.0)) as i64;
        if are_tasks && (planes.saturating_mul(down) < ENOUGH_BLOCKS || !workload.fixed[vector]) {
            group = group.min((BLOCK_CYCLES / tile_cycles) as i64);
        }
        let group = even_chunk(across, group);
        let chunk = even_chunk(down, (BLOCK_CYCLES / (tile_cycles * group as f64)) as i64);
        let outside = planes.saturating_mul((across + group - 1) / group);
        let is_whole = |axis: usize| {
            !are_tasks || workload.fixed[axis] && (chunk >= down || outside >= ENOUGH_BLOCKS && down <= 64)
        };
        let chunk = row_axis.filter(|&axis| !is_whole(axis)).map(|_| chunk);
        Blocks {
            others,
            batches: batches.len(),
            group,
            across: (group < across || are_tasks && !workload.fixed[vector]).then_some(group),
            down: chunk,
            count: outside as f64 * chunk.map_or(1, |chunk| (down + chunk - 1) / chunk) as f64,
        }
    }
}

/// The least chunk that makes as few chunks of `count` as `most` does.
pub fn even_chunk(count: i64, most: i64) -> i64 {
    let chunks = (count - 1) / most.clamp(1, count) + 1;
    (count - 1) / chunks + 1
}

/// The count and the size of each kind of tile, when so many rows are dealt out evenly in tiles of at most `size`. Rows
/// go in `unit`s, which divides that, and the last tile takes what is left.
pub fn deal(length: i64, size: i64, unit: i64) -> [(i64, i64); 3] {
    let (units, count) = ((length + unit - 1) / unit, ((length + size - 1) / size).max(1));
    let (larger, least, lacking) = (units % count, units / count * unit, units * unit - length);
    let short = i64::from(lacking > 0);
    [(larger, least + unit), (count.min(length) - larger - short, least), (short, least - lacking)]
}
