//! Products with a matrix of packed codes, summed block by block along the packed axis.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use super::packed::Codes;
use super::{QParams, QTensor, nonzero_point};
use crate::elementwise::{self, check_type};
use crate::graph::expr::{apply, number};
use crate::graph::subscript::at;
use crate::graph::{Granularity, Graph, Tensor, extents, fixed};
use crate::matmul::DEPTHS_DIFFER;
use crate::{padding, shape};

/// Codes with the scales and zero points of their matrix.
pub struct Matrix {
    codes: Codes,
    depth: i64,
    /// The steps of the sum that share a scale, or else all of them.
    block: i64,
    /// In the axes of the matrix. The zero point is that of the codes.
    scale: Expr,
    zero: Expr,
}

impl Matrix {
    /// The matrix has this shape, and the bytes hold whole blocks.
    pub fn new(graph: &mut Graph, codes: Codes, shape: [i64; 2], params: &QParams) -> Result<Matrix> {
        let like = Tensor { shape: extents(&shape), ..codes.bytes.clone() };
        params.check(graph, &like)?;
        let (scale, raised) = (params.granularity.load(graph, &params.scale, &like)?, codes.raised() as f64);
        let zero = match nonzero_point(graph, params.zero.as_ref()) {
            Some(zero) if zero.ty.is_float() => params.granularity.load(graph, zero, &like)?,
            Some(zero) => {
                params.granularity.load(graph, zero, &like)?.cast(Type::I32) + Expr::number(Type::I32, raised)
            }
            None => Expr::number(Type::I32, raised),
        };
        let whole = fixed(&codes.bytes.shape[codes.axis], "the size of the weights")? * codes.per_byte();
        let block = block(params, &like, codes.axis).filter(|block| whole % block == 0).unwrap_or(whole);
        Ok(Matrix { depth: shape[codes.axis], block, codes, scale, zero })
    }

    /// `x` with its last axis filled up to whole blocks.
    fn padded(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let (last, whole) = (x.axis(-1)?, &self.codes.bytes.shape[self.codes.axis] * self.codes.per_byte());
        graph.require_equal(&x.shape[last], &self.depth.into(), DEPTHS_DIFFER)?;
        if whole.is(self.depth) { Ok(x.clone()) } else { padding::extend(graph, x, last, whole - self.depth) }
    }

    /// Sums a term for each row of these and each column. Its axes are the rows', the column, the block and the step.
    /// `term` gets the coordinates in the matrix, and the code, the zero point and the scale there.
    fn sum(
        &self,
        graph: &mut Graph,
        rows: &[Index],
        ty: Type,
        term: impl FnOnce(&[Index], [Expr; 3]) -> Expr,
    ) -> Result<Tensor> {
        let (Codes { bytes, axis, .. }, rank) = (&self.codes, rows.len());
        let mut place = vec![Index::axis(rank); 2];
        place[*axis] = Index::axis(rank + 1) * self.block + Index::axis(rank + 2);
        let [zero, scale] = [&self.zero, &self.scale].map(|each| each.map_indices(&|index| index.at(&place)));
        let term = term(&place, [self.codes.code(graph, place.clone())?, zero, scale]);
        let reduction = vec![&bytes.shape[*axis] * self.codes.per_byte() / self.block.max(1), self.block.into()];
        graph.reduce(&[rows, &bytes.shape[1 - axis..][..1]].concat(), reduction, Op::Add, term, |sum| sum.cast(ty))
    }

    /// `x` times the weights that `weight` makes of what [`Matrix::sum`] gives.
    fn floats(&self, graph: &mut Graph, x: &Tensor, weight: impl FnOnce([Expr; 3]) -> Expr) -> Result<Tensor> {
        let (ty, x) = (check_type(x.ty, Op::Exp)?, self.padded(graph, x)?);
        let (last, value) = (x.rank() - 1, graph.read_each(&x));
        self.sum(graph, &x.shape[..last], ty, |place, parts| {
            let at = [map::identity(last), vec![place[self.codes.axis].clone()]].concat();
            value.map_indices(&|index| index.at(&at)) * weight(parts)
        })
    }

    /// `x` times the matrix, in floats.
    pub fn multiply(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let wide = x.ty.computed();
        self.floats(graph, x, |[code, zero, scale]| (code.cast(wide) - zero.cast(wide)) * scale.cast(wide))
    }

    /// `x` as rows of whole blocks.
    fn in_blocks(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let x = self.padded(graph, x)?;
        let (whole, rows) = x.shape.split_last().expect("it has an axis");
        shape::reshape(graph, &x, &[rows, &[whole / self.block.max(1), self.block.into()]].concat())
    }

