//! Flags for the extents of a reshape that may turn out 0, and then stand for the operand's own.

use coco::{Index, Result};

use super::Graph;

const RULED_OUT: &str =
    "an extent of the new shape is 0, which stands for the operand's own and does not suit the model";

/// A dimension that is 1 where an extent is copied, and otherwise 0.
#[derive(Clone)]
pub(crate) struct Mark {
    dim: usize,
    formula: Index,
    node: String,
}

impl Graph {
    pub(crate) fn mark(&mut self, formula: &Index) -> Result<Index> {
        if !self.ideals.zeros.pursue() {
            return self.require_equal(formula, &Index::ZERO, RULED_OUT).map(|()| Index::ZERO);
        }
        if let Some(mark) = self.facts.marks.iter().find(|mark| mark.formula == *formula) {
            return Ok(self.canonical(&Index::dim(mark.dim)));
        }
        let dim = self.dimension(0, 1);
        self.set(&[(dim, formula.clone())])?;
        self.facts.marks.push(Mark { dim, formula: formula.clone(), node: self.node.clone() });
        Ok(Index::dim(dim))
    }

    /// Restates in the open dimensions that marks have been ruled out, and tells if any has.
    pub(crate) fn rule_out_marks(&mut self) -> Result<bool> {
        let mut marks = std::mem::take(&mut self.facts.marks);
        marks.retain(|mark| self.ranges.dims[mark.dim] == (0, 0) && !self.function.is_data_dependent([&mark.formula]));
        for mark in &marks {
            self.node.clone_from(&mark.node);
            self.require_equal(&mark.formula, &Index::ZERO, RULED_OUT)?;
        }
        Ok(!marks.is_empty())
    }
}
