//! Flags for the extents of a reshape that may turn out 0, and then stand for the operand's own.

use coco::{Index, Result};

use super::Graph;

const RULED_OUT: &str =
    "an extent of the new shape is 0, which stands for the operand's own and does not suit the model";

/// A dimension that is 1 where an extent is copied, and otherwise 0.
#[derive(Clone)]
pub(crate) struct ZeroFlag {
    dim: usize,
    formula: Index,
    node: String,
}

impl Graph {
    /// The flag for a formula that is 0 or 1. Once that preference is dropped, the formula is required to be 0 instead.
    pub(crate) fn zero_flag(&mut self, formula: &Index) -> Result<Index> {
        if !self.preferences.zeros.follow() {
            return self.require_equal(formula, &Index::ZERO, RULED_OUT).map(|()| Index::ZERO);
        }
        if let Some(flag) = self.assumed.zero_flags.iter().find(|flag| flag.formula == *formula) {
            return Ok(self.canonical(&Index::dim(flag.dim)));
        }
        let dim = self.dimension(0, 1);
        self.set(&[(dim, formula.clone())])?;
        self.assumed.zero_flags.push(ZeroFlag { dim, formula: formula.clone(), node: self.node.clone() });
        Ok(Index::dim(dim))
    }

    /// Where a later node has forced a flag to 0, requires the same of its formula, so that the next round needs no
    /// flag. Tells whether there was any.
    pub(crate) fn rule_out_zero_flags(&mut self) -> Result<bool> {
        let mut zero_flags = std::mem::take(&mut self.assumed.zero_flags);
        zero_flags
            .retain(|flag| self.ranges.dims[flag.dim] == (0, 0) && !self.function.is_data_dependent([&flag.formula]));
        for flag in &zero_flags {
            self.node.clone_from(&flag.node);
            self.require_equal(&flag.formula, &Index::ZERO, RULED_OUT)?;
        }
        Ok(!zero_flags.is_empty())
    }
}
