//! Asking for packed weights before a tile needs them, at the pace at which it uses them.

use coco::index::map;
use coco::{Eval, Index, Ranges};
use lowering::{Address, Values};
use mim::{BufferId, Stmt};

const LINE_BYTES: i64 = 64;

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
    pub element_bytes: i64,
    /// The elements across one panel, of which a tile may read several.
    pub width: i64,
    /// The axes along which tiles share a panel, and how many of their points a tile takes.
    pub pixels: Vec<usize>,
    pub height: i64,
    /// The tiles across whose panels are in use together.
    pub group: i64,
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
            Some(extent.div_ceil(steps).fixed()? * steps)
        };
        let column_bytes =
            eval.reduction.iter().enumerate().map(words).product::<Option<i64>>()? * panels.element_bytes;
        let (step_bytes, tile_bytes) = (schedule.width * panels.element_bytes, schedule.width * column_bytes);
        let (aheads, pace) = match sharing {
            ..=1 if tile_bytes * panels.group > STREAM_BYTES / 4 => {
                // Each panel is a stream, which goes on in the same panel of the next tile.
                let count = (schedule.width / panels.width).max(1);
                let (length, ahead) = ((tile_bytes / count).max(1), (step * step_bytes + STREAM_BYTES) / count);
                let first = &ahead + &ahead / length * (tile_bytes - length);
                ((0..count).map(|n| &first + n * length).collect(), Index::from(step_bytes / count))
            }
            2..=MOST_SHARING_TILES => {
                let count = count.greater(1);
                let pace = Index::from(step_bytes * panels.height).div_ceil(&count);
                let slice = pixel * Index::from(tile_bytes).div_ceil(count);
                (vec![slice + step * &pace + tile_bytes * panels.group], pace)
            }
            _ => return None,
        };
        let mut origin = [map::identity(outputs), vec![Index::ZERO; eval.reduction.len()]].concat();
        let across = std::mem::replace(&mut origin[schedule.vector], Index::ZERO);
        let tile = panels.address.offset.at(&origin) * panels.element_bytes + across * column_bytes;
        let streams = aheads.into_iter().map(|ahead: Index| &tile + ahead).collect();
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