    /// The product of `I8` rows in blocks, each block times its own step where there are any.
    fn integers(&self, graph: &mut Graph, x: &Tensor, steps: Option<&Tensor>, ty: Type) -> Result<Tensor> {
        let rank = x.rank() - 2;
        let at = [map::identity(rank), vec![Index::axis(rank + 1), Index::axis(rank + 2)]].concat();
        let (value, step) = (graph.load(x, at.clone()), steps.map(|steps| graph.load(steps, at[..=rank].to_vec())));
        self.sum(graph, &x.shape[..rank], ty, |_, [code, zero, scale]| {
            let product = value.cast(Type::I32) * (code.cast(Type::I32) - zero);
            product.cast(Type::F32) * step.into_iter().fold(scale.cast(Type::F32), |scale, step| scale * step)
        })
    }

    /// As [`Matrix::multiply`], but each block of `x` is rounded to 8 bits of its own range, and multiplied as integers.
    pub fn multiply_rounded(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        if self.zero.ty().is_float() || x.ty.computed() != Type::F32 {
            return self.multiply(graph, x);
        }
        let blocks = self.in_blocks(graph, x)?;
        let (size, outer) = blocks.shape.split_last().expect("it has blocks");
        let (value, most) = (graph.read_each(&blocks), Expr::constant(127.0_f32));
        let steps =
            graph.reduce(outer, vec![size.clone()], Op::Max, apply(Op::Abs, value.clone()), |top| top / most)?;
        let gain = Expr::constant(1.0_f32) / graph.load_each(&steps);
        let rounded = graph.compute(&blocks.shape, apply(Op::Round, value * gain).cast(Type::I8))?;
        self.integers(graph, &rounded, Some(&steps), x.ty)
    }

    /// The `F32` product of `I8` rows less their zero points, which have extent 1 along the last axis. The codes are a
    /// constant of whole blocks along its last axis.
    pub fn multiply_bytes(&self, graph: &mut Graph, x: &Tensor, zeros: Option<&Tensor>) -> Result<Tensor> {
        let blocks = self.in_blocks(graph, x)?;
        let sums = self.integers(graph, &blocks, None, Type::F32)?;
        let Some(zeros) = zeros else { return Ok(sums) };
        let columns = self.column_sums(graph)?;
        elementwise::combine(graph, &[&sums, zeros, &columns], |own| {
            own[0].clone() - own[1].clone().cast(Type::F32) * own[2].clone()
        })
    }

    /// The sum of each column's real weights. The blocks are added up here, since folding would take too long.
    fn column_sums(&self, graph: &mut Graph) -> Result<Tensor> {
        let Codes { bytes, bits, .. } = &self.codes;
        let code = |byte: u8, place: i64| (i64::from(byte) >> (place * bits) & ((1 << bits) - 1)) ^ self.codes.raised();
        let totals: Vec<i64> =
            (0..=255).map(|byte| (0..self.codes.per_byte()).map(|place| code(byte, place)).sum()).collect();
        let data = graph.function.bag_of(bytes.object).constant().cloned().expect("the codes are a constant");
        let total =
            |block: &[u8]| Scalar::from(block.iter().map(|&byte| totals[usize::from(byte)]).sum::<i64>() as f32);
        let shape = [bytes.shape[0].constant(), self.depth / self.block];
        let sums =
            graph.list(Type::F32, &shape, data.chunks((self.block / self.codes.per_byte()) as usize).map(total))?;
        let place = [Index::axis(0), Index::axis(1) * self.block];
        let [zero, scale] =
            [&self.zero, &self.scale].map(|it| it.map_indices(&|index| index.at(&place)).cast(Type::F32));
        let term = (graph.load_each(&sums) - number(&zero, self.block as f64) * zero) * scale;
        graph.reduce(&sums.shape[..1], sums.shape[1..].to_vec(), Op::Add, term, |sum| sum)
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
    codes.map(|codes| Matrix::new(graph, codes, shape, &params)?.multiply(graph, x)).transpose()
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
    let matrix = Matrix {
        codes: Codes { bytes: swapped, bits: 4, axis: 1, is_signed: false },
        depth,
        block: if depth % size == 0 && size % 2 == 0 { size } else { depth },
        scale: at!(scales, (Index::axis(0) * depth + Index::axis(1)) / size),
        zero: Expr::number(Type::I32, 0.0),
    };
    matrix.floats(graph, x, |[code, _, scale]| at!(table, code).cast(wide) * scale.cast(wide))
}
