//! Reductions over whole axes, and softmax.

use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::{self, check_type, real_type};
use crate::graph::expr::{apply, choose, less, max, number};
use crate::graph::{Graph, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Combines the elements with an operation that has an identity.
    Fold(Op),
    Mean,
    /// The mean of no elements is zero, as in ONNX Runtime, and not NaN.
    MeanOrZero,
    L1,
    L2,
    SumOfSquares,
    LogSum,
}

/// The result's shape, the reduced extents, and the coordinates in `x` of an Eval with those. `keep` leaves the axes in
/// place with extent 1.
pub(crate) fn partition(x: &Tensor, (axes, keep): (&[usize], bool)) -> (Vec<Index>, Vec<Index>, Vec<Index>) {
    let reduced = |axis: &usize| axes.contains(axis);
    let rank = if keep { x.rank() } else { (0..x.rank()).filter(|axis| !reduced(axis)).count() };
    let (mut shape, mut reduction, mut at) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, extent) in x.shape.iter().enumerate() {
        if reduced(&axis) {
            at.push(Index::axis(rank + reduction.len()));
            reduction.push(extent.clone());
            shape.extend(keep.then_some(Index::ONE));
        } else {
            at.push(Index::axis(shape.len()));
            shape.push(extent.clone());
        }
    }
    (shape, reduction, at)
}

/// Reduces `term` of each element, and finishes the total.
fn along(
    graph: &mut Graph,
    x: &Tensor,
    axes: (&[usize], bool),
    op: Op,
    term: impl FnOnce(Expr) -> Expr,
    finish: impl FnOnce(Expr) -> Expr,
) -> Result<Tensor> {
    let (shape, reduction, at) = partition(x, axes);
    graph.reduce(&shape, reduction, op, term(graph.read(x, at)), finish)
}

pub fn reduce(graph: &mut Graph, x: &Tensor, kind: Reduction, axes: &[usize], keep: bool) -> Result<Tensor> {
    let op = match (kind, x.ty) {
        (Reduction::Fold(Op::Max), Type::Bool) => Op::Or,
        (Reduction::Fold(Op::Min), Type::Bool) => Op::And,
        (Reduction::Fold(op), _) => op,
        _ => Op::Add,
    };
    let ty = check_type(x.ty, op)?;
    let count = Index::product((0..x.rank()).filter(|axis| axes.contains(axis)).map(|axis| &x.shape[axis]));
    let count = if kind == Reduction::MeanOrZero { graph.canonical(&count.greater(1)) } else { count };
    let term = |x: Expr| match kind {
        Reduction::L1 => Expr::apply(Op::Abs, [x]),
        Reduction::L2 | Reduction::SumOfSquares => x.clone() * x,
        // A sum of narrow integers would wrap before it is divided.
        Reduction::Mean | Reduction::MeanOrZero if ty.is_integer() && ty.bits() < 64 => x.cast(Type::I64),
        _ => x,
    };
    let finish = |total: Expr| match kind {
        Reduction::Mean | Reduction::MeanOrZero => average(total, count).cast(ty),
        Reduction::L2 => apply(Op::Sqrt, total.cast(real_type(ty))).cast(ty),
        Reduction::LogSum => apply(Op::Log, total.cast(real_type(ty))).cast(ty),
        _ => total.cast(ty),
    };
    along(graph, x, (axes, keep), op, term, finish)
}

/// Floats are multiplied by the count's reciprocal, which can be computed outside the loop over the sums.
pub(crate) fn average(sum: Expr, count: Index) -> Expr {
    match (sum.ty(), count.fixed()) {
        (ty, Some(count)) if ty.is_float() => sum * Expr::number(ty, 1.0 / count as f64),
        (ty, None) if ty.is_float() => sum * (Expr::number(ty, 1.0) / Expr::index(count).cast(ty)),
        (ty, _) => sum / Expr::index(count).cast(ty),
    }
}

/// `beta` times each element's distance below the greatest, in the type that arithmetic happens in.
fn shifted(graph: &mut Graph, x: &Tensor, axes: &[usize], beta: f32, then: Option<Op>) -> Result<Tensor> {
    let x = elementwise::cast(graph, x, check_type(x.ty, Op::Exp)?.computed())?;
    let greatest = reduce(graph, &x, Reduction::Fold(Op::Max), axes, true)?;
    elementwise::map(graph, Op::Exp, [&x, &greatest], |[x, greatest]| {
        let distance = if beta == 1.0 { x - greatest } else { number(&x, beta) * (x - greatest) };
        then.into_iter().fold(distance, |distance, op| Expr::apply(op, [distance]))
    })
}

pub fn softmax(graph: &mut Graph, x: &Tensor, axes: &[usize], beta: f32) -> Result<Tensor> {
    let powers = shifted(graph, x, axes, beta, Some(Op::Exp))?;
    let scale = along(graph, &powers, (axes, true), Op::Add, |power| power, |sum| number(&sum, 1) / sum)?;
    let result = elementwise::binary(graph, Op::Mul, &powers, &scale)?;
    elementwise::cast(graph, &result, x.ty)
}

/// As [`softmax`], for `f32` or `f64`, except that a row which is all minus infinity gives zeros.
pub(crate) fn masked_softmax(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let greatest = along(graph, x, (axes, true), Op::Max, |x| x, finite_or_zero)?;
    let powers = elementwise::map(graph, Op::Exp, [x, &greatest], |[x, greatest]| apply(Op::Exp, x - greatest))?;
    // Any other row sums to at least one.
    let invert = |sum: Expr| number(&sum, 1) / max(number(&sum, 1), sum);
    let scale = along(graph, &powers, (axes, true), Op::Add, |power| power, invert)?;
    elementwise::binary(graph, Op::Mul, &powers, &scale)
}

fn finite_or_zero(x: Expr) -> Expr {
    choose(less(apply(Op::Abs, x.clone()), number(&x, f64::INFINITY)), x.clone(), number(&x, 0))
}

/// The logarithm of the sum of the exponentials, in a form that does not overflow.
pub fn log_sum_exp(graph: &mut Graph, x: &Tensor, axes: &[usize], keep: bool) -> Result<Tensor> {
    let wide = elementwise::cast(graph, x, real_type(check_type(x.ty, Op::Add)?))?;
    let greatest = along(graph, &wide, (axes, true), Op::Max, |x| x, finite_or_zero)?;
    let distances = elementwise::binary(graph, Op::Sub, &wide, &greatest)?;
    let rest = along(graph, &distances, (axes, keep), Op::Add, |x| apply(Op::Exp, x), |sum| apply(Op::Log, sum))?;
    let greatest = crate::shape::reshape(graph, &greatest, &rest.shape)?;
    let result = elementwise::binary(graph, Op::Add, &rest, &greatest)?;
    elementwise::cast(graph, &result, x.ty)
}

pub fn log_softmax(graph: &mut Graph, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let distances = shifted(graph, x, axes, 1.0, None)?;
    let of = |op| move |value| Expr::apply(op, [value]);
    let logarithm = along(graph, &distances, (axes, true), Op::Add, of(Op::Exp), of(Op::Log))?;
    let result = elementwise::binary(graph, Op::Sub, &distances, &logarithm)?;
    elementwise::cast(graph, &result, x.ty)
}
