//! What sequential operators are made of: stores that run in order, counted loops, and counts that become extents.

use coco::{Accumulator, Dim, Eval, Expr, Index, Result};

use crate::Variable;
use crate::control::{self, Step, Trips};
use crate::graph::{Graph, Tensor};
use crate::places::{Place, resolve};

impl Graph {
    /// Stores `value` at `places` for one point of `extents` after another. It may read what the variable holds by then.
    pub(crate) fn in_order(
        &mut self,
        extents: &[Index],
        into: &Variable,
        places: Vec<Place>,
        value: Expr,
    ) -> Result<()> {
        let (indices, lookups) = resolve(into.shape(), places);
        self.ordered(Eval { lookups, ..into.store(extents.to_vec(), indices, value) })
    }

    /// Fills the variable in order. Each element is `value`, after the accumulators have run along one more axis.
    pub(crate) fn search_in_order(
        &mut self,
        into: &Variable,
        length: &Index,
        search: Vec<Accumulator>,
        value: Expr,
    ) -> Result<()> {
        let eval = into.store(into.shape().to_vec(), coco::index::map::identity(into.shape().len()), value);
        self.ordered(eval.reducing(vec![length.clone()], search))
    }

    /// The extent that a tensor's one element holds, which is from 0 to `most`.
    pub(crate) fn count(&mut self, count: &Tensor, most: &Index) -> Result<Index> {
        let count = self.define_one(count, 0, self.ranges.bounds(most).1.clamp(0, Dim::LIMIT))?;
        Ok(self.canonical(&count.lesser(most)))
    }
}

/// Runs `body` this many times, with the step's number and the values that the step before gave.
pub(crate) fn times(
    graph: &mut Graph,
    count: &Index,
    start: &[Tensor],
    mut body: impl FnMut(&mut Graph, &Index, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    match count.fixed() {
        Some(0) => Ok(start.to_vec()),
        Some(1) => body(graph, &Index::ZERO, start),
        _ => control::repeat(graph, &at_most(count), start, |graph, step, carried| {
            Ok(Step { proceed: Index::ONE, carried: body(graph, step, &carried)?, stacked: Vec::new() })
        }),
    }
}

pub(crate) fn at_most(count: &Index) -> Trips {
    Trips { limit: Some(count.clone()), enter: Index::ONE }
}
