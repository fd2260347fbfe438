//! Weights of a few bits, several to a byte. They stay so in the library, and a kernel unpacks them in registers.

use bytes::Bytes;
use coco::index::map;
use coco::{Expr, Index, Op, Result, Type};

use crate::graph::quantisation::Provenance;
use crate::graph::{Graph, Tensor, extents};
use crate::limits::Budget;

/// A byte of `I8` or `U8` for each integer of 2 or 4 bits. The first of a byte's is in its lowest bits.
pub fn widen(bytes: &[u8], (bits, ty): (u32, Type), shape: &[i64], budget: &Budget) -> Result<Bytes> {
    let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent as usize));
    let (size, needed) = (bytes.len(), count.div_ceil(8 / bits as usize));
    ensure!(size == needed, "it holds {size} bytes, but {bits}-bit elements of shape {shape:?} need {needed}");
    budget.reserve(count)?;
    let element = |byte: u8, place: u32| {
        let top = byte << (8 - bits * (place + 1));
        if ty.is_signed() { (top as i8 >> (8 - bits)) as u8 } else { top >> (8 - bits) }
    };
    Ok(bytes.iter().flat_map(|&byte| (0..8 / bits).map(move |place| element(byte, place))).take(count).collect())
}

/// A constant of 4-bit integers, two to a byte with the first in the low bits, as a tensor of `I8` or `U8`.
pub fn nibbles(graph: &mut Graph, ty: Type, shape: &[i64], bytes: &[u8]) -> Result<Tensor> {
    graph.checked(ty, &extents(shape))?;
    let result = graph.constant(ty, shape, widen(bytes, (4, ty), shape, &graph.budget)?)?;
    graph.provenance.insert(result.object, Provenance::Nibbles);
    Ok(result)
}

/// Clamps 8-bit integers to the range of 4 bits.
pub fn to_nibbles(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let (low, high) = if x.ty.is_signed() { (-8.0, 7.0) } else { (0.0, 15.0) };
    let result = crate::activation::clamp(graph, x, low, high)?;
    graph.provenance.insert(result.object, Provenance::Nibbles);
    Ok(result)
}

/// Whether the model gives these integers 4 bits.
pub fn are_nibbles(graph: &Graph, x: &Tensor) -> bool {
    matches!(graph.provenance.get(&x.object), Some(Provenance::Nibbles))
}

/// Integers in `U8` bytes along one axis, the first in the low bits. A *code* is one that is raised to be unsigned.
pub struct Codes {
    pub bytes: Tensor,
    /// 2, 4 or 8.
    pub bits: i64,
    pub axis: usize,
    pub is_signed: bool,
}

impl Codes {
    /// Packs a constant of 4-bit integers along an axis, which is first filled up to a multiple of the even `step`.
    pub(super) fn of(graph: &mut Graph, x: &Tensor, axis: usize, step: i64) -> Result<Option<Codes>> {
        let data = graph.function.bag_of(x.object).constant().filter(|data| !data.is_empty() && are_nibbles(graph, x));
        let Some(data) = data else { return Ok(None) };
        let mut shape: Vec<i64> = x.shape.iter().map(Index::constant).collect();
        let (length, inner) = (shape[axis] as usize, shape[axis + 1..].iter().product::<i64>() as usize);
        let pairs = length.next_multiple_of(step as usize) / 2;
        graph.budget.reserve(data.len() / length * pairs)?;
        let mut bytes = vec![0; data.len() / length * pairs];
        for (from, into) in data.chunks(length * inner).zip(bytes.chunks_mut(pairs * inner)) {
            for (position, row) in from.chunks(inner).enumerate() {
                for (byte, value) in into[position / 2 * inner..].iter_mut().zip(row) {
                    *byte |= (value & 15) << (position % 2 * 4);
                }
            }
        }
        shape[axis] = pairs as i64;
        Ok(Some(Codes {
            bytes: graph.constant(Type::U8, &shape, bytes.into())?,
            bits: 4,
            axis,
            is_signed: x.ty.is_signed(),
        }))
    }

    pub(crate) fn per_byte(&self) -> i64 {
        8 / self.bits
    }

    /// What is added to a stored integer to make its code.
    pub(crate) fn raised(&self) -> i64 {
        i64::from(self.is_signed) << (self.bits - 1)
    }

    /// The code at this place of the byte.
    pub(crate) fn field(&self, byte: Expr, place: Index) -> Expr {
        let signs = Expr::number(Type::U8, (0xff / ((1 << self.bits) - 1) * self.raised()) as f64);
        if self.is_signed { Expr::apply(Op::Xor, [byte, signs]) } else { byte }.field(self.bits as u32, place)
    }

    /// The code at these coordinates.
    pub(crate) fn code(&self, graph: &Graph, mut at: Vec<Index>) -> Result<Expr> {
        ensure!(self.bytes.ty == Type::U8, "packed codes cannot be {}", self.bytes.ty);
        let place = &at[self.axis] % self.per_byte();
        at[self.axis] = &at[self.axis] / self.per_byte();
        Ok(self.field(graph.load(&self.bytes, at), place))
    }

    /// The first `count` stored integers along the axis, as `ty`.
    pub fn unpack(&self, graph: &mut Graph, count: &Index, ty: Type) -> Result<Tensor> {
        let mut shape = self.bytes.shape.clone();
        graph.require_order(count, &(&shape[self.axis] * self.per_byte()), "the bytes do not hold that many codes")?;
        shape[self.axis] = count.clone();
        let code = self.code(graph, map::identity(shape.len()))?.cast(ty);
        graph.compute(&shape, code - Expr::number(ty, self.raised() as f64))
    }
}
