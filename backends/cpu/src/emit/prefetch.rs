//! Asking for packed weights before a tile needs them, at the pace at which it uses them.

use coco::index::map;
use coco::{Eval, Index, Ranges};
use lowering::{Address, Values};
use mim::{BufferId, Stmt};

use crate::plan::LINE_BYTES;

/// Weights that serve more tiles than this arrive from memory in a small share of their time without help.
const MOST_SHARING_TILES: i64 = 64;

/// How far ahead weights that serve one tile are asked for. It spans pages, where the processor's own prefetching stops.
const STREAM_BYTES: i64 = 8192;

pub struct Prefetch {
    buffer: BufferId,
    /// The first byte of each stream to ask for at a step of the reduction, in the Eval's axes.
    streams: Vec<Index>,
    /// How far each typically moves with each step.
    pace: f64,
}

/// How the tiles use the panels of one packed operand.
pub struct Panels<'a> {
    pub address: &'a Address,
    pub element_bits: i64,
    /// The elements across one panel, of which a tile may read several.
    pub width: i64,
    /// The axes along which tiles share a panel, and how many of their points a tile takes.
    pub pixels: Vec<usize>,
    pub height: i64,
    /// The tiles across whose panels are in use together.
    pub group: i64,
    /// Whether a loop takes the Eval through its panels a block of steps at a time.
    pub in_loop: bool,
    /// The operand's size, if nothing past its end may be asked for.
    pub limit: Option<i64>,
}

impl Prefetch {
    /// The tiles that share a panel each take a slice of the panel a group further on, so that it arrives evenly.
    /// After the last group come the next kernel's.
    pub fn new(eval: &Eval, panels: &Panels, outer: &Ranges) -> Option<Prefetch> {
        let (outputs, schedule) = (eval.extents.len(), eval.schedule?);
        let extents: Vec<Index> = panels.pixels.iter().map(|&axis| eval.extents[axis].clone()).collect();
        let count = Index::product(&extents);
        let sharing = (outer.typical(&count) + panels.height - 1) / panels.height;
        let pixel = map::flatten(&panels.pixels.iter().map(|&axis| Index::axis(axis)).collect::<Vec<_>>(), &extents);
        let step = map::flatten(&map::identity(eval.axes().len())[outputs..], &eval.reduction);
        let words = |(n, extent): (usize, &Index)| {
            let steps = if n + 1 == eval.reduction.len() { schedule.steps } else { 1 };
            Some(outer.bounds(&extent.div_ceil(steps)).1).filter(|&words| words < 1 << 32).map(|words| words * steps)
        };
        let depth = eval.reduction.iter().enumerate().map(words).product::<Option<i64>>()?;
        let column_bytes = depth * panels.element_bits / 8;
        let (step_bytes, tile_bytes) = (schedule.width * panels.element_bits / 8, schedule.width * column_bytes);
        let mut origin = [map::identity(outputs), vec![Index::ZERO; eval.reduction.len()]].concat();
        let across = std::mem::replace(&mut origin[schedule.vector], Index::ZERO);
        let byte = |at: &[Index]| {
            outer.with_axes(&eval.axes()).simplify(&panels.address.offset.at(at)) * (panels.element_bits / 8).max(1)
        };
        let (start, block_bytes) = (byte(&origin), panels.width * column_bytes);
        // The Eval may read only a block of each panel.
        origin[schedule.vector] = panels.width.into();
        let panel_bytes = (byte(&origin) - &start).fixed().unwrap_or(0).max(block_bytes).max(1);
        let whole_bytes = panel_bytes * schedule.width / panels.width;
        let next = match panels.in_loop && panel_bytes > block_bytes {
            true => {
                (&start % panel_bytes + block_bytes) / panel_bytes * (whole_bytes * panels.group - panel_bytes)
                    + block_bytes
            }
            false => Index::from(whole_bytes * panels.group),
        };
        let count_of_panels = (schedule.width / panels.width).max(1);
        let tile = start + &across * column_bytes + across / panels.width * (panel_bytes - block_bytes);
        // The start of so many bytes, moved back to lie within the limit.
        let within = |ahead: Index, bytes: &Index| {
            panels.limit.into_iter().fold(&tile + ahead, |first, limit| first.lesser(Index::from(limit) - bytes))
        };
        let (streams, pace) = match sharing {
            ..=1 if tile_bytes * panels.group > STREAM_BYTES / 4 => {
                // Each panel is a stream, which goes on in the same panel of the next tile.
                let count = count_of_panels;
                let (length, ahead) = ((tile_bytes / count).max(1), (step * step_bytes + STREAM_BYTES) / count);
                let first = &ahead + &ahead / length * (whole_bytes - length);
                let stream = |n| within(&first + n * panel_bytes, &STREAM_BYTES.into());
                ((0..count).map(stream).collect(), Index::from(step_bytes / count))
            }
            2..=MOST_SHARING_TILES => {
                let (count, streams) = (count.greater(1), if panel_bytes > block_bytes { count_of_panels } else { 1 });
                let pace = Index::from(step_bytes / streams * panels.height).div_ceil(&count);
                let first = pixel * Index::from(tile_bytes / streams).div_ceil(count) + next;
                let length = &pace * depth;
                ((0..streams).map(|n| within(&first + n * panel_bytes, &length) + &step * &pace).collect(), pace)
            }
            _ => return None,
        };
        Some(Prefetch { buffer: panels.address.buffer, streams, pace: outer.typical(&pace) as f64 })
    }

    /// Asks for what belongs to so many steps from these coordinates on.
    pub fn write(&self, values: &mut Values, coordinates: &[Index], steps: i64) {
        for stream in &self.streams {
            let first = values.at(stream, coordinates);
            for line in 0..(self.pace * steps as f64 / LINE_BYTES as f64).ceil() as i64 {
                let bytes = values.builder.index(&(&first + line * LINE_BYTES));
                values.builder.push(Stmt::Prefetch { buffer: self.buffer, bytes, level: 2 });
            }
        }
    }
}
