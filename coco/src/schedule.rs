//! What the passes ask of a backend, and the record of its answer.

use crate::spec::Spec;
use crate::{BagId, Eval, Function, Group, Index, Ranges, Type};

/// How an Eval runs. It never changes what the Eval computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// The output axis that vectors of results lie along.
    pub vector: usize,
    /// How many elements of that axis one tile computes.
    pub width: i64,
    /// The output axis, if any, of which a tile computes several steps, and how many.
    pub rows: Option<(usize, i64)>,
    /// Whether operands are loaded in vectors along the last reduction axis, and their lanes combined at the end.
    pub dot: bool,
    /// How many steps of the last reduction axis one instruction takes. Past 1, the constant factor is packed with so
    /// many steps together, and with zeros after the last.
    pub steps: i64,
}

impl Schedule {
    /// How many steps of the vector axis a packed constant keeps together at each step of the reduction.
    ///
    /// That is the tile's width, unless the spec sets one for sums of products so that variants can share weights.
    pub fn panel(&self, eval: &Eval, spec: &Spec) -> i64 {
        let fills = |panel: &i64| eval.extents[self.vector].fixed().is_some_and(|length| length >= *panel);
        let common = spec.panel_elements().filter(|panel| eval.factors().is_some() && fills(panel));
        if self.dot { 1 } else { common.unwrap_or(self.width) }
    }
}

/// A bag's axis that a candidate needs to have unit stride.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub bag: BagId,
    pub axis: usize,
    /// The cycles that are lost without it.
    pub penalty: f64,
}

/// One way to run an Eval.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// An estimate for when every want is met.
    pub cycles: f64,
    pub wants: Vec<Want>,
}

/// In every method `outer` has the ranges of the dimensions and tile coordinates.
pub trait Backend: Send + Sync {
    /// The ways to run the Eval, whatever the present layouts are.
    fn candidates(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate>;

    /// The type in which contractions of 8-bit integers multiply their varying factor fastest.
    fn integer_factor(&self, spec: &Spec) -> Type;

    /// An estimate for the Eval's best schedule, for the present layouts. By default each point takes one.
    fn cycles(&self, _function: &Function, eval: &Eval, outer: &Ranges, _spec: &Spec) -> f64 {
        outer.typical(&Index::product(&eval.axes())) as f64
    }

    /// Whether one kernel computes the Group's contractions as well as a kernel each would.
    fn runs_as_one(&self, _function: &Function, _group: &Group, _spec: &Spec) -> bool {
        false
    }

    /// The Eval with its axes arranged and its schedule chosen, for the present layouts and for packed constants.
    fn schedule(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Eval;
}
