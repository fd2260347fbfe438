//! Branches and loops. Their bodies are closures, which may be called several times or not at all, and which must
//! let no tensor that they make out but through their results.

mod branch;
mod repeat;
mod slot;

pub use branch::branch;
use coco::{Control, Index, Instr, Ranges, Result, Work};
pub(crate) use repeat::times;
pub use repeat::{Step, Trips, repeat};

use crate::graph::Graph;
use crate::graph::constraints::{Assumptions, dims_of};

/// Instructions that are not in the function yet, and what is known at their end.
struct Block {
    body: Vec<Instr>,
    assumed: Assumptions,
    ranges: Ranges,
}

impl Block {
    fn new(graph: &mut Graph) -> Result<Block> {
        /// Each takes several frames of the stack. An operator may nest more than one: a choice among many, or a sort.
        const LIMIT: usize = 128;
        unsupported_if!(graph.assumed.depth == LIMIT, "branches and loops nest more than {LIMIT} deep");
        graph.budget.spend(size_of::<Block>() + 8 * graph.assumed.equals.len())?;
        // What was made outside is computed outside, since it may be used after the block too.
        graph.flush();
        let assumed = Assumptions::nested_in(&graph.assumed);
        Ok(Block { body: Vec::new(), assumed, ranges: graph.ranges.clone() })
    }

    /// Adds what `build` emits.
    fn extend<T>(&mut self, graph: &mut Graph, build: impl FnOnce(&mut Graph) -> Result<T>) -> Result<T> {
        let node = graph.node.clone();
        graph.flush();
        self.exchange(graph);
        let result = build(graph);
        graph.flush();
        self.exchange(graph);
        graph.node = node;
        result
    }

    fn exchange(&mut self, graph: &mut Graph) {
        std::mem::swap(&mut self.body, &mut graph.function.body);
        std::mem::swap(&mut self.assumed, &mut graph.assumed);
        // A block may write any variable.
        graph.assumed.held.clear();
        std::mem::swap(&mut self.ranges, &mut graph.ranges);
        let newer = &graph.function.dims[graph.ranges.dims.len()..];
        // Each costs the copy of a node of a tree that the blocks share.
        graph.budget.charge(256 * newer.len());
        graph.ranges.dims.extend(newer.iter().map(|dim| (dim.min, dim.max)));
    }

    fn emit(self, graph: &mut Graph, marker: Control) {
        graph.emit(Work::Control(marker));
        graph.function.body.extend(self.body);
    }
}

/// Whether the index uses only the first `count` dimensions.
pub(crate) fn uses_first(index: &Index, count: usize) -> bool {
    dims_of(index).last().is_none_or(|&last| last < count)
}
