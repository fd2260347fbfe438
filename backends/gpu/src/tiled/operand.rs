//! One factor of a sum of products, seen as a matrix. Some output axes make its rows, and the reduction axes its depth
//! (K).

use coco::expr::Load;
use coco::index::Var;
use coco::{Eval, Expr, Function, Index, Ranges};
use lowering::Builder;

use super::{Panel, ceil};
use crate::block::{VECTOR_BYTES, delinearise};
use crate::products::Factor;

/// How an operand is loaded into shared memory. A thread moves *chunks*, each some consecutive words of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadPattern {
    /// The words in a chunk.
    pub words: i64,
    /// The load instructions for a chunk. 0 means one `cp.async`, which bypasses the registers.
    pub loads: i64,
    /// Whether it is contiguous along K.
    pub is_k_major: bool,
    pub is_guarded: bool,
    pub is_constant: bool,
}

impl LoadPattern {
    pub fn is_copied(&self) -> bool {
        self.loads == 0
    }

    /// How many of the panel's chunks each thread moves.
    pub fn chunks(&self, panel: Panel, threads: i64) -> i64 {
        ceil(panel.rows * panel.words / self.words, threads)
    }

    /// The registers for one chunk: its indices, of `index` registers each, and two stages' values unless it is copied.
    pub fn registers(&self, index: i64) -> i64 {
        let values = if self.is_copied() { 0 } else { 2 * self.loads.max(self.words) };
        values + index * (2 + 2 * i64::from(self.is_guarded))
    }
}

pub struct Operand<'a> {
    pub eval: &'a Eval,
    pub factor: Factor<'a>,
    /// The loads in the factor's expression.
    pub(super) loads: Vec<&'a Expr>,
    /// The output axes of its rows.
    pub axes: Vec<usize>,
    /// The vector length of an access, in elements along K.
    pub(super) run: i64,
    pub pattern: LoadPattern,
}

impl<'a> Operand<'a> {
    /// `None` if the factor has a lookup. `copies` says whether the GPU has `cp.async`.
    pub fn new(
        function: &Function,
        (eval, outer): (&'a Eval, &Ranges),
        factor: Factor<'a>,
        axes: Vec<usize>,
        copies: bool,
    ) -> Option<Self> {
        let loads: Vec<&Expr> = factor.expr.parts().into_iter().filter(|part| part.as_load().is_some()).collect();
        let all = || loads.iter().filter_map(|part| part.as_load());
        all().all(|load| load.lookups.is_empty()).then_some(())?;
        let (ranges, bytes) = (eval.ranges(outer), factor.ty.bytes() as i64);
        let (last, longest) = (ranges.axes.len() - 1, eval.reduction.last()?.alignment(VECTOR_BYTES / bytes));
        let offset = |load: &Load| ranges.simplify(&function.offset(&load.access));
        let stride = |load: &Load| offset(load).stride(Var::Axis(last)).and_then(|stride| stride.fixed());
        let vector_length = |load: &Load| {
            let is_dense = stride(load) == Some(1) && load.guards.iter().all(|guard| !guard.index.uses_axis(last));
            if is_dense { (offset(load) - Index::axis(last)).alignment(longest) } else { 1 }
        };
        let bare = factor.expr.as_load().filter(|load| load.fill.ty() == factor.ty && load.fill.bits() == 0);
        let copied = bare.map(vector_length).filter(|run| copies && run * bytes >= 4);
        let run = copied.unwrap_or(longest);
        let elements = run.max(4 / bytes);
        let pattern = LoadPattern {
            words: elements * bytes / 4,
            loads: if copied.is_some() {
                0
            } else {
                all().map(|load| elements / vector_length(load)).sum::<i64>().max(1)
            },
            is_k_major: all().all(|load| matches!(stride(load), Some(0 | 1))),
            is_guarded: all().any(|load| !load.is_plain()),
            is_constant: function.is_constant(factor.expr),
        };
        Some(Operand { eval, factor, loads, axes, run, pattern })
    }

    fn extents(&self) -> Vec<Index> {
        self.axes.iter().map(|&axis| self.eval.extents[axis].clone()).collect()
    }

    pub fn rows(&self) -> Index {
        Index::product(&self.extents())
    }

    /// In elements.
    pub fn depth(&self) -> Index {
        Index::product(&self.eval.reduction)
    }

    /// The elements in a word.
    pub fn per_word(&self) -> i64 {
        4 / self.factor.ty.bytes() as i64
    }

    /// Sets the coordinates of its row axes to those of row `number * run`.
    pub fn place(&self, builder: &mut Builder, coordinates: &mut [Index], number: &Index, run: i64) {
        for (&axis, index) in self.axes.iter().zip(delinearise(builder, number, &self.extents(), run)) {
            coordinates[axis] = index;
        }
    }
}
