//! What the graph records of quantised tensors: how they round, and which floats are made from integers.

use coco::Expr;

use super::Tensor;

/// How quantised operators round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numerics {
    /// Sums are exact, and are requantised through `f32`.
    #[default]
    Standard,
    /// Every bit is as the format's reference gives it.
    Exact,
}

/// Which elements share a scale or a zero point, unless there is only one of those.
#[derive(Clone, Copy, Debug)]
pub enum Granularity {
    /// A list has one for each position along this axis. Any other shape broadcasts.
    Axis(i64),
    /// So many neighbours along this axis share one. The other axes are those of the data.
    Blocks { axis: i64, size: i64 },
}

/// The real numbers that integers stand for: `scale * (integer - zero)`.
#[derive(Clone, Debug)]
pub struct QParams {
    pub scale: Tensor,
    pub zero: Option<Tensor>,
    pub granularity: Granularity,
}

/// A quantised tensor.
#[derive(Clone, Debug)]
pub struct QTensor {
    pub integers: Tensor,
    pub params: QParams,
}

/// How a float tensor follows from integers.
#[derive(Clone)]
pub(crate) enum Provenance {
    Dequantised(QTensor),
    Sum(Sum),
    /// Not floats, but integers to which the model gives 4 bits.
    Nibbles,
    Concat {
        parts: Vec<Tensor>,
        axis: i64,
    },
    /// A function of 8-bit integers, with its value for each of their bit patterns.
    Table {
        integers: Tensor,
        values: Tensor,
    },
}

/// The sum of the terms, clamped to the bounds.
#[derive(Clone)]
pub(crate) struct Sum {
    pub terms: Vec<Term>,
    pub bounds: (f64, f64),
}

/// `(value - zero) * factor`, at the axes of the tensor. The zero point is an `I32`, and the factor an `F64`.
#[derive(Clone)]
pub(crate) struct Term {
    pub value: Expr,
    pub zero: Option<Expr>,
    pub factor: Expr,
}
