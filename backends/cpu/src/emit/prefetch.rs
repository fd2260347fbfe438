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
    /// The first byte to ask for at a step of the reduction, in the Eval's axes.
    bytes: Index,
    /// How far that typically moves with each step.
    pace: f64,
}

/// How the tiles use the panels of one packed operand.
pub struct Panels<'a> {
    pub address: &'a Address,
    pub element_bytes: i64,
    /// The axes along which tiles share a panel, and how many of their points a tile takes.
    pub pixels: Vec<usize>,
    pub height: i64,
    /// The panels that are in use together.
    pub group: i64,
}

impl Prefetch {
    /// The tiles that share a panel each take a slice of the panel a group further on, so that it arrives evenly.
    /// After the last group come the next kernel's.
    pub fn new(eval: &Eval, panels: &Panels, outer: &Ranges) -> Option<Prefetch> {
        let (outputs, step_bytes) = (eval.extents.len(), eval.schedule?.width * panels.element_bytes);
        let extents: Vec<Index> = panels.pixels.iter().map(|&axis| eval.extents[axis].clone()).collect();
        let (count, panel) = (Index::product(&extents), Index::product(&eval.reduction).fixed()? * step_bytes);
        let sharing = (outer.typical(&count) + panels.height - 1) / panels.height;
        let pixel = map::flatten(&panels.pixels.iter().map(|&axis| Index::axis(axis)).collect::<Vec<_>>(), &extents);
        let step = map::flatten(&map::identity(eval.axes().len())[outputs..], &eval.reduction);
        let (ahead, pace) = match sharing {
            ..=1 if panel * panels.group > STREAM_BYTES / 4 => {
                (step * step_bytes + STREAM_BYTES, Index::from(step_bytes))
            }
            2..=MOST_SHARING_TILES => {
                let count = count.greater(1);
                let pace = Index::from(step_bytes * panels.height).div_ceil(&count);
                (pixel * Index::from(panel).div_ceil(count) + step * &pace + panel * panels.group, pace)
            }
            _ => return None,
        };
        let first_step = [map::identity(outputs), vec![Index::ZERO; eval.reduction.len()]].concat();
        let bytes = panels.address.offset.at(&first_step) * panels.element_bytes + ahead;
        Some(Prefetch { buffer: panels.address.buffer, bytes, pace: outer.typical(&pace) as f64 })
    }

    /// Asks for what belongs to so many steps from these coordinates on.
    pub fn write(&self, values: &mut Values, coordinates: &[Index], steps: i64) {
        let first = values.at(&self.bytes, coordinates);
        for line in 0..(self.pace * steps as f64 / LINE_BYTES as f64).ceil() as i64 {
            let bytes = values.builder.index(&(&first + line * LINE_BYTES));
            values.builder.push(Stmt::Prefetch { buffer: self.buffer, bytes, level: 2 });
        }
    }
}
