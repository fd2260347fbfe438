//! Weights of a few bits, several to a byte. They stay so in the library, and a product unpacks them in registers.

use bytes::Bytes;
use coco::index::map;
use coco::{Accumulator, Expr, Index, Op, Result, Scalar, Type};

use super::{QParams, QTensor, nonzero_point};
use crate::elementwise::{self, check_type};
use crate::graph::expr::number;
use crate::graph::quantisation::Provenance;
use crate::graph::subscript::at;
use crate::graph::{Granularity, Graph, Tensor, extents, fixed};
use crate::limits::Budget;
use crate::matmul::DEPTHS_DIFFER;
use crate::{padding, shape, slicing};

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

/// Unsigned codes in `U8` bytes along one axis, the first in the low bits.
pub struct Codes {
    pub bytes: Tensor,
    /// 2, 4 or 8.
    pub bits: i64,
    pub axis: usize,
    /// What is added to a stored integer to make its code.
    pub raised: i64,
}

impl Codes {
    /// Packs a constant of 4-bit integers along an axis, which is first filled up to a multiple of the even `step`.
    pub(super) fn of(graph: &mut Graph, x: &Tensor, axis: usize, step: i64) -> Result<Option<Codes>> {
        let data = graph.function.bag_of(x.object).constant().filter(|data| !data.is_empty() && are_nibbles(graph, x));
        let Some(data) = data else { return Ok(None) };
        let mut shape: Vec<i64> = x.shape.iter().map(Index::constant).collect();
        let (length, inner) = (shape[axis] as usize, shape[axis + 1..].iter().product::<i64>() as usize);
        let (pairs, raised) = (length.next_multiple_of(step as usize) / 2, if x.ty.is_signed() { 8 } else { 0 });
        graph.budget.reserve(data.len() / length * pairs)?;
        let mut bytes = vec![0; data.len() / length * pairs];
        for (from, into) in data.chunks(length * inner).zip(bytes.chunks_mut(pairs * inner)) {
            for (position, row) in from.chunks(inner).enumerate() {
                for (byte, value) in into[position / 2 * inner..].iter_mut().zip(row) {
                    *byte |= value.wrapping_add(raised) << (position % 2 * 4);
                }
            }
        }
        shape[axis] = pairs as i64;
        Ok(Some(Codes { bytes: graph.constant(Type::U8, &shape, bytes.into())?, bits: 4, axis, raised: raised.into() }))
    }

    pub(crate) fn per_byte(&self) -> i64 {
        8 / self.bits
    }

    pub(crate) fn field(&self, byte: Expr, n: i64) -> Expr {
        let part = |op: Op, byte: Expr, by: i64| Expr::apply(op, [byte, Expr::number(Type::U8, by as f64)]);
        if self.bits == 8 {
            // As two fields, which LLVM joins again, a whole byte is not widened ahead of time either.
            return Expr::apply(Op::Or, [0xf0, 0x0f].map(|mask| part(Op::And, byte.clone(), mask)));
        }
        let shifted = if n == 0 { byte } else { part(Op::Shr, byte, n * self.bits) };
        if n + 1 == self.per_byte() { shifted } else { part(Op::And, shifted, (1 << self.bits) - 1) }
    }

    /// The first `count` stored integers along the axis, as `ty`.
    pub fn unpack(&self, graph: &mut Graph, count: &Index, ty: Type) -> Result<Tensor> {
        ensure!(self.bytes.ty == Type::U8, "packed codes cannot be {}", self.bytes.ty);
        let mut fields = Vec::new();
        for n in 0..self.per_byte() {
            let code = self.field(graph.load_each(&self.bytes), n).cast(ty);
            fields.push(graph.compute(&self.bytes.shape, code - Expr::number(ty, self.raised as f64))?);
        }
        let (all, mut shape) = (slicing::stack(graph, &fields, self.axis as i64 + 1)?, self.bytes.shape.clone());
        shape[self.axis] = &shape[self.axis] * self.per_byte();
        let all = shape::reshape(graph, &all, &shape)?;
        slicing::prefix(graph, &all, self.axis, count)
    }

    /// `x` times the matrix of `depth` rows whose codes these are. Each turn of the sum's outer loop takes `step` rows.
    /// `weight` gives the value of a code, from its place in the matrix of codes.
    fn sum(
        &self,
        graph: &mut Graph,
        x: &Tensor,
        (depth, step): (i64, i64),
        weight: impl Fn(Expr, &[Index]) -> Expr,
    ) -> Result<Tensor> {
        ensure!(self.bytes.ty == Type::U8, "packed codes cannot be {}", self.bytes.ty);
        let (ty, last) = (check_type(x.ty, Op::Exp)?, x.axis(-1)?);
        graph.require_equal(&x.shape[last], &depth.into(), DEPTHS_DIFFER)?;
        let whole = &self.bytes.shape[self.axis] * self.per_byte();
        let x = if whole.is(depth) { x.clone() } else { padding::extend(graph, x, last, &whole - depth)? };
        let place =
            |along: Index| if self.axis == 0 { vec![along, Index::axis(last)] } else { vec![Index::axis(last), along] };
        let number = Index::axis(last + 1) * (step / self.per_byte()) + Index::axis(last + 2);
        let (byte, total) = (graph.load(&self.bytes, place(number.clone())), Expr::acc(0, ty.computed()));
        let update = (0..self.per_byte()).fold(total.clone(), |total, n| {
            let row = &number * self.per_byte() + n;
            let value = graph.read(&x, [map::identity(last), vec![row.clone()]].concat());
            total + value * weight(self.field(byte.clone(), n), &place(row))
        });
        let shape = [&x.shape[..last], &self.bytes.shape[1 - self.axis..][..1]].concat();
        let init = Expr::constant(Scalar::zero(ty.computed()));
        let reduction = vec![whole / step, (step / self.per_byte()).into()];
        graph.evaluate(&shape, reduction, vec![Accumulator { init, update }], total.cast(ty))
    }

