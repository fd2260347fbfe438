//! A warp's accumulators: their layout over its threads, and the instructions that multiply two panels into them.

use coco::{Index, Op, Scalar, Type};
use lowering::Builder;
use mim::{Node, RegisterId, Stmt, ValueType, WARP, Warp};

use crate::block::{Block, bind_index, load_shared, store_shared, unrolled, warp_op};
use crate::products::add_product;

/// The most multiply instructions in an unrolled loop body. More would overflow the instruction cache.
const MOST_UNROLLED: i64 = 512;

/// Tensor cores truncate `f32` to `tf32`. Multiplying by this first adds about half of a `tf32` ulp, which makes that
/// an unbiased rounding. Infinities, NaNs and exact `tf32` values come out unchanged.
const TF32_LIFT: f32 = 1.0 + 0.707 / 2048.0;

/// The instruction that multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    /// FMA or `dp4a`, with the warp's threads in 4 rows of 8.
    Scalar,
    /// [`Warp::Multiply`].
    Tensor,
}

impl Leaf {
    /// The M and N that one instruction covers over a warp.
    pub fn rows(self) -> [i64; 2] {
        if self == Leaf::Scalar { [4, 8] } else { [16, 8] }
    }

    /// The K, in words, that one load from shared memory covers.
    pub fn words(self) -> i64 {
        if self == Leaf::Scalar { 4 } else { 8 }
    }

    /// How many instructions cover a warp's tile, along M and along N.
    pub fn instructions(self, warp_tile: [i64; 2]) -> [i64; 2] {
        [0, 1].map(|side| warp_tile[side] / self.rows()[side])
    }

    /// A thread's registers for the accumulators of a warp's tile, and for one step's operands.
    pub fn registers(self, warp_tile: [i64; 2]) -> [i64; 2] {
        let [down, across] = self.instructions(warp_tile);
        [
            warp_tile[0] * warp_tile[1] / WARP,
            if self == Leaf::Scalar { 4 * (down + across) } else { 8 * down + 4 * across },
        ]
    }

    /// The lane-index bits that vary among the threads that share a row: the masks for a butterfly reduction.
    pub fn row_lane_bits(self) -> &'static [u32] {
        if self == Leaf::Scalar { &[2, 4, 8] } else { &[1, 2] }
    }

    /// The size of a *cell*: the adjacent columns that a thread holds in one vector register.
    pub fn cell(self) -> i64 {
        if self == Leaf::Scalar { 1 } else { 2 }
    }
}

/// The thread's number in its warp.
pub fn lane(builder: &mut Builder, block: &Block) -> Index {
    bind_index(builder, &(&block.thread % WARP), &WARP.into())
}

pub struct Accumulators {
    leaf: Leaf,
    types: [Type; 2],
    lane: Index,
    /// The thread's rows in the warp's tile, and the first column of each of its cells.
    pub rows: Vec<Index>,
    pub columns: Vec<Index>,
    /// By row and cell.
    pub cells: Vec<Vec<RegisterId>>,
}

impl Accumulators {
    /// Accumulators that start at zero.
    pub fn new(builder: &mut Builder, leaf: Leaf, types: [Type; 2], warp_tile: [i64; 2], lane: &Index) -> Self {
        // A vector load from shared memory takes half the time if lanes that differ in bit 0, or in bit 1, read one
        // address.
        let (row, column, down) = match leaf {
            Leaf::Scalar => (lane % 2 + lane / 16 * 2, lane / 2 % 8, 4),
            Leaf::Tensor => (lane / 4, lane % 4, 8),
        };
        let (row, column) =
            (bind_index(builder, &row, &down.into()), bind_index(builder, &column, &8.into()) * leaf.cell());
        let rows: Vec<Index> = (0..warp_tile[0] / down).map(|n| &row + n * down).collect();
        let columns: Vec<Index> = (0..warp_tile[1] / 8).map(|n| &column + n * 8).collect();
        let sum = if types[0].is_float() { Type::F32 } else { Type::I32 };
        let zero = builder.kernel.nodes.constant(Scalar::zero(sum), leaf.cell() as u32);
        let cells = rows.iter().map(|_| columns.iter().map(|_| builder.register(zero)).collect()).collect();
        Accumulators { leaf, types, lane: lane.clone(), rows, columns, cells }
    }

