//! The tile configurations of a contraction, and the resources that each uses.
//!
//! Large tiles load each element fewer times. A small product has too few of them to keep the multiprocessors busy, so
//! it takes small tiles and splits K between warps.

use std::fmt;

use mim::WARP;

use crate::Hardware;
use crate::cost::{InstructionMix, RATES, Shape, TileUsage};
use crate::tiled::{Leaf, Panel, ceil, round_up};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub leaf: Leaf,
    /// The M and N of one warp.
    pub warp_tile: [i64; 2],
    /// The number of warps along M and N, and (`split`) along K.
    pub warps: [i64; 2],
    pub split: i64,
    /// The K of one warp in one pipeline stage, in 32-bit words.
    pub depth: i64,
    /// The number of buffers in the pipeline's ring.
    pub ring: i64,
}

impl Tile {
    pub fn threads(&self) -> i64 {
        WARP * self.warps[0] * self.warps[1] * self.split
    }

    pub fn rows(&self) -> [i64; 2] {
        [0, 1].map(|side| self.warp_tile[side] * self.warps[side])
    }

    pub fn panels(&self) -> [Panel; 2] {
        self.rows().map(|rows| Panel { rows, words: self.depth * self.split })
    }

    /// The row stride of the sums in shared memory, in words. It is padded against bank conflicts between a warp's
    /// stores of 8 words a row.
    pub fn sums_pitch(&self) -> i64 {
        self.rows()[1] | 8
    }

    pub fn shared_bytes(&self) -> i64 {
        let buffer: i64 = self.panels().map(Panel::size).iter().sum();
        4 * (self.ring * buffer).max(self.split * self.rows()[0] * self.sums_pitch())
    }

    /// Chooses tiles with the same block size for contractions that share a launch. Each comes with the shape that it
    /// was costed for, whose batch is scaled up to account for the others' work.
    pub fn choose(mut shapes: Vec<Shape>, hardware: &Hardware) -> Vec<(Tile, Shape)> {
        let work = |shape: &Shape| [shape.batch, shape.rows[0], shape.rows[1], shape.depth].map(|n| n.max(1) as f64);
        let works: Vec<f64> = shapes.iter().map(|shape| work(shape).iter().product()).collect();
        for (shape, own) in shapes.iter_mut().zip(&works) {
            shape.batch = shape.batch.saturating_mul((works.iter().sum::<f64>() / own).round() as i64);
        }
        let ranked = |shape: &Shape| {
            let tiles = hardware.leaves(shape.types).flat_map(|leaf| Tile::all(shape, leaf));
            hardware.rank(shape, tiles.map(|tile| (tile, tile.usage(shape))))
        };
        // No ranking lacks a block size: the smallest tile of each fits the least shared memory that a spec may give.
        let rankings: Vec<Vec<Tile>> = shapes.iter().map(ranked).collect();
        let leader = &rankings[(0..works.len()).rev().max_by(|&a, &b| works[a].total_cmp(&works[b])).unwrap_or(0)];
        let rank = hardware.choice % leader.len();
        let alike = |tile: &&Tile| tile.threads() == leader[rank].threads();
        let place = leader[..rank].iter().filter(alike).count();
        let pick = |tiles: &Vec<Tile>| *tiles.iter().filter(alike).cycle().nth(place).expect("some tile fits");
        rankings.iter().map(pick).zip(shapes).collect()
    }

    /// The estimate for the best tile.
    pub fn least_cycles(shape: &Shape, hardware: &Hardware) -> f64 {
        let (tile, shape) = Tile::choose(vec![*shape], hardware)[0];
        RATES.cycles(&shape, &tile.usage(&shape), hardware.multiprocessors)
    }

    /// The candidate tiles for the shape.
    fn all(shape: &Shape, leaf: Leaf) -> Vec<Tile> {
        let mut tiles = Vec::new();
        let sides = |side: usize| {
            let sizes = [4, 8, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80]
                .into_iter()
                .filter(move |rows| rows % leaf.rows()[side] == 0);
            let most = 2 * round_up(shape.rows[side], leaf.rows()[side]);
            sizes
                .flat_map(|warp_tile| [1, 2, 4, 8].map(|warps| (warp_tile, warps)))
                .filter(move |(warp_tile, warps)| warp_tile * warps <= most)
        };
        for (warp_tile, warps) in sides(0).flat_map(|a| sides(1).map(move |b| ([a.0, b.0], [a.1, b.1]))) {
            for split in [2, 4, 8].map(|all| all / (warps[0] * warps[1])).into_iter().filter(|split| *split > 0) {
                let whole = round_up(ceil(shape.depth, shape.per_word() * split), leaf.words());
                for depth in [1, 2, 3, 4, 6, 8].map(|steps| steps * leaf.words()).into_iter().filter(|&n| n <= whole) {
                    let rings = shape.rings(depth * split * shape.per_word());
                    tiles.extend(rings.map(|ring| Tile { leaf, warp_tile, warps, split, depth, ring }));
                }
            }
        }
        tiles
    }

    pub fn usage(&self, shape: &Shape) -> TileUsage {
        let (rows, panels) = (self.rows(), self.panels());
        let [sums, words] = self.leaf.registers(self.warp_tile);
        TileUsage {
            blocks: shape.batch as f64 * ceil(shape.rows[0], rows[0]) as f64 * ceil(shape.rows[1], rows[1]) as f64,
            threads: self.threads(),
            shared_bytes: self.shared_bytes(),
            registers: sums + words,
            stages: ceil(shape.depth, panels[0].words * shape.per_word()),
            ring: self.ring,
            panels,
            filled: [0, 1].map(|side| shape.rows[side] as f64 / round_up(shape.rows[side], rows[side]) as f64),
            step: InstructionMix::of(self.leaf, shape.types[0], self.warp_tile, self.depth),
            results: rows,
            split: self.split,
        }
    }
}

/// Part of a kernel's name: M, N and a stage's K in words, the warps along each, and the ring's buffers.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.leaf == Leaf::Scalar { "product" } else { "tensor" };
        let ([rows, columns], [down, across], words) = (self.rows(), self.warps, self.panels()[0].words);
        write!(f, "{kind}{rows}x{columns}x{words}_warps{down}x{across}x{}_ring{}", self.split, self.ring)
    }
}
