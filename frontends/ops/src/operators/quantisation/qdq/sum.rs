//! Floats that are sums of scaled terms: the results of contractions, averages and arithmetic on quantised operands.

use coco::{Expr, Index, Op, Result, Scalar, Type};

use super::{QParams, QTensor, integers_of, nonzero_point};
use crate::broadcast;
use crate::elementwise::cast;
use crate::graph::expr::{max, min};
use crate::graph::quantisation::{Provenance, Sum, Term};
use crate::graph::{Granularity, Graph, Numerics, Tensor};

/// How far a bias's scale may be from the product of the operands', relative to it: a few roundings of an `f32`.
const SCALE_SLACK: f64 = 1e-6;

const UNBOUNDED: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

fn real(value: f64) -> Expr {
    Expr::number(Type::F64, value)
}

impl Term {
    pub(super) fn plain(graph: &Graph, x: &Tensor) -> Term {
        Term { value: graph.load_each(x), zero: None, factor: real(1.0) }
    }

    fn stored(graph: &mut Graph, QTensor { integers, params }: &QTensor) -> Result<Term> {
        let zero =
            nonzero_point(graph, params.zero.as_ref()).map(|zero| params.granularity.load(graph, zero, integers));
        Ok(Term {
            zero: zero.transpose()?.map(|zero| zero.cast(Type::I32)),
            factor: params.granularity.load(graph, &params.scale, integers)?.cast(Type::F64),
            value: graph.load_each(integers).cast(Type::I32),
        })
    }

    /// The floats as one term, which reads integers if they are made of one such.
    fn of(graph: &mut Graph, x: &Tensor) -> Result<Term> {
        Ok(match Sum::of(graph, x)? {
            Some(Sum { mut terms, bounds: UNBOUNDED }) if terms.len() == 1 => terms.remove(0),
            _ => Term::plain(graph, x),
        })
    }

    /// The term of `x`, at the axes of a shape that it broadcasts to.
    fn stretched(graph: &mut Graph, x: &Tensor, shape: &[Index]) -> Result<Term> {
        let (term, at) = (Term::of(graph, x)?, broadcast::coordinates(graph, &x.shape, shape)?);
        let moved = |expr: Expr| expr.map_indices(&|index| index.at(&at));
        Ok(Term { value: moved(term.value), zero: term.zero.map(moved), factor: moved(term.factor) })
    }

    fn times(self, by: f64) -> Term {
        if by == 1.0 { self } else { Term { factor: self.factor * real(by), ..self } }
    }

    pub(super) fn centred(&self) -> Expr {
        self.zero.iter().fold(self.value.clone(), |value, zero| value - zero.clone())
    }
}

impl Sum {
    pub(super) fn of(graph: &mut Graph, x: &Tensor) -> Result<Option<Sum>> {
        Ok(match graph.provenance.get(&x.object).cloned() {
            Some(Provenance::Sum(sum)) => Some(sum),
            Some(Provenance::Dequantised(stored))
                if !matches!(stored.params.granularity, Granularity::Blocks { .. }) =>
            {
                Some(Sum { terms: vec![Term::stored(graph, &stored)?], bounds: UNBOUNDED })
            }
            _ => None,
        })
    }

    /// The sum in a float type, with each factor divided by `unit`.
    pub(super) fn total(&self, graph: &mut Graph, shape: &[Index], ty: Type, unit: Option<&Expr>) -> Result<Expr> {
        let mut total = None;
        for term in &self.terms {
            let factor = unit.into_iter().fold(term.factor.clone(), |factor, unit| factor / unit.clone());
            let product = term.centred().cast(ty) * precomputed(graph, shape, factor.cast(ty))?;
            total = Some(total.into_iter().fold(product, |product, total| total + product));
        }
        Ok(total.unwrap_or_else(|| Expr::number(ty, 0.0)))
    }
}

/// Computes the value into a tensor of its own, with only the axes that it depends on, and loads it from there. So a
/// factor is worked out once for each channel, and not for each element.
pub(super) fn precomputed(graph: &mut Graph, shape: &[Index], value: Expr) -> Result<Expr> {
    let own = |axis: usize| match value.uses_axis(axis) {
        true => (shape[axis].clone(), Index::axis(axis)),
        false => (Index::ONE, Index::ZERO),
    };
    let (extents, at): (Vec<Index>, Vec<Index>) = (0..shape.len()).map(own).unzip();
    let table = graph.compute(&extents, value)?;
    Ok(graph.load(&table, at))
}

