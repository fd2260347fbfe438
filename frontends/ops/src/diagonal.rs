//! Writes the main diagonal of matrices.

use coco::index::map;
use coco::{Expr, Index, Result};

use crate::elementwise::common_type;
use crate::formula::{choose, equal};
use crate::graph::{Graph, Tensor};

/// The matrices are the last two axes of `x`, and their diagonals the last axis of `values`.
pub fn replace(graph: &mut Graph, x: &Tensor, values: &Tensor) -> Result<Tensor> {
    common_type([x, values])?;
    let (rows, axes) = (x.axis(-2)?, map::identity(x.rank()));
    let shape = [&x.shape[..rows], &[x.shape[rows].lesser(&x.shape[rows + 1])]].concat();
    for (own, needed) in values.expect_rank(shape.len(), "the diagonal")?.shape.iter().zip(&shape) {
        graph.require_equal(own, needed, "the diagonal does not fit the matrices")?;
    }
    let value = graph.load(values, [&axes[..rows], &[axes[rows].lesser(&shape[rows] - 1)]].concat());
    let on = equal(Expr::index(Index::axis(rows)), Expr::index(Index::axis(rows + 1)));
    graph.compute(&x.shape, choose(on, value, graph.load(x, axes)))
}