    /// Accumulates over `words` of K. Each side is given as the offset of the warp's first word, and its row stride.
    pub fn add(&self, builder: &mut Builder, sides: [(Index, i64); 2], words: i64) {
        let step_words = self.leaf.words();
        let copies =
            (MOST_UNROLLED / (step_words * (self.rows.len() * self.columns.len()) as i64 / self.leaf.cell())).max(1);
        unrolled(builder, &(words / step_words).into(), copies, |builder, steps| {
            for step in steps {
                let sides = sides.clone().map(|(start, pitch)| (start + step * step_words, pitch));
                match self.leaf {
                    Leaf::Scalar => self.scalar_step(builder, &sides),
                    Leaf::Tensor => self.tensor_step(builder, &sides),
                }
            }
        });
    }

    /// Replaces each cell by what `new` makes of it and its place.
    pub fn update(&self, builder: &mut Builder, mut new: impl FnMut(&mut Builder, [usize; 2], Node) -> Node) {
        for (row, registers) in self.cells.iter().enumerate() {
            for (column, &register) in registers.iter().enumerate() {
                let old = builder.get(register);
                let value = new(builder, [row, column], old);
                builder.push(Stmt::Set { register, value });
            }
        }
    }

    fn scalar_step(&self, builder: &mut Builder, sides: &[(Index, i64); 2]) {
        let word = if self.types[0] == Type::F32 { Type::F32 } else { Type::I32 };
        let vectors: [Vec<Node>; 2] =
            [(&self.rows, &sides[0]), (&self.columns, &sides[1])].map(|(rows, (start, pitch))| {
                rows.iter().map(|row| load_shared(builder, &(row * *pitch + start), word, 4)).collect()
            });
        for lane in 0..4 {
            self.update(builder, |builder, place, sum| {
                let words = [0, 1].map(|side| builder.kernel.nodes.lane(vectors[side][place[side]], lane));
                add_product(builder, self.types, words, sum)
            });
        }
    }

    /// See [`Warp::Fragments`].
    fn fragments(&self, builder: &mut Builder, offset: Index, lanes: i64) -> Node {
        let offset = builder.index(&builder.ranges.simplify(&offset));
        let words = warp_op(builder, Warp::Fragments, &[offset], ValueType { element: Type::I32, lanes: lanes as u32 });
        if self.types[0] != Type::F32 {
            return words;
        }
        let (floats, lift) =
            (builder.apply(Op::Bitcast(Type::F32), &[words]), builder.kernel.nodes.constant(TF32_LIFT, 1));
        let lifted = builder.apply(Op::Mul, &[floats, lift]);
        builder.apply(Op::Bitcast(Type::I32), &[lifted])
    }

    fn tensor_step(&self, builder: &mut Builder, [first, second]: &[(Index, i64); 2]) {
        let (lane, columns) = (&self.lane, self.columns.len() as i64);
        let pairs = |builder: &mut Builder, vector: Node, pair: u32| {
            builder.kernel.nodes.permute(vector, vector, vec![Some(2 * pair), Some(2 * pair + 1)])
        };
        let mut across = Vec::new();
        for column in (0..columns).step_by(2) {
            // One `ldmatrix` loads the fragments of two `mma`s, except for an odd last one.
            let both = (columns - column).min(2);
            let row = lane % 8 + lane / 16 % both * 8 + 8 * column;
            let words = self.fragments(builder, row * second.1 + lane / 8 % 2 * 4 + &second.0, 2 * both);
            across.extend((0..both as u32).map(|pair| pairs(builder, words, pair)));
        }
        for (rows, top) in self.cells.chunks(2).zip((0_i64..).step_by(16)) {
            let down = self.fragments(builder, (lane % 16 + top) * first.1 + lane / 16 * 4 + &first.0, 4);
            for (column, &across) in across.iter().enumerate() {
                let old = rows.iter().map(|row| builder.get(row[column])).collect();
                let old = builder.join(old);
                let ty = builder.kernel.nodes.ty(old);
                let new = warp_op(builder, Warp::Multiply(self.types), &[down, across, old], ty);
                for (row, pair) in rows.iter().zip(0..) {
                    let value = pairs(builder, new, pair);
                    builder.push(Stmt::Set { register: row[column], value });
                }
            }
        }
    }

    /// Stores the accumulators to shared memory as this type. `start` and `pitch` count its elements.
    pub fn store(&self, builder: &mut Builder, ty: Type, start: &Index, pitch: i64) {
        for (registers, row) in self.cells.iter().zip(&self.rows) {
            for (&register, column) in registers.iter().zip(&self.columns) {
                let cell = builder.get(register);
                let cell = builder.apply(Op::Cast(ty), &[cell]);
                store_shared(builder, &(start + row * pitch + column), cell);
            }
        }
    }
}