pub(super) fn bounded(value: Expr, (low, high): (f64, f64), unit: Option<&Expr>) -> Expr {
    let bound = |bound: f64| unit.into_iter().fold(real(bound), |bound, unit| bound / unit.clone()).cast(value.ty());
    let raised = if low == UNBOUNDED.0 { value.clone() } else { max(&value, bound(low)) };
    if high == UNBOUNDED.1 { raised } else { min(raised, bound(high)) }
}

fn remember(graph: &mut Graph, result: &Tensor, terms: Vec<Term>, bounds: (f64, f64)) {
    graph.provenance.entry(result.object).or_insert(Provenance::Sum(Sum { terms, bounds }));
}

/// The sum as floats of this type.
pub(super) fn floats(graph: &mut Graph, shape: &[Index], terms: Vec<Term>, ty: Type) -> Result<Tensor> {
    let wide = if graph.numerics == Numerics::Exact { Type::F64 } else { ty.computed() };
    let sum = Sum { terms, bounds: UNBOUNDED };
    let total = sum.total(graph, shape, wide, None)?;
    let result = graph.compute(shape, total.cast(ty))?;
    remember(graph, &result, sum.terms, sum.bounds);
    Ok(result)
}

/// What turns sums of products into floats: `alpha * scales * sum + beta * addend`.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    pub alpha: f32,
    pub beta: f32,
    pub addend: Option<&'a Tensor>,
    /// The axis of the sums, counted from the end, along which the addend lies if it is a list.
    pub channel: i64,
    pub ty: Type,
}

impl Factors<'_> {
    pub fn plain(ty: Type) -> Self {
        Factors { alpha: 1.0, beta: 1.0, addend: None, channel: -1, ty }
    }
}

/// Integer sums of products as floats. Each operand's scale is shared in its own way among the sums.
pub fn scale_sums(
    graph: &mut Graph,
    sums: &Tensor,
    scales: [(&Tensor, Granularity); 2],
    factors: Factors,
) -> Result<Tensor> {
    let [a, b] = scales.map(|(scale, granularity)| granularity.load(graph, scale, sums));
    let factor = a?.cast(Type::F64) * b?.cast(Type::F64);
    let mut terms = vec![Term { factor, ..Term::plain(graph, sums) }.times(factors.alpha.into())];
    if let Some(addend) = factors.addend.filter(|_| factors.beta != 0.0) {
        let end = if addend.rank() == 1 { sums.axis(factors.channel)? + 1 } else { sums.rank() };
        terms.push(Term::stretched(graph, addend, &sums.shape[..end])?.times(factors.beta.into()));
    }
    floats(graph, &sums.shape, terms, factors.ty)
}

/// The one axis of a contraction's operand along which its scale may differ.
#[derive(Clone, Copy)]
pub struct ScaleAxis {
    pub own: usize,
    /// The axis of the sums that it becomes.
    pub becomes: i64,
    /// How often the sums go through it.
    pub repeats: i64,
}

/// Runs a contraction of dequantised operands on their integers, if that can be done. `sum` gets the centred operands
/// and the integer bias, if there is one whose scale is that of the products.
pub fn contract(
    graph: &mut Graph,
    operands: [(&Tensor, Option<ScaleAxis>); 2],
    factors: Factors,
    sum: impl FnOnce(&mut Graph, &Tensor, &Tensor, Option<&Tensor>) -> Result<Tensor>,
) -> Result<Option<Tensor>> {
    let usable = |(x, scale_axis): (&Tensor, Option<ScaleAxis>)| {
        let stored = integers_of(graph, x).filter(|stored| stored.integers.ty.bits() <= 16 && x.ty == factors.ty)?;
        match stored.params.axis(x)? {
            None => Some((stored, None)),
            Some(axis) => Some((stored, Some(scale_axis.filter(|scale_axis| scale_axis.own == axis)?))),
        }
    };
    let [Some(a), Some(b)] = operands.map(usable) else { return Ok(None) };
    // A sum of 16-bit products overflows 32 bits at once, and wider integers are slower than floats.
    let narrow = a.0.integers.ty.bits() == 8 && b.0.integers.ty.bits() == 8;
    if !narrow && graph.numerics == Numerics::Standard {
        return Ok(None);
    }
    let ty = if narrow { Type::I32 } else { Type::I64 };
    let mut parts = |(stored, scale_axis): (QTensor, Option<ScaleAxis>)| {
        let (mut scale, centred) = (stored.params.scale.clone(), stored.centre(graph)?);
        if let Some(scale_axis) = scale_axis.filter(|scale_axis| scale_axis.repeats > 1 && !scale.elements().is(1)) {
            scale = crate::slicing::tile(graph, &scale, &[scale_axis.repeats.into()])?;
        }
        let granularity = Granularity::Axis(scale_axis.map_or(0, |axis| axis.becomes));
        cast(graph, &centred, ty).map(|centred| (centred, scale, granularity))
    };
    let ((a, a_scale, a_sharing), (b, b_scale, b_sharing)) = (parts(a)?, parts(b)?);
    let bias = integer_bias(graph, &a_scale, &b_scale, factors).map(|bias| cast(graph, &bias, ty)).transpose()?;
    let sums = sum(graph, &a, &b, bias.as_ref())?;
    let factors = Factors { addend: factors.addend.filter(|_| bias.is_none()), ..factors };
    scale_sums(graph, &sums, [(&a_scale, a_sharing), (&b_scale, b_sharing)], factors).map(Some)
}

