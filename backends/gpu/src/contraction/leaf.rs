//! A warp's sums: how they lie over its threads, and the instructions that add a stage to them.

use coco::{Index, Scalar, Type};
use lowering::Builder;
use mim::{Node, RegisterId, Stmt, ValueType, WARP, Warp};

use super::tile::Tile;
use crate::block::{Block, in_warp, load_shared, named, store_shared, unrolled};
use crate::products::add_product;

/// The most multiplying instructions in a straight run. More would not fit the cache for instructions.
const MOST_UNROLLED: i64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    /// Each thread multiplies words by itself. The threads stand in 4 rows of 8.
    Scalar,
    /// [`Warp::Multiply`].
    Tensor,
}

impl Leaf {
    /// The rows of each side that one instruction of a warp covers.
    pub fn rows(self) -> [i64; 2] {
        if self == Leaf::Scalar { [4, 8] } else { [16, 8] }
    }

    /// The words of depth that one load from shared memory covers.
    pub fn words(self) -> i64 {
        if self == Leaf::Scalar { 4 } else { 8 }
    }
}

pub struct Sums<'a> {
    tile: &'a Tile,
    types: [Type; 2],
    /// The thread's number in its warp.
    lane: Index,
    /// The warp's first row of each side, and its share of the depth.
    first: [Index; 2],
    share: Index,
    /// By the instruction's place along the first side and then the second.
    registers: Vec<Vec<RegisterId>>,
}

impl<'a> Sums<'a> {
    pub fn new(builder: &mut Builder, tile: &'a Tile, types: [Type; 2], block: &Block) -> Self {
        let (warp, [down, across]) = (&block.thread / WARP, tile.warps);
        let places = [
            (&block.thread % WARP, WARP),
            (&warp / across % down, down),
            (&warp % across, across),
            (&warp / (down * across), tile.split),
        ];
        let [lane, down, across, share] = places.map(|(index, extent)| named(builder, &index, &extent.into()));
        let sum = if types[0].is_float() { Type::F32 } else { Type::I32 };
        let zero = builder.kernel.nodes.constant(Scalar::zero(sum), if tile.leaf == Leaf::Scalar { 1 } else { 4 });
        let [rows, columns] = tile.instructions();
        let registers = (0..rows).map(|_| (0..columns).map(|_| builder.register(zero)).collect()).collect();
        Sums { tile, types, lane, first: [down * tile.each[0], across * tile.each[1]], share, registers }
    }

    /// `buffer` is the stage's offset in words.
    pub fn add_stage(&self, builder: &mut Builder, buffer: i64) {
        let (tile, [rows, columns]) = (self.tile, self.tile.instructions());
        let words = tile.leaf.words();
        let copies = (MOST_UNROLLED / (rows * columns * words)).max(1);
        unrolled(builder, &(tile.depth / words).into(), copies, |builder, steps| {
            for step in steps {
                let depth = &self.share * tile.depth + step * words + buffer;
                let starts =
                    [0, 1].map(|side| (&self.first[side] + side as i64 * tile.rows(0)) * tile.pitch() + &depth);
                match tile.leaf {
                    Leaf::Scalar => self.scalar_step(builder, &starts),
                    Leaf::Tensor => self.tensor_step(builder, &starts),
                }
            }
        });
    }

    fn update(&self, builder: &mut Builder, mut new: impl FnMut(&mut Builder, [usize; 2], Node) -> Node) {
        for (row, registers) in self.registers.iter().enumerate() {
            for (column, &register) in registers.iter().enumerate() {
                let old = builder.get(register);
                let value = new(builder, [row, column], old);
                builder.push(Stmt::Set { register, value });
            }
        }
    }

    fn scalar_step(&self, builder: &mut Builder, starts: &[Index; 2]) {
        let (word, pitch) = (if self.types[0] == Type::F32 { Type::F32 } else { Type::I32 }, self.tile.pitch());
        let own = [&self.lane / 8, &self.lane % 8];
        let vectors: [Vec<Node>; 2] = [0, 1].map(|side| {
            let offset = |n: i64| (&own[side] + n * Leaf::Scalar.rows()[side]) * pitch + &starts[side];
            (0..self.tile.instructions()[side]).map(|n| load_shared(builder, &offset(n), word, 4)).collect()
        });
        for lane in 0..4 {
            self.update(builder, |builder, place, sum| {
                let words = [0, 1].map(|side| builder.kernel.nodes.lane(vectors[side][place[side]], lane));
                add_product(builder, self.types, words, sum)
            });
        }
    }

    fn tensor_step(&self, builder: &mut Builder, starts: &[Index; 2]) {
        let (lane, pitch, [rows, columns]) = (&self.lane, self.tile.pitch(), self.tile.instructions());
        let mut fragments = |offset: Index, lanes: i64| {
            let offset = builder.index(&builder.ranges.simplify(&offset));
            in_warp(builder, Warp::Fragments, &[offset], ValueType { element: Type::I32, lanes: lanes as u32 })
        };
        let first: Vec<Node> =
            (0..rows).map(|n| fragments((lane % 16 + 16 * n) * pitch + lane / 16 * 4 + &starts[0], 4)).collect();
        // One load serves two instructions, where there are two.
        let both = columns.min(2);
        let row = lane % 8 + lane / 16 % both * 8;
        let second: Vec<Node> = (0..columns / both)
            .map(|n| fragments((&row + 16 * n) * pitch + lane / 8 % 2 * 4 + &starts[1], 2 * both))
            .collect();
        self.update(builder, |builder, [row, column], sum| {
            let (pair, half) = (second[column / 2], column as u32 % 2 * 2);
            let second = builder.kernel.nodes.permute(pair, pair, vec![Some(half), Some(half + 1)]);
            let ty = builder.kernel.nodes.ty(sum);
            in_warp(builder, Warp::Multiply(self.types), &[first[row], second, sum], ty)
        });
    }

    /// Lays the sums out in shared memory: by the share of the depth, the first side's row, and the second's.
    pub fn store(&self, builder: &mut Builder) {
        let (tile, lane) = (self.tile, &self.lane);
        let offset = |row: Index, column: Index| {
            (&self.share * tile.rows(0) + &self.first[0] + row) * tile.sums_pitch() + &self.first[1] + column
        };
        for (registers, row) in self.registers.iter().zip((0..).step_by(tile.leaf.rows()[0] as usize)) {
            for (&register, column) in registers.iter().zip((0..).step_by(8)) {
                let (sums, row, column): (_, i64, i64) = (builder.get(register), row, column);
                if tile.leaf == Leaf::Scalar {
                    store_shared(builder, &offset(lane / 8 + row, lane % 8 + column), sums);
                    continue;
                }
                for half in 0..2 {
                    let pair = builder.kernel.nodes.permute(sums, sums, vec![Some(2 * half), Some(2 * half + 1)]);
                    store_shared(builder, &offset(lane / 4 + row + 8 * i64::from(half), lane % 4 * 2 + column), pair);
                }
            }
        }
    }
}