    /// `x` times a matrix of this shape, which is summed over along the packed axis. The bytes hold whole blocks.
    pub fn multiply(&self, graph: &mut Graph, x: &Tensor, shape: [i64; 2], params: &QParams) -> Result<Tensor> {
        let (wide, like) = (x.ty.computed(), Tensor { shape: extents(&shape), ..self.bytes.clone() });
        params.check(graph, &like)?;
        let scale = params.granularity.load(graph, &params.scale, &like)?.cast(wide);
        let zero = match nonzero_point(graph, params.zero.as_ref()) {
            // As a field of a byte, a zero point too stays narrow.
            Some(zero) if zero.ty.bits() == 8 => {
                let byte = params.granularity.load(graph, zero, &like)?.cast(Type::U8);
                self.field(byte + Expr::number(Type::U8, self.raised as f64), 0).cast(wide)
            }
            Some(zero) => params.granularity.load(graph, zero, &like)?.cast(wide),
            None => Expr::number(wide, self.raised as f64),
        };
        let whole = fixed(&self.bytes.shape[self.axis], "the size of the weights")? * self.per_byte();
        let step = block(params, &like, self.axis).unwrap_or(whole);
        self.sum(graph, x, (shape[self.axis], step), |code, place| {
            let [zero, scale] = [&zero, &scale].map(|each| each.map_indices(&|index| index.at(place)));
            (code.cast(wide) - zero) * scale
        })
    }
}

/// The size of the blocks that lie along this axis, if they hold whole bytes and the first is full.
fn block(params: &QParams, x: &Tensor, axis: usize) -> Option<i64> {
    let Granularity::Blocks { axis: own, size } = params.granularity else { return None };
    (x.axis(own).ok()? == axis && size % 2 == 0 && (2..=x.shape[axis].fixed()?).contains(&size)).then_some(size)
}

/// `x` times dequantised weights, which are summed over along `axis`, if those are a constant matrix of 4-bit integers.
pub fn multiply(graph: &mut Graph, x: &Tensor, weights: &Tensor, axis: usize) -> Result<Option<Tensor>> {
    let stored = super::integers_of(graph, weights).filter(|_| weights.rank() == 2 && x.ty == weights.ty);
    let Some(QTensor { integers, params }) = stored else { return Ok(None) };
    let (shape, step) = ([0, 1].map(|n| weights.shape[n].constant()), block(&params, weights, axis));
    // The code that fills the last byte up needs a scale too.
    if step.is_none() && shape[axis] % 2 == 1 && params.axis(weights).is_none_or(|own| own == Some(axis)) {
        return Ok(None);
    }
    let codes = Codes::of(graph, &integers, axis, step.unwrap_or(2))?;
    codes.map(|codes| codes.multiply(graph, x, shape, &params)).transpose()
}

/// `x` times the transpose of a matrix of this shape, whose 4-bit codes choose among 16 values. Its bytes hold two
/// codes each, the first in the high bits, and each run of `size` weights has a scale.
pub fn multiply_by_table(
    graph: &mut Graph,
    x: &Tensor,
    (bytes, values): (&Tensor, &[f32; 16]),
    [rows, depth]: [i64; 2],
    (scales, size): (&Tensor, i64),
) -> Result<Tensor> {
    ensure!(size > 0 && bytes.ty == Type::U8, "its weights are not blocks of bytes");
    let bytes = shape::reshape(graph, bytes, &extents(&[rows, depth / 2]))?;
    let scales = shape::reshape(graph, scales, &[(Index::from(rows) * depth).div_ceil(size)])?;
    let swapped = elementwise::map(graph, Op::Or, [&bytes], |[byte]| {
        let moved = |op: Op| Expr::apply(op, [byte.clone(), number(&byte, 4)]);
        Expr::apply(Op::Or, [moved(Op::Shl), moved(Op::Shr)])
    })?;
    let (table, wide) = (graph.list(Type::F32, &[16], values.map(Scalar::from))?, x.ty.computed());
    let step = if depth % size == 0 && size % 2 == 0 { size } else { depth };
    Codes { bytes: swapped, bits: 4, axis: 1, raised: 0 }.sum(graph, x, (depth, step), |code, place| {
        at!(table, code).cast(wide) * at!(scales, (&place[0] * depth + &place[1]) / size).cast(wide)
    })
}
