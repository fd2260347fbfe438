//! A block's tile, and the estimate that chooses it.
//!
//! Large tiles load each element fewer times. A small product has too few of them to keep the multiprocessors busy, so
//! it takes small tiles, whose warps split the depth.

use std::fmt;

use coco::spec::Spec;
use coco::{Index, Type};
use mim::WARP;

use super::Contraction;
use super::leaf::Leaf;
use crate::{Settings, products};

/// Of a thread's 255, the estimate leaves the rest to the driver's compiler.
const MOST_REGISTERS: i64 = 168;

#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub(super) leaf: Leaf,
    /// A warp's rows of each side.
    pub(super) each: [i64; 2],
    /// How many warps stand along each side, and along the depth.
    pub(super) warps: [i64; 2],
    pub(super) split: i64,
    /// A warp's words of each stage.
    pub(super) depth: i64,
}

impl Tile {
    pub fn threads(&self) -> i64 {
        WARP * self.warps[0] * self.warps[1] * self.split
    }

    pub(super) fn rows(&self, side: usize) -> i64 {
        self.each[side] * self.warps[side]
    }

    /// How many of the leaf's instructions cover a warp's rows of each side.
    pub(super) fn instructions(&self) -> [i64; 2] {
        [0, 1].map(|side| self.each[side] / self.leaf.rows()[side])
    }

    pub(super) fn stage_words(&self) -> i64 {
        self.depth * self.split
    }

    /// The words between rows of a stage. An odd number of vectors puts any 8 rows in different banks.
    pub(super) fn pitch(&self) -> i64 {
        self.stage_words() | 4
    }

    pub(super) fn buffer_words(&self) -> i64 {
        (self.rows(0) + self.rows(1)) * self.pitch()
    }

    /// The words between rows of sums, which a warp stores 8 at a time.
    pub(super) fn sums_pitch(&self) -> i64 {
        self.rows(1) | 8
    }

    fn all(leaf: Leaf) -> Vec<Tile> {
        let mut tiles = Vec::new();
        let sizes = |side: usize| [4, 8, 16, 32, 64].into_iter().filter(move |rows| *rows >= leaf.rows()[side]);
        for each in sizes(0).flat_map(|down| sizes(1).map(move |across| [down, across])) {
            for warps in [1, 2, 4, 8].into_iter().flat_map(|down| [1, 2, 4, 8].map(|across| [down, across])) {
                for split in [2, 4, 8].into_iter().map(|all| all / (warps[0] * warps[1])).filter(|split| *split > 0) {
                    tiles.extend([1, 2, 3, 4, 6, 8].map(|steps| Tile {
                        leaf,
                        each,
                        warps,
                        split,
                        depth: steps * leaf.words(),
                    }));
                }
            }
        }
        tiles
    }
}

/// A kernel's name: the tile and a stage's words, then the warps along each.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, [down, across]) = (if self.leaf == Leaf::Scalar { "product" } else { "tensor" }, self.warps);
        write!(f, "{kind}{}x{}x{}_warps{down}x{across}x{}", self.rows(0), self.rows(1), self.stage_words(), self.split)
    }
}

