//! The tile configurations of attention, and the resources that each uses.

use std::fmt;

use coco::Type;
use mim::WARP;

use super::Head;
use crate::Hardware;
use crate::cost::{InstructionMix, Shape, TileUsage};
use crate::tiled::{Leaf, Panel, ceil, round_up};

/// About how many instructions the softmax takes for each score, and for each of a thread's rows at a stage.
const SCORE_INSTRUCTIONS: i64 = 10;
const ROW_INSTRUCTIONS: i64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tile {
    pub leaf: Leaf,
    pub ty: Type,
    pub head: Head,
    /// The elements of a row of results.
    pub columns: i64,
    /// A warp's queries, and its keys in each stage.
    pub warp_tile: [i64; 2],
    /// The number of warps along the queries, and (`split`) along the keys.
    pub warps: i64,
    pub split: i64,
    /// The number of buffers in the pipeline's ring.
    pub ring: i64,
}

impl Tile {
    pub fn threads(&self) -> i64 {
        WARP * self.warps * self.split
    }

    /// The elements in a word.
    pub fn per_word(&self) -> i64 {
        4 / self.ty.bytes() as i64
    }

    /// The queries, a stage's keys and values, and the exponentials of its scores.
    pub fn panels(&self) -> [Panel; 4] {
        let (rows, keys) = (self.warp_tile[0] * self.warps, self.warp_tile[1] * self.split);
        let (head, stage) =
            (round_up(ceil(self.head.depth, self.per_word()), self.leaf.words()), keys / self.per_word());
        [(rows, head), (keys, head), (round_up(self.columns, 8), stage), (rows, stage)]
            .map(|(rows, words)| Panel { rows, words })
    }

    /// The size of the ring. The queries and then the exponentials follow it in shared memory.
    pub fn ring_words(&self) -> i64 {
        let [_, keys, values, _] = self.panels();
        self.ring * (keys.size() + values.size())
    }

    /// The row stride of the sums in shared memory, in words. Each row ends with its maximum and its sum of
    /// exponentials.
    pub fn sums_pitch(&self) -> i64 {
        (self.panels()[2].rows + 8) | 8
    }

    pub fn shared_bytes(&self) -> i64 {
        let [queries, .., powers] = self.panels();
        4 * (self.ring_words() + queries.size() + powers.size()).max(self.split * queries.rows * self.sums_pitch())
    }

    pub fn choose(shape: &Shape, head: Head, hardware: &Hardware) -> Option<Tile> {
        let mut tiles = Vec::new();
        for leaf in hardware.leaves(shape.types) {
            let rows = [8, 16, 32].into_iter().filter(|rows| rows % leaf.rows()[0] == 0);
            let keys = [8, 16, 32, 64].into_iter().filter(|keys| keys % (leaf.words() * shape.per_word()) == 0);
            for warp_tile in rows.flat_map(|rows| keys.clone().map(move |keys| [rows, keys])) {
                for (warps, split) in (1..=8).flat_map(|warps| [1, 2, 4, 8].map(|split| (warps, split))) {
                    let tile = |ring| Tile {
                        leaf,
                        ty: shape.types[0],
                        head,
                        columns: shape.rows[1],
                        warp_tile,
                        warps,
                        split,
                        ring,
                    };
                    let rings = shape.rings(warp_tile[1] * split).filter(|&ring| ring <= 4 && warps * split <= 8);
                    tiles.extend(rings.map(tile));
                }
            }
        }
        let ranked = hardware.rank(shape, tiles.into_iter().map(|tile| (tile, tile.usage(shape))));
        ranked.get(hardware.choice % ranked.len().max(1)).copied()
    }

    pub fn usage(&self, shape: &Shape) -> TileUsage {
        let ([queries, keys, values, _], leaf) = (self.panels(), self.leaf);
        let weighted = [self.warp_tile[0], values.rows];
        let ([scores, scoring], [sums, weighing]) = (leaf.registers(self.warp_tile), leaf.registers(weighted));
        let rows = self.warp_tile[0] * leaf.cell() / leaf.rows()[0];
        let softmax = InstructionMix {
            accesses: scores / leaf.cell(),
            wavefronts: scores / self.per_word(),
            others: scores * (SCORE_INSTRUCTIONS + self.head.scoring.operations) + rows * ROW_INSTRUCTIONS + sums,
            chain: 8,
            ..InstructionMix::default()
        };
        let filled = shape.depth as f64 / round_up(shape.depth, keys.rows) as f64;
        TileUsage {
            blocks: shape.batch as f64 * ceil(shape.rows[0], queries.rows) as f64,
            threads: self.threads(),
            shared_bytes: self.shared_bytes(),
            registers: scores * (1 + self.head.scoring.words) + sums + scoring.max(weighing) + 3 * rows,
            stages: ceil(shape.depth, keys.rows),
            ring: self.ring,
            panels: [keys, values],
            filled: [filled; 2],
            step: InstructionMix::of(leaf, self.ty, self.warp_tile, keys.words)
                + softmax
                + InstructionMix::of(leaf, self.ty, weighted, self.warp_tile[1] / self.per_word()),
            results: [queries.rows, values.rows],
            split: self.split,
        }
    }
}

/// Part of a kernel's name: a block's rows and a stage's keys, the warps along each, the buffers, and the head.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, [queries, keys, ..]) = (if self.leaf == Leaf::Scalar { "" } else { "tensor_" }, self.panels());
        let Tile { warps, split, ring, head: Head { depth, scoring }, .. } = self;
        write!(f, "{kind}attention{}x{}_warps{warps}x{split}_ring{ring}", queries.rows, keys.rows)?;
        write!(f, "_head{depth}x{}x{}", scoring.words, scoring.operations)
    }
}