/// The addend's integers, if they can be added to the sums as they are.
fn integer_bias(graph: &Graph, a: &Tensor, b: &Tensor, factors: Factors) -> Option<Tensor> {
    let QTensor { integers, params: QParams { scale, zero, .. } } = integers_of(graph, factors.addend?)?;
    let [a, b, own] = [a, b, &scale].map(|scale| graph.numbers(scale, "").ok());
    let (&[a], b, own) = (&a?[..], b?, own?) else { return None };
    let at = |list: &[Scalar], n: usize| list.get(if list.len() == 1 { 0 } else { n }).map(|scale| scale.to_f64());
    let agree = |n: usize| {
        let (product, own) =
            (at(&b, n)? * a.to_f64() * f64::from(factors.alpha), at(&own, n)? * f64::from(factors.beta));
        Some((product - own).abs() <= SCALE_SLACK * own.abs())
    };
    let plain = integers.ty == Type::I32 && integers.rank() == 1 && nonzero_point(graph, zero.as_ref()).is_none();
    (plain && (0..b.len().max(own.len())).all(|n| agree(n) == Some(true))).then_some(integers)
}

/// Averages dequantised floats of uniform parameters. `total` sums the centred integers, and gives how many each sum
/// has.
pub fn average(
    graph: &mut Graph,
    x: &Tensor,
    total: impl FnOnce(&mut Graph, &Tensor) -> Result<(Tensor, Index)>,
) -> Result<Option<Tensor>> {
    let usable = |stored: &QTensor| stored.params.axis(x) == Some(None) && stored.integers.ty.bits() <= 16;
    let Some(stored) = integers_of(graph, x).filter(usable) else { return Ok(None) };
    let centred = stored.centre(graph)?;
    let centred = cast(graph, &centred, if stored.integers.ty.bits() == 8 { Type::I32 } else { Type::I64 })?;
    let (sums, count) = total(graph, &centred)?;
    let factor = Term::stored(graph, &stored)?.factor / Expr::index(count).cast(Type::F64);
    floats(graph, &sums.shape, vec![Term { factor, ..Term::plain(graph, &sums) }], x.ty).map(Some)
}

/// Records that `result` is the sum, difference or product of two tensors.
pub fn combined(graph: &mut Graph, result: &Tensor, op: Op, operands: [&Tensor; 2]) -> Result<()> {
    let [a, b] = operands.map(|x| Term::stretched(graph, x, &result.shape));
    let (a, b) = (a?, b?);
    let narrow = |x: &Tensor| integers_of(graph, x).is_some_and(|stored| stored.integers.ty.bits() == 8);
    let terms = match op {
        Op::Add => vec![a, b],
        Op::Sub => vec![a, b.times(-1.0)],
        _ if operands.into_iter().all(narrow) => {
            vec![Term { value: a.centred() * b.centred(), zero: None, factor: a.factor * b.factor }]
        }
        _ => {
            approximate(graph, result);
            return Ok(());
        }
    };
    remember(graph, result, terms, UNBOUNDED);
    Ok(())
}

/// Records that `result` is `x`, clamped.
pub fn clamped(graph: &mut Graph, result: &Tensor, x: &Tensor, (low, high): (f64, f64)) -> Result<()> {
    if let Some(Sum { terms, bounds }) = Sum::of(graph, x)?.filter(|_| low <= high) {
        remember(graph, result, terms, (bounds.0.clamp(low, high), bounds.1.clamp(low, high)));
    }
    Ok(())
}

/// Records that `result` is computed from quantised values, so that `standard` may quantise it without dividing.
pub fn approximate(graph: &mut Graph, result: &Tensor) {
    if graph.numerics == Numerics::Standard && result.ty.is_float() {
        remember(graph, result, vec![Term::plain(graph, result)], UNBOUNDED);
    }
}
