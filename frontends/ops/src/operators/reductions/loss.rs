//! The loss of a classifier.

use coco::index::map;
use coco::{Expr, Index, Op, Result};

use crate::elementwise::{binary, cast, check_type};
use crate::graph::expr::{choose, equal, number};
use crate::graph::subscript::{at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::indexing::position;
use crate::reduction::{Reduction, reduce};

/// What becomes of the losses of all the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    None,
    Sum,
    /// Their sum over that of their weights.
    Mean,
}

/// Minus the element of `x`, whose second axis is the classes, at each target, times that class's weight. A target
/// that is `ignored` weighs nothing.
pub fn negative_likelihood(
    graph: &mut Graph,
    x: &Tensor,
    targets: &Tensor,
    weights: Option<&Tensor>,
    ignored: Option<i64>,
    total: Total,
) -> Result<Tensor> {
    let (wide, axis) = (check_type(x.ty, Op::Exp)?.computed(), x.axis(1)?);
    let mut samples = x.shape.clone();
    let classes = samples.remove(axis);
    ensure!(!classes.is(0), "there are no classes");
    graph.require_shape(targets, "the target", &samples, "there is not one target for each sample")?;
    let mut at = map::identity(samples.len());
    let target = position(graph, targets, at.clone())?;
    let unless_ignored = |value: Expr| match ignored {
        Some(ignored) => choose(equal(&target, Expr::constant(ignored)), number(&value, 0), value),
        None => value,
    };
    let class = unless_ignored(target.clone());
    let mut weight = Expr::number(wide, 1.0);
    if let Some(weights) = weights {
        graph.require_shape(weights, "the list of weights", &[&classes], "there is not one weight for each class")?;
        weight = at!(weights, class).cast(wide);
    }
    at.insert(axis, Index::ZERO);
    let mut loss =
        graph.compute(&samples, unless_ignored(-fetch(x, replacing(at, axis, class)).cast(wide) * weight.clone()))?;

    let axes: Vec<usize> = (0..samples.len()).collect();
    if total != Total::None {
        loss = reduce(graph, &loss, Reduction::Fold(Op::Add), &axes, false)?;
    }
    if total == Total::Mean {
        let weights = graph.compute(&samples, unless_ignored(weight))?;
        let weight = reduce(graph, &weights, Reduction::Fold(Op::Add), &axes, false)?;
        loss = binary(graph, Op::Div, &loss, &weight)?;
    }
    cast(graph, &loss, x.ty)
}
