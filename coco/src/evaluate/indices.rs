//! The values of indices: at one point, and along a row of points.

use super::memory::Memory;
use crate::expr::Guard;
use crate::index::{Atom, Var, map};
use crate::{BagId, Index, Ranges, Result};

/// Values of tile coordinates and axes.
#[derive(Clone, Default)]
pub(super) struct Point {
    tiles: Vec<i64>,
    pub axes: Vec<i64>,
}

impl Point {
    pub fn of(&self, index: &Index) -> i64 {
        index.evaluate(&|var| self.get(var))
    }

    fn get(&self, var: Var) -> i64 {
        match var {
            Var::Tile(n) => self.tiles[n],
            Var::Axis(n) => self.axes[n],
            _ => unreachable!("{var} is not in scope"),
        }
    }

    pub fn set(&mut self, var: Var, value: i64) {
        let (values, n) = match var {
            Var::Tile(n) => (&mut self.tiles, n),
            Var::Axis(n) => (&mut self.axes, n),
            _ => unreachable!("nothing loops over {var}"),
        };
        if values.len() <= n {
            values.resize(n + 1, 0);
        }
        values[n] = value;
    }

    /// Runs the variables from `var(first)` on through the extents, row-major.
    pub fn for_each(
        &mut self,
        extents: &[Index],
        var: fn(usize) -> Var,
        first: usize,
        visit: &mut impl FnMut(&mut Point) -> Result<()>,
    ) -> Result<()> {
        let Some((extent, inner)) = extents.split_first() else { return visit(self) };
        for value in 0..self.of(extent) {
            self.set(var(first), value);
            self.for_each(inner, var, first + 1, visit)?;
        }
        Ok(())
    }
}

/// Points that are evaluated together: the values of each output axis.
pub(super) struct Row {
    pub length: usize,
    pub axes: Vec<Vec<i64>>,
}

impl Row {
    /// The index at each point. What the row does not give comes from `point`.
    pub fn of(&self, index: &Index, point: &Point, lookups: &[Vec<i64>]) -> Vec<i64> {
        let mut sum = vec![index.constant(); self.length];
        for term in index.terms() {
            let mut product = vec![term.coefficient; self.length];
            for atom in &term.atoms {
                let computed;
                let factors = match *atom {
                    Atom::Var(Var::Axis(n)) if n < self.axes.len() => &self.axes[n],
                    Atom::Var(Var::Lookup(n)) => &lookups[n],
                    Atom::Var(var) => {
                        computed = vec![point.get(var); self.length];
                        &computed
                    }
                    Atom::Call(func, ref args) => {
                        let (a, b) = (self.of(&args[0], point, lookups), self.of(&args[1], point, lookups));
                        computed = a.into_iter().zip(b).map(|(a, b)| func.apply(a, b)).collect();
                        &computed
                    }
                };
                combine(&mut product, factors, i64::wrapping_mul);
            }
            combine(&mut sum, &product, i64::wrapping_add);
        }
        sum
    }
}

fn combine(into: &mut [i64], other: &[i64], op: impl Fn(i64, i64) -> i64) {
    for n in 0..into.len() {
        into[n] = op(into[n], other[n]);
    }
}

/// An index at each point of a row. It is split into a vector and a scalar part, so that most steps of a reduction
/// recompute only the scalar.
pub(super) struct RowIndex {
    /// The terms that differ along the row.
    along: Index,
    /// Whether those terms also depend on a reduction axis or a lookup.
    varies_by_step: bool,
    /// The other terms.
    common: Index,
    /// The index at point `n` is `values[n] + shift`.
    pub values: Vec<i64>,
    pub shift: i64,
    least: i64,
}

impl RowIndex {
    /// The first `rank` axes run along rows.
    pub fn new(index: &Index, rank: usize) -> RowIndex {
        let mut in_row = |var| matches!(var, Var::Lookup(_)) || matches!(var, Var::Axis(n) if n < rank);
        let terms = index.terms().iter().filter(|term| term.atoms.iter().any(|atom| atom.any_var(&mut in_row)));
        let along = terms.fold(Index::ZERO, |sum, term| sum + term.clone());
        let varies_by_step =
            along.any_var(&mut |var| matches!(var, Var::Lookup(_)) || matches!(var, Var::Axis(n) if n >= rank));
        RowIndex { common: index - &along, along, varies_by_step, values: Vec::new(), shift: 0, least: 0 }
    }

    /// `fresh` says that the row differs from that of the last call.
    pub fn update(&mut self, row: &Row, fresh: bool, point: &Point, lookups: &[Vec<i64>]) {
        if fresh || self.varies_by_step {
            self.values = row.of(&self.along, point, lookups);
            self.least = self.values.iter().copied().fold(i64::MAX, i64::min);
        }
        self.shift = point.of(&self.common);
    }

    #[inline]
    pub fn at(&self, n: usize) -> i64 {
        self.values[n].wrapping_add(self.shift)
    }

    pub fn is_never_negative(&self) -> bool {
        self.least.saturating_add(self.shift) >= 0
    }
}

/// The element that an access refers to, with the dimensions' values substituted.
pub(super) struct Address {
    pub bag: BagId,
    /// The element's row-major number.
    pub number: Index,
    /// Bounds checks: indices that must not be negative. Those that interval arithmetic proves are left out.
    pub limits: Vec<Index>,
}

impl Address {
    pub fn new(bag: BagId, coordinates: &[Index], ranges: &Ranges, memory: &Memory) -> Result<Address> {
        let (coordinates, shape) = (memory.bind_all(coordinates)?, memory.bind_all(&memory.function[bag].shape)?);
        let mut address = Address { bag, number: map::flatten(&coordinates, &shape), limits: Vec::new() };
        address.confine(&coordinates, &shape, ranges);
        Ok(address)
    }

    /// Also requires the indices to lie within the shape.
    pub fn confine(&mut self, indices: &[Index], shape: &[Index], ranges: &Ranges) {
        for (index, extent) in indices.iter().zip(shape) {
            for limit in limits(&Guard { index: index.clone(), extent: extent.clone() }, ranges) {
                if !self.limits.contains(&limit) {
                    self.limits.push(limit);
                }
            }
        }
    }
}

/// The guard as indices that must not be negative, without those that interval arithmetic proves.
pub(super) fn limits(guard: &Guard, ranges: &Ranges) -> impl Iterator<Item = Index> {
    [guard.index.clone(), &guard.extent - &guard.index - 1].into_iter().filter(|limit| ranges.bounds(limit).0 < 0)
}
