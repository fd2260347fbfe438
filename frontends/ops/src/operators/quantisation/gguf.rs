//! Decodes the quantised blocks of GGUF files.

use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::check_type;
use crate::graph::expr::{apply, choose, less};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};

#[derive(Clone, Copy, Debug)]
pub struct Format {
    elements: i64,
    bytes: i64,
    /// The `F32` value of the element on axis 1.
    decode: fn(&Block) -> Expr,
    /// What the four-bit codes stand for, unless for themselves.
    levels: &'static [i8],
}

const UNEVEN_LEVELS: &[i8] = &[-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of the four-bit floats.
const FLOAT_LEVELS: &[i8] = &[0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

const fn plain(elements: i64, bytes: i64, decode: fn(&Block) -> Expr) -> Format {
    Format { elements, bytes, decode, levels: &[] }
}

pub const FORMATS: &[(&str, Format)] = &[
    ("q4_0", plain(32, 18, |b| b.half(0) * float(b.code(2, 4, 16) - int(8)))),
    ("q4_1", plain(32, 20, |b| b.half(0) * float(b.code(4, 4, 16)) + b.half(2))),
    ("q5_0", plain(32, 22, |b| b.half(0) * float(b.code(6, 4, 16) + b.code(2, 1, 1) * int(16) - int(16)))),
    ("q5_1", plain(32, 24, |b| b.half(0) * float(b.code(8, 4, 16) + b.code(4, 1, 1) * int(16)) + b.half(2))),
    ("q8_0", plain(32, 34, |b| b.half(0) * b.signed(Index::axis(1) + 2))),
    ("q8_1", plain(32, 36, |b| b.half(0) * b.signed(Index::axis(1) + 4))),
    (
        "q2_k",
        plain(256, 84, |b| {
            let part = |n| float(b.field(0, 4, 1, &(Index::axis(1) / 16 * 2 + n)));
            b.half(80) * part(0) * float(b.code(16, 2, 32)) - b.half(82) * part(1)
        }),
    ),
    ("q4_k", plain(256, 144, |b| b.scaled_by_eighths(b.code(16, 4, 32)))),
    ("q5_k", plain(256, 176, |b| b.scaled_by_eighths(b.code(48, 4, 32) + b.code(16, 1, 32) * int(16)))),
    (
        "q6_k",
        plain(256, 210, |b| {
            let code = b.code(0, 4, 64) + b.code(128, 2, 32) * int(16) - int(32);
            b.half(208) * b.signed(Index::axis(1) / 16 + 192) * float(code)
        }),
    ),
    ("iq4_nl", Format { levels: UNEVEN_LEVELS, ..plain(32, 18, |b| b.half(0) * b.level(b.code(2, 4, 16))) }),
    ("mxfp4", Format { levels: FLOAT_LEVELS, ..plain(32, 17, |b| b.power(0) * b.level(b.code(1, 4, 16))) }),
];

fn int(value: i32) -> Expr {
    Expr::number(Type::I32, value.into())
}

fn float(value: Expr) -> Expr {
    value.cast(Type::F32)
}

/// The block on axis 0.
struct Block {
    data: Tensor,
    levels: Tensor,
}

impl Block {
    fn byte(&self, place: impl Into<Index>) -> Expr {
        Expr::load(self.data.object, vec![Index::axis(0), place.into()], Type::U8).cast(Type::I32)
    }

    fn signed(&self, place: Index) -> Expr {
        float(self.byte(place).cast(Type::I8))
    }

    fn half(&self, place: i64) -> Expr {
        float(apply(Op::Bitcast(Type::F16), (self.byte(place) + self.byte(place + 1) * int(256)).cast(Type::U16)))
    }

    /// Two to the power of the byte less 128.
    fn power(&self, place: i64) -> Expr {
        let exponent = self.byte(place);
        let tiny = Expr::apply(Op::Shl, [int(1 << 21), exponent.clone()]);
        apply(Op::Bitcast(Type::F32), choose(less(&exponent, int(2)), tiny, (exponent - int(1)) * int(1 << 23)))
    }

    /// Field `n` of those from `start` on. Each run of `run` bytes gives its lowest fields first, then its next ones.
    fn field(&self, start: i64, bits: i64, run: i64, n: &Index) -> Expr {
        let (plane, planes) = (n / run, 8 / bits);
        let byte = self.byte(&plane / planes * run + n % run + start);
        let shifted = Expr::apply(Op::Shr, [byte, Expr::index(plane % planes * bits).cast(Type::I32)]);
        Expr::apply(Op::And, [shifted, int((1 << bits) - 1)])
    }

    fn code(&self, start: i64, bits: i64, run: i64) -> Expr {
        self.field(start, bits, run, &Index::axis(1))
    }

    fn level(&self, code: Expr) -> Expr {
        at!(self.levels, code)
    }

    /// Each eighth of the block has a scale and an offset of six bits, in the twelve bytes from the fifth on.
    fn scaled_by_eighths(&self, code: Expr) -> Expr {
        let eighth = Index::axis(1) / 32;
        let [scale, offset] = [0, 4].map(|start| {
            let byte = self.byte(&eighth % 4 + 4 + start);
            let late = self.field(12, 4, 4, &(&eighth % 4 + start)) + byte.clone() / int(64) * int(16);
            float(choose(
                less(Expr::index(eighth.clone()), Expr::constant(4)),
                Expr::apply(Op::And, [byte, int(63)]),
                late,
            ))
        });
        self.half(0) * scale * float(code) - self.half(2) * offset
    }
}

impl Format {
    pub fn decode(&self, graph: &mut Graph, bytes: &Tensor, shape: &[Index], ty: Type) -> Result<Tensor> {
        ensure!(bytes.expect_rank(1, "the data")?.ty == Type::U8, "the data has {} elements", bytes.ty);
        let shape = graph.checked(check_type(ty, Op::Exp)?, shape)?;
        ensure!(
            shape.last().is_some_and(|last| (last % self.elements).is(0)),
            "the rows of {shape:?} are not whole blocks"
        );
        let count = Index::product(&shape) / self.elements;
        let data = crate::shape::reshape(graph, bytes, &[count.clone(), self.bytes.into()])?;
        let levels = self.levels.iter().map(|&level| f32::from(level).into());
        let levels = graph.list(Type::F32, &[self.levels.len() as i64], levels)?;
        let blocks = graph.compute(&[count, self.elements.into()], (self.decode)(&Block { data, levels }).cast(ty))?;
        crate::shape::reshape(graph, &blocks, &shape)
    }
}
