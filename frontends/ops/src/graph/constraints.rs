//! Constraints on dimensions: checks that a run must pass, and what the code after a check may assume.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use coco::index::Var;
use coco::{BagId, Constraint, Control, Dim, Index, Ranges, Relation, Result, Work};
use rpds::{HashTrieSet, RedBlackTreeMap};

use super::symbolic::Element;
use super::zero_flags::ZeroFlag;
use super::{Graph, Tensor};
use crate::limits::footprint;

/// What is known at one place of the function, besides the ranges. A block starts with a copy, and drops it at its end.
#[derive(Clone, Default)]
pub(crate) struct Assumptions {
    /// How many branches and loops the place is inside.
    pub depth: usize,
    /// The indices that are zero, and those that are not negative. They are only looked up.
    required: [HashTrieSet<Index>; 2],
    /// Pairs of equal extents. The second replaces the first wherever an index is simplified.
    pub equals: Vec<(Index, Index)>,
    /// The extents that broadcasting gave, each with the extents that it was made of.
    pub commons: Vec<(Index, Vec<Index>)>,
    pub zero_flags: Vec<ZeroFlag>,
    /// The dimensions that hold the elements of tensors which depend on data.
    pub defined: RedBlackTreeMap<BagId, Vec<Index>>,
    /// What small variables hold, where all of it is known.
    pub held: BTreeMap<BagId, Vec<Element>>,
    /// The dimensions that are defined in this block and nowhere else, so that its requirements are their ranges.
    /// They are in rising order.
    pub own: Vec<usize>,
}

impl Assumptions {
    /// It shares all but the equal and the common extents with the outer block's.
    pub fn nested_in(outer: &Assumptions) -> Assumptions {
        let (required, equals, defined) = (outer.required.clone(), outer.equals.clone(), outer.defined.clone());
        Assumptions {
            depth: outer.depth + 1,
            required,
            equals,
            commons: outer.commons.clone(),
            defined,
            ..Assumptions::default()
        }
    }
}

impl Graph {
    /// The simplest index that is equal to this one in every run that gets here.
    pub(crate) fn canonical(&self, index: &Index) -> Index {
        if index.fixed().is_some() {
            return index.clone();
        }
        self.assumed.equals.iter().fold(self.ranges.simplify(index), |index, (old, new)| match old.as_var() {
            Some(var) if index.uses(var) => {
                self.ranges.simplify(&index.substitute(&|other| (other == var).then(|| new.clone())))
            }
            _ if index == *old => self.ranges.simplify(new),
            _ => index,
        })
    }

    fn required(&self, index: Index, relation: Relation) -> bool {
        self.assumed.required[relation as usize].contains(&index)
    }

    /// Whether the two are equal in every run that gets here.
    pub fn equal(&self, a: &Index, b: &Index) -> bool {
        self.ranges.equal(a, b)
            || self.canonical(a) == self.canonical(b)
            || self.required(a - b, Relation::Zero)
            || self.required(b - a, Relation::Zero)
    }

    /// Whether `a <= b` in every run that gets here.
    pub fn at_most(&self, a: &Index, b: &Index) -> bool {
        self.ranges.nonnegative(&(b - a)) || self.required(b - a, Relation::NotNegative)
    }

    /// Refuses the model if the two cannot be equal, and otherwise any run that gets here while they differ.
    pub fn require_equal(&mut self, a: &Index, b: &Index, fault: &str) -> Result<()> {
        ensure!(!self.ranges.less(a, b) && !self.ranges.less(b, a), "{fault} ({a} against {b})");
        self.note_equal(a, b);
        if !self.equal(a, b) {
            self.constrain(a - b, Relation::Zero, fault)?;
            self.unify(self.canonical(a), self.canonical(b));
        }
        Ok(())
    }

    /// As [`Graph::require_equal`], for each pair of extents, as far as the shorter list goes.
    pub fn require_extents(&mut self, a: &[Index], b: &[impl Borrow<Index>], fault: &str) -> Result<()> {
        a.iter().zip(b).try_for_each(|(a, b)| self.require_equal(a, b.borrow(), fault))
    }

    /// As [`Graph::require_extents`], for a tensor that must have the shape's rank too.
    pub fn require_shape(&mut self, x: &Tensor, what: &str, shape: &[impl Borrow<Index>], fault: &str) -> Result<()> {
        self.require_extents(&x.expect_rank(shape.len(), what)?.shape, shape, fault)
    }

