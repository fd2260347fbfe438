//! The sample points at which the verifier looks for counterexamples.

use std::fmt;

use crate::index::Var;
use crate::{Bag, Function, Index, Ranges, Result};

/// Values to try for open dimensions. Strided networks accept only multiples of some power of two.
const TRIAL_EXTENTS: [i64; 8] = [1, 2, 3, 7, 32, 97, 224, 640];

/// How many bindings of the open dimensions are checked. Each costs one more walk of the function.
const MOST_SAMPLES: usize = 3;

/// The most variables whose corners are combined. Any others stay at zero.
const MOST_VARYING: usize = 8;

/// Sample values of the dimensions that satisfy the constraints, and make no symbolic extent zero and no bag too large
/// to address.
pub(super) fn sample_dims(function: &Function) -> Vec<Vec<i64>> {
    let mut samples: Vec<Vec<i64>> = Vec::new();
    for (trial, spread) in TRIAL_EXTENTS.into_iter().rev().flat_map(|trial| [(trial, 1), (trial, 0)]) {
        let dims = function.dims.iter().zip(0..);
        let dims: Vec<i64> = dims.map(|(dim, n)| (trial * (1 + n % 3 * spread)).clamp(dim.min, dim.max)).collect();
        if samples.contains(&dims) {
            continue;
        }
        let point = Point::new(&dims);
        let accepted = function.constraints.iter().all(|constraint| constraint.holds(&dims));
        let mut extents = function.bags.iter().flat_map(|bag| &bag.shape);
        if accepted
            && is_addressable(function, &dims)
            && extents.all(|extent| extent.fixed().is_some() || point.of(extent) > 0)
        {
            samples.push(dims);
        }
    }
    // Keep the largest sample, and the smallest ones, whose bags may be small enough to track by element.
    while samples.len() > MOST_SAMPLES {
        samples.remove(1);
    }
    samples
}

/// Whether every bag could exist, so that no offset overflows.
fn is_addressable(function: &Function, dims: &[i64]) -> bool {
    let ranges = Ranges { dims: dims.iter().map(|&dim| (dim, dim)).collect(), ..Ranges::default() };
    let size = |bag: &Bag| bag.shape.iter().map(|extent| ranges.bounds(extent).1.max(1)).fold(1, i64::saturating_mul);
    function.bags.iter().all(|bag| size(bag) < 1 << 56)
}

/// Variables with their extents, each after those that its extent uses.
pub(super) type Space<'a> = Vec<(Var, &'a Index)>;

/// Values of variables. One that has none is zero.
#[derive(Clone)]
pub(super) struct Point(Vec<(Var, i64)>);

impl Point {
    pub fn new(dims: &[i64]) -> Point {
        Point(dims.iter().enumerate().map(|(n, &value)| (Var::Dim(n), value)).collect())
    }

    pub fn of(&self, index: &Index) -> i64 {
        index.evaluate(&|var| self.0.iter().find(|(other, _)| *other == var).map_or(0, |(_, value)| *value))
    }

    /// Visits the points of the space where each variable that is `varying` is least or greatest and the rest are zero.
    pub fn corners(
        &mut self,
        space: &[(Var, &Index)],
        varying: &impl Fn(Var) -> bool,
        visit: &mut impl FnMut(&Point) -> Result<()>,
    ) -> Result<()> {
        let chosen: Vec<Var> =
            space.iter().map(|(var, _)| *var).filter(|&var| varying(var)).take(MOST_VARYING).collect();
        self.walk(space, &|var, extent| if chosen.contains(&var) { (extent - 1).max(1) } else { extent }, visit)
    }

    pub fn everywhere(&mut self, space: &[(Var, &Index)], visit: &mut impl FnMut(&Point) -> Result<()>) -> Result<()> {
        self.walk(space, &|_, _| 1, visit)
    }

    fn walk(
        &mut self,
        space: &[(Var, &Index)],
        step: &impl Fn(Var, i64) -> i64,
        visit: &mut impl FnMut(&Point) -> Result<()>,
    ) -> Result<()> {
        let Some((&(var, extent), inner)) = space.split_first() else { return visit(self) };
        let extent = self.of(extent);
        (0..extent).step_by(step(var, extent).max(1) as usize).try_for_each(|value| {
            self.0.push((var, value));
            let result = self.walk(inner, step, visit);
            self.0.pop();
            result
        })
    }

    /// The number of points in the space. `None` if its dependent extents take more than `budget` steps to enumerate.
    pub fn count(&mut self, space: &[(Var, &Index)], budget: i64) -> Option<i64> {
        let Some((&(var, extent), inner)) = space.split_first() else { return Some(1) };
        let extent = self.of(extent).max(0);
        if !inner.iter().any(|(_, other)| other.uses(var)) {
            return self.count(inner, budget)?.checked_mul(extent);
        }
        (extent <= budget).then_some(())?;
        (0..extent).try_fold(0_i64, |sum, value| {
            self.0.push((var, value));
            let count = self.count(inner, budget / extent);
            self.0.pop();
            sum.checked_add(count?)
        })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<String> = self.0.iter().map(|(var, value)| format!("{var} = {value}")).collect();
        write!(f, "({})", values.join(", "))
    }
}
