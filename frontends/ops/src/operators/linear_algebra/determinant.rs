//! Determinants, by Gaussian elimination with partial pivoting.

use coco::{Expr, Index, Op, Result};

use crate::elementwise::{self, check_type};
use crate::graph::expr::{apply, at_most, choose, equal, int64, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::{control, selection, shape};

/// Of each matrix in the last two axes.
pub fn determinant(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let (ty, outer) = (check_type(x.ty, Op::Exp)?.computed(), x.axis(-2)?);
    let (n, count) = (x.shape[outer].clone(), Index::product(&x.shape[..outer]));
    graph.require_equal(&n, &x.shape[outer + 1], "the matrices are not square")?;
    let shape = [count, n.clone(), n.clone()];
    let matrices = shape::reshape(graph, x, &shape)?;
    let start = [elementwise::cast(graph, &matrices, ty)?, graph.compute(&shape[..1], Expr::number(ty, 1.0))?];
    let [item, row, column] = std::array::from_fn(Index::axis);
    let finished = control::times(graph, &n, &start, |graph, step, carried| {
        let (a, step) = (&carried[0], int64(step));
        let size = apply(Op::Abs, at!(a, item, row, step));
        let sizes = graph.compute(&shape[..2], choose(at_most(&step, int64(&row)), size, Expr::number(ty, -1.0)))?;
        let [_, pivots] = selection::top_k(graph, &sizes, 1, &Index::ONE, true)?;
        let chosen = at!(pivots, item, Index::ZERO);
        let pivot = at!(a, item, chosen, step);
        // The pivot's row changes places with this step's, which no later step reads.
        let source = choose(equal(int64(&row), &chosen), step.clone(), int64(&row));
        let zero = number(&pivot, 0);
        let factor = choose(equal(&pivot, &zero), zero, at!(a, item, source, step) / pivot.clone());
        let reduced = graph.compute(&shape, at!(a, item, source, column) - factor * at!(a, item, chosen, column))?;
        let signed = choose(equal(&chosen, &step), pivot.clone(), -pivot);
        Ok(vec![reduced, graph.compute(&shape[..1], at!(carried[1], item) * signed)?])
    })?;
    let result = shape::reshape(graph, &finished[1], &x.shape[..outer])?;
    elementwise::cast(graph, &result, x.ty)
}
