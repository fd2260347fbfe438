//! Quantises floats from what they are known to be made of.

use coco::{Expr, Index, Result, Type};

use super::QParams;
use super::sum::{bounded, precomputed};
use crate::graph::expr::{choose, equal, number};
use crate::graph::quantisation::{Provenance, Sum, Term};
use crate::graph::subscript::at;
use crate::graph::{Granularity, Graph, Numerics, Tensor};
use crate::quantised::saturate;
use crate::slicing;

/// The nearest integers of this type, halves to the even one. Floats that are not made from integers are divided by the
/// scale in the type `precision`.
pub fn quantise(graph: &mut Graph, x: &Tensor, params: &QParams, precision: Type, ty: Type) -> Result<Tensor> {
    params.check(graph, x)?;
    let (uniform, QParams { scale, zero, granularity }) = (params.uniform(graph), params);
    let pruned = graph.numbers(scale, "").is_ok_and(|scales| scales.iter().any(|scale| scale.to_f64() == 0.0));
    let result = match (graph.provenance.get(&x.object).cloned(), uniform) {
        // Over a scale of 0, anything saturates. As in ONNX Runtime, 0 itself goes to the bottom.
        _ if pruned => {
            let quotient = graph.read_each(x).cast(Type::F32) / granularity.load(graph, scale, x)?.cast(Type::F32);
            let zero = zero.as_ref().map(|zero| granularity.load(graph, zero, x)).transpose()?;
            let steps = choose(equal(&quotient, &quotient), quotient.clone(), number(&quotient, f64::NEG_INFINITY));
            graph.compute(&x.shape, saturate(steps, zero, ty)?)?
        }
        (Some(Provenance::Dequantised(stored)), Some(_))
            if stored.integers.ty == ty && stored.params.uniform(graph) == uniform =>
        {
            stored.integers
        }
        (Some(Provenance::Concat { parts, axis }), Some(_)) => {
            let parts = parts.iter().map(|part| quantise(graph, part, params, precision, ty));
            let parts: Vec<Tensor> = parts.collect::<Result<_>>()?;
            slicing::concat(graph, &parts.iter().collect::<Vec<_>>(), axis)?
        }
        (Some(Provenance::Table { integers, values }), Some(_)) => {
            let table = params.quantise(graph, &values, precision, ty)?;
            graph.compute(&x.shape, at!(table, graph.load_each(&integers).cast(Type::U8)))?
        }
        _ => match Sum::of(graph, x)?.filter(|_| ty.bits() <= 16 && matches!(granularity, Granularity::Axis(_))) {
            Some(sum) => from_sum(graph, x, &sum, params, ty)?,
            None => params.quantise(graph, x, precision, ty)?,
        },
    };
    params.describe(graph, &result);
    Ok(result)
}

fn from_sum(graph: &mut Graph, x: &Tensor, sum: &Sum, params: &QParams, ty: Type) -> Result<Tensor> {
    ensure!(ty.is_integer(), "quantised elements cannot be {ty}");
    let unit = params.granularity.load(graph, &params.scale, x)?.cast(Type::F64);
    let zero = params.zero.as_ref().map(|zero| params.granularity.load(graph, zero, x)).transpose()?;
    let steps = match (graph.numerics, sum.terms.len()) {
        (Numerics::Standard, 1) => sum.total(graph, &x.shape, Type::F32, Some(&unit))?,
        (Numerics::Standard, _) => without_zeros(graph, &x.shape, &sum.terms, &unit)?,
        (Numerics::Exact, 1) => sum.total(graph, &x.shape, Type::F64, Some(&unit))?,
        // A stored integer times its scale is exact, so it cannot matter whether a target fuses the additions.
        (Numerics::Exact, _) => sum.total(graph, &x.shape, Type::F64, None)? / unit.clone(),
    };
    let value = match params.uniform(graph).filter(|_| steps.ty() == Type::F32) {
        Some((scale, zero)) => {
            let level = |bound: f64| ((bound / scale).round_ties_even() + zero as f64) as i128;
            let [low, high] =
                [sum.bounds.0, sum.bounds.1].map(|bound| level(bound).clamp(ty.limits().0, ty.limits().1));
            steps.nearest(zero, (low as i64, high as i64), ty)
        }
        None => saturate(bounded(steps, sum.bounds, Some(&unit)), zero, ty)?,
    };
    graph.compute(&x.shape, value)
}

/// The terms' sum in steps of `unit`, as one multiply-add for each: their zero points make up the first addend.
fn without_zeros(graph: &mut Graph, shape: &[Index], terms: &[Term], unit: &Expr) -> Result<Expr> {
    let factor = |term: &Term| term.factor.clone() / unit.clone();
    let shifts = terms.iter().filter_map(|term| Some(-term.zero.clone()?.cast(Type::F64) * factor(term)));
    let mut total =
        shifts.reduce(|a, b| a + b).map(|shift| precomputed(graph, shape, shift.cast(Type::F32))).transpose()?;
    // A bias comes last among the terms. Added first, it joins the constant.
    for term in terms.iter().rev() {
        let product = term.value.clone().cast(Type::F32) * precomputed(graph, shape, factor(term).cast(Type::F32))?;
        total = Some(total.into_iter().fold(product, |product, total| product + total));
    }
    Ok(total.unwrap_or_else(|| Expr::number(Type::F32, 0.0)))
}
