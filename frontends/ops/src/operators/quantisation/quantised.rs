//! Quantising and dequantising, with scales and zero points that are tensors.

use coco::index::map;
use coco::{Expr, Op, Result, Type};

use crate::elementwise::{check_type, common_type};
use crate::graph::expr::{apply, max, min, number};
use crate::graph::{Granularity, Graph, Tensor};
use crate::limits::SIZE_LIMIT;
use crate::qdq::{QParams, nonzero_point};

impl Granularity {
    /// The parameter's element for the element of `x` at the axes of an Eval.
    pub(crate) fn load(self, graph: &mut Graph, parameter: &Tensor, x: &Tensor) -> Result<Expr> {
        if parameter.elements().is(1) {
            return graph.load_only(parameter, "a parameter");
        }
        let (mut at, mut shape) = (map::identity(x.rank()), x.shape.clone());
        match self {
            Granularity::Axis(axis) if parameter.rank() == 1 => {
                let axis = x.axis(axis)?;
                (at, shape) = (vec![at.remove(axis)], vec![shape.remove(axis)]);
            }
            Granularity::Axis(_) => {
                let at = crate::broadcast::coordinates(graph, &parameter.shape, &x.shape)?;
                return Ok(graph.load(parameter, at));
            }
            Granularity::Blocks { axis, size } => {
                ensure!((1..SIZE_LIMIT).contains(&size), "the blocks have {size} elements");
                let axis = x.axis(axis)?;
                (at[axis], shape[axis]) = (&at[axis] / size, shape[axis].div_ceil(size));
            }
        }
        let fault = "the scales or zero points do not fit the data";
        graph.require_shape(parameter, "a scale or zero point", &shape, fault)?;
        Ok(graph.load(parameter, at))
    }

    /// The element of `x` less its zero point.
    fn offset(self, graph: &mut Graph, x: &Tensor, zero: Option<&Tensor>) -> Result<Expr> {
        let ty = common_type([x].into_iter().chain(zero))?;
        ensure!(ty.is_integer() && ty.bits() <= 32, "quantised elements cannot be {ty}");
        let value = graph.load_each(x).cast(Type::I32);
        let offset =
            zero.map(|zero| self.load(graph, zero, x)).transpose()?.filter(|_| nonzero_point(graph, zero).is_some());
        Ok(offset.into_iter().fold(value, |value, zero| value - zero.cast(Type::I32)))
    }

    /// The elements less their zero points, as `I32`.
    pub fn centre(self, graph: &mut Graph, x: &Tensor, zero: Option<&Tensor>) -> Result<Tensor> {
        let value = self.offset(graph, x, zero)?;
        graph.compute(&x.shape, value)
    }
}

impl QParams {
    /// The floats of this type that the integers stand for.
    pub fn dequantise(&self, graph: &mut Graph, x: &Tensor, ty: Type) -> Result<Tensor> {
        let (wide, QParams { scale, zero, granularity }) = (check_type(ty, Op::Exp)?.computed(), self);
        let steps = granularity.offset(graph, x, zero.as_ref())?;
        let value = steps.cast(wide) * granularity.load(graph, scale, x)?.cast(wide);
        graph.compute(&x.shape, value.cast(ty))
    }

    /// The quotient is rounded to the type `precision`, and then to a whole number, halves to the even one.
    pub fn quantise(&self, graph: &mut Graph, x: &Tensor, precision: Type, ty: Type) -> Result<Tensor> {
        let (wide, QParams { scale, zero, granularity }) = (check_type(precision, Op::Exp)?.computed(), self);
        let rounded = |value: Expr| value.cast(precision).cast(wide);
        let quotient = rounded(graph.load_each(x)) / rounded(granularity.load(graph, scale, x)?);
        let zero = zero.as_ref().map(|zero| granularity.load(graph, zero, x)).transpose()?;
        graph.compute(&x.shape, saturate(rounded(quotient), zero, ty)?)
    }
}

/// Rounds a float to the nearest whole number, adds the zero point, and clamps to the integer type.
pub(crate) fn saturate(value: Expr, zero: Option<Expr>, ty: Type) -> Result<Expr> {
    ensure!(ty.is_integer(), "quantised elements cannot be {ty}");
    if let (Type::F32, 8 | 16, Some(zero)) = (value.ty(), ty.bits(), zero.as_ref().map_or(Some(0), whole_number)) {
        return Ok(value.nearest(zero, (ty.limits().0 as i64, ty.limits().1 as i64), ty));
    }
    let whole = zero.into_iter().fold(apply(Op::Round, value), |whole, zero| zero.cast(whole.ty()) + whole);
    let (low, high) = (number(&whole, ty.limits().0 as f64), number(&whole, ty.limits().1 as f64));
    Ok(min(max(whole, low), high).cast(ty))
}

fn whole_number(value: &Expr) -> Option<i64> {
    value.as_const().map(|value| value.to_int() as i64)
}