impl Contraction<'_> {
    pub fn tile(&self, spec: &Spec, settings: Settings) -> Tile {
        let tensor = self.has_tensor_leaf(spec, settings);
        let leaves = [(Leaf::Tensor, tensor), (Leaf::Scalar, products::multiplies_words(self.types()))];
        let tiles = leaves.into_iter().filter(|leaf| leaf.1).flat_map(|(leaf, _)| Tile::all(leaf));
        let [first, second] = [0, 1].map(|side| self.outer.typical(&self.rows(side)) as u64);
        let (batch, depth) =
            (self.outer.typical(&Index::product(&self.extents(&self.batch))), self.outer.typical(&self.depth()));
        let shape =
            Shape { batch: batch as f64, rows: [first, second], words: (depth as u64).div_ceil(self.packed() as u64) };
        let estimate = |tile: Tile| {
            let bytes = Some(self.shared_bytes(&tile)).filter(|&bytes| bytes <= spec.shared_bytes().into())?;
            let registers = self.registers(&tile);
            let by_registers = (1 << 16) / (tile.threads() * (registers + 24));
            let resident = by_registers.min(3 * i64::from(spec.shared_bytes()) / bytes).max(1);
            Some(((registers - MOST_REGISTERS).max(0), self.cycles(&shape, &tile, resident as f64, spec), tile))
        };
        // The least shared memory that a spec may give holds the smallest tile.
        let mut ranked: Vec<(i64, f64, Tile)> = tiles.filter_map(estimate).collect();
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let fitting = ranked.iter().filter(|each| each.0 == ranked[0].0).count();
        ranked[settings.choice % fitting].2
    }

    fn has_tensor_leaf(&self, spec: &Spec, settings: Settings) -> bool {
        match self.types() {
            [Type::I32, _] => false,
            [Type::F32, _] => settings.tensor_cores && settings.relaxed && spec.capability() >= Some(80),
            _ => settings.tensor_cores,
        }
    }

    /// The items that each thread brings in at a stage.
    fn items(&self, tile: &Tile, side: usize) -> i64 {
        (tile.rows(side) * self.columns(tile) + tile.threads() - 1) / tile.threads()
    }

    /// The loads that an item of the side takes.
    fn loads(&self, side: usize) -> i64 {
        self.sides[side].loads.len() as i64
            * if self.sides[side].is_deep { self.unit() / self.run } else { self.unit() }
    }

    fn registers(&self, tile: &Tile) -> i64 {
        let [down, across] = tile.instructions();
        let operands = if tile.leaf == Leaf::Scalar { 4 * (down + across) } else { 2 * (4 * down + 2 * across) };
        // Open extents make indices take 64 bits.
        let index = if self.eval.extents.iter().chain(&self.eval.reduction).all(|extent| extent.fixed().is_some()) {
            1
        } else {
            3
        };
        let staged = |side: usize| {
            let bytes: i64 = self.sides[side].loads.iter().map(|load| load.ty().bytes() as i64 * self.unit()).sum();
            // Two sets of values, and what places them.
            self.items(tile, side)
                * (2 * self.loads(side).max(bytes / 4) + index * (2 + self.sides[side].axes.len() as i64))
        };
        tile.each[0] * tile.each[1] / WARP + operands + staged(0) + staged(1) + self.early_registers(tile)
    }

    /// Of one multiprocessor, which holds `resident` blocks at once. The rates are estimates from an H100's specifications.
    fn cycles(&self, shape: &Shape, tile: &Tile, resident: f64, spec: &Spec) -> f64 {
        let tiles = [0, 1].map(|side| shape.rows[side].div_ceil(tile.rows(side) as u64) as f64);
        let blocks = (shape.batch * tiles[0] * tiles[1] / f64::from(spec.multiprocessors())).ceil();
        let stages = shape.words.div_ceil(tile.stage_words() as u64) as f64;
        let (warps, rows) = ((tile.threads() / WARP) as f64, [0, 1].map(|side| tile.rows(side) as f64));
        let (words, products) = (tile.stage_words() as f64, rows[0] * rows[1] * tile.stage_words() as f64);
        let [down, across] = tile.instructions().map(|count| count as f64);
        let (arithmetic, reading) = match tile.leaf {
            Leaf::Scalar => (products / 128.0, warps * (down + across) * tile.depth as f64 * 0.6),
            Leaf::Tensor => (products / 512.0, warps * ((tile.each[0] + tile.each[1]) * tile.depth) as f64 / 32.0),
        };
        let guarded =
            |side: usize| self.sides[side].loads.iter().filter_map(|part| part.as_load()).any(|load| !load.is_plain());
        let staging: i64 = (0..2)
            .map(|side| self.items(tile, side) * (3 + self.loads(side) * if guarded(side) { 10 } else { 3 }))
            .sum();
        let issuing = (staging as f64 + 20.0) * warps / 4.0;
        let staged = (rows[0] + rows[1]) * words;
        let (busy, moving) = (arithmetic + issuing, (reading + staged / 16.0).max(staged / 12.0));
        let finishing = rows[0] * rows[1] * (tile.split as f64 / 16.0 + 0.1) + 60.0 * warps;
        // Four schedulers need a warp each, and a block by itself overlaps little of its loading with its arithmetic.
        let alone = (busy * (4.0 / warps).max(1.0) + 0.6 * moving + 60.0).max(350.0);
        let latency = 1500.0 + stages * alone + finishing + 100.0 * self.turns(tile) as f64;
        let throughput = blocks * (stages * busy.max(moving) + finishing);
        ((blocks / resident).ceil() * latency).max(throughput) + 0.25 * throughput
    }
}

/// Typical extents.
struct Shape {
    batch: f64,
    rows: [u64; 2],
    words: u64,
}