    /// As [`Graph::require_equal`], for `a <= b`.
    pub fn require_order(&mut self, a: &Index, b: &Index, fault: &str) -> Result<()> {
        ensure!(!self.ranges.less(b, a), "{fault} ({b} is less than {a})");
        if !self.at_most(a, b) {
            self.constrain(b - a, Relation::NotNegative, fault)?;
        }
        Ok(())
    }

    /// Chooses which of two equal extents replaces the other. An extent that does not depend on data is never replaced
    /// by one that does.
    fn unify(&mut self, a: Index, b: Index) {
        let rank = |index: &Index, other: &Index| {
            let mut linear = true;
            other.for_each_call(&mut |_, _, _| linear = false);
            let replaceable = index.as_var().is_some_and(|var| linear && !other.uses(var));
            (dims_of(index).into_iter().rfind(|&n| self.function.dims[n].defined), replaceable, index.size())
        };
        if a != b {
            let pair = if (rank(&a, &b), &a) > (rank(&b, &a), &b) { (a, b) } else { (b, a) };
            self.assumed.equals.push(pair);
        }
    }

    fn constrain(&mut self, index: Index, relation: Relation, fault: &str) -> Result<()> {
        ensure!(self.assume(&index, relation), "{fault}");
        let constraint = Constraint { index, relation, message: format!("{}: {fault}", self.node) };
        self.budget.spend(constraint.message.len() + 2 * footprint([&constraint.index]))?;
        if self.assumed.depth > 0 || self.function.is_data_dependent([&constraint.index]) {
            self.emit(Work::Control(Control::Require(constraint)));
        } else {
            self.function.constraints.push(constraint);
        }
        Ok(())
    }

    /// Takes it as true from here to the end of the block, unless it cannot be.
    pub(crate) fn assume(&mut self, index: &Index, relation: Relation) -> bool {
        if let [dim] = dims_of(index)[..] {
            let Some((min, max)) = narrowed(&self.ranges, dim, index, relation) else { return false };
            self.ranges.dims[dim] = (min, max);
            // The declared range takes only that it is an extent, or is not 0. The rest is left to the constraint,
            // whose message tells the user more than a range's would.
            let declared = &mut self.function.dims[dim];
            if self.assumed.own.binary_search(&dim).is_ok() {
                declared.min = declared.min.max(min.min(0));
                declared.max = declared.max.min(max.max(Dim::LIMIT));
            } else if !declared.defined && self.assumed.depth == 0 {
                declared.min = declared.min.max(min.min(1));
            }
        }
        self.assumed.required[relation as usize].insert_mut(index.clone());
        true
    }
}

/// The dimensions that an index uses, in rising order.
pub(crate) fn dims_of(index: &Index) -> Vec<usize> {
    let mut dims = Vec::new();
    index.any_var(&mut |var| {
        dims.extend(if let Var::Dim(n) = var { Some(n) } else { None });
        false
    });
    dims.sort_unstable();
    dims.dedup();
    dims
}

/// The dimension's range without the values at its ends that break the relation, if any are left.
fn narrowed(ranges: &Ranges, dim: usize, index: &Index, relation: Relation) -> Option<(i64, i64)> {
    let mut trial = ranges.clone();
    let mut broken = |a: i64, b: i64| {
        trial.dims[dim] = (a.min(b), a.max(b));
        let index = if a == b { index.evaluate(&|_| a).into() } else { index.clone() };
        trial.less(&index, &Index::ZERO) || relation == Relation::Zero && trial.less(&Index::ZERO, &index)
    };
    // A galloping search: cuts off spans of doubling length while that can be done, then of halving length.
    let mut advance = |mut end: i64, other: i64, direction: i64| {
        let (mut length, mut growing) = (1, true);
        while length > 0 {
            let cut = length <= (other - end) * direction + 1 && broken(end, end + (length - 1) * direction);
            end += if cut { length * direction } else { 0 };
            growing &= cut;
            length = if growing { length * 2 } else { length / 2 };
        }
        end
    };
    let (min, max) = ranges.dims[dim];
    let min = advance(min, max, 1);
    let max = advance(max, min, -1);
    (min <= max).then_some((min, max))
}
