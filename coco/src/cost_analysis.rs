//! Counts the operations and the memory traffic of Evals, as formulas in the dimensions. They are lower bounds, as a
//! roofline needs.

use std::collections::BTreeMap;

use crate::expr::{Access, Form};
use crate::index::Var;
use crate::{BagId, Eval, Expr, Function, Group, Index, Ranges, Role};

/// A product, kept as its factors so that it cannot overflow.
type Product = Vec<Index>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CostAnalysis {
    /// The output extents, preceded by the Group's tiles, and the reduction extents of the largest Eval.
    pub nest: [Vec<Index>; 2],
    /// Each count comes with how many of its operations one lane of an instruction does at once.
    multiply_adds: Vec<(Product, i64)>,
    operations: Vec<(Product, i64)>,
    traffic: Vec<BagTraffic>,
}

/// The bytes touched in one bag: the sum over its accesses, capped at its size.
#[derive(Clone, Debug, PartialEq, Eq)]
struct BagTraffic {
    is_constant: bool,
    whole: Product,
    accesses: Vec<Product>,
}

/// A [`CostAnalysis`] for known dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OpCounts {
    /// The terms of all sums of products, including those that fall on padding.
    pub multiply_adds: f64,
    /// Instructions times lanes, for the multiply-adds and for all other operations. A dot product takes several terms
    /// in a lane, and a function such as `exp` counts as one operation.
    pub multiplies: f64,
    pub operations: f64,
    /// The bytes of constants that are read, each once.
    pub weight_bytes: f64,
    /// The other bytes that are read or written, each once.
    pub tensor_bytes: f64,
}

impl CostAnalysis {
    /// Fallbacks are not counted.
    pub fn of(function: &Function, group: &Group) -> CostAnalysis {
        let outer = &Ranges { tiles: group.counters(), ..function.ranges() };
        let usual = || group.evals.iter().enumerate().filter(|(_, eval)| !eval.is_fallback());
        let around = |n: usize| group.around(n).into_iter().map(|n| outer.tiles[n].clone()).collect::<Vec<_>>();
        let (mut cost, mut bags) = (CostAnalysis::default(), BTreeMap::<BagId, Vec<Product>>::new());
        for (n, eval) in usual() {
            let (outputs, points) = ([around(n), eval.extents.clone()].concat(), [around(n), eval.axes()].concat());
            let times = |count: usize, points: &[Index]| [&[Index::from(count as i64)], points].concat();
            if eval.factors().is_some() {
                cost.multiply_adds.push((points.clone(), eval.schedule.map_or(1, |schedule| schedule.steps)));
            } else {
                cost.operations
                    .push((times(operations(eval.accumulators.iter().map(|each| &each.update)), &points), 1));
            }
            // Where the row selects one of several formulas, a tile evaluates them once for all its rows.
            let selects =
                |axis: usize| eval.value.parts().iter().any(|part| *part.form() == Form::Index(Index::axis(axis)));
            let rows = eval
                .schedule
                .and_then(|schedule| schedule.rows)
                .filter(|&(axis, rows)| eval.extents[axis].is(rows) && selects(axis));
            cost.operations.push((times(operations([&eval.value]), &outputs), rows.map_or(1, |(_, rows)| rows)));
            for access in eval.accesses() {
                bags.entry(function[access.object].bag).or_default().push(footprint(access, eval, outer));
            }
        }
        let points = |(n, eval): &(usize, &Eval)| {
            around(*n).iter().chain(&eval.axes()).map(|extent| outer.typical(extent) as f64).product::<f64>()
        };
        if let Some((n, eval)) = usual().max_by(|a, b| points(a).total_cmp(&points(b))) {
            cost.nest = [[around(n), eval.extents.clone()].concat(), eval.reduction.clone()];
        }
        for (id, accesses) in bags.into_iter().filter(|&(id, _)| function[id].role != Role::Local) {
            let bag = &function[id];
            let in_bytes = |elements: Product| [elements, vec![Index::from(bag.ty.bytes() as i64)]].concat();
            cost.traffic.push(BagTraffic {
                is_constant: bag.constant().is_some(),
                whole: in_bytes(bag.shape.clone()),
                accesses: accesses.into_iter().map(in_bytes).collect(),
            });
        }
        cost
    }

    /// The value of an extent in the first tile. `None` if it needs a dimension that `dims` lacks.
    pub fn extent(index: &Index, dims: &[i64]) -> Option<i64> {
        let is_known = !index.any_var(&mut |var| matches!(var, Var::Dim(n) if n >= dims.len()));
        is_known.then(|| index.evaluate(&|var| if let Var::Dim(n) = var { dims[n] } else { 0 }))
    }

    /// `None` if they depend on a dimension past these.
    pub fn multiply_adds(&self, dims: &[i64]) -> Option<f64> {
        self.multiply_adds.iter().map(|(term, _)| product(term, dims)).sum()
    }

    /// `None` if they depend on a dimension past these.
    pub fn counts(&self, dims: &[i64]) -> Option<OpCounts> {
        let bytes = |is_constant: bool| {
            let mut bags = self.traffic.iter().filter(|bag| bag.is_constant == is_constant);
            bags.try_fold(0.0, |bytes, bag| Some(bytes + sum(&bag.accesses, dims)?.min(product(&bag.whole, dims)?)))
        };
        let shared = |terms: &[(Product, i64)]| {
            terms.iter().map(|(term, by)| Some(product(term, dims)? / *by as f64)).sum::<Option<f64>>()
        };
        Some(OpCounts {
            multiplies: shared(&self.multiply_adds)?,
            multiply_adds: self.multiply_adds(dims)?,
            operations: shared(&self.operations)?,
            weight_bytes: bytes(true)?,
            tensor_bytes: bytes(false)?,
        })
    }
}

impl std::ops::AddAssign for OpCounts {
    fn add_assign(&mut self, other: OpCounts) {
        self.multiply_adds += other.multiply_adds;
        self.multiplies += other.multiplies;
        self.operations += other.operations;
        self.weight_bytes += other.weight_bytes;
        self.tensor_bytes += other.tensor_bytes;
    }
}

fn product(factors: &Product, dims: &[i64]) -> Option<f64> {
    factors.iter().map(|factor| Some(CostAnalysis::extent(factor, dims)?.max(0) as f64)).product()
}

fn sum(terms: &[Product], dims: &[i64]) -> Option<f64> {
    terms.iter().try_fold(0.0, |sum, term| Some(sum + product(term, dims)?))
}

fn operations<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> usize {
    Expr::parts_of(roots).into_iter().filter(|part| matches!(part.form(), Form::Apply(..))).count()
}

/// The extents of the tiles and axes that the access depends on. A looked-up index may depend on all of them.
fn footprint(access: &Access, eval: &Eval, outer: &Ranges) -> Product {
    let moves = |var: Var| {
        access.indices.iter().any(|index| index.any_var(&mut |used| used == var || matches!(used, Var::Lookup(_))))
    };
    let tiles = outer.tiles.iter().cloned().enumerate().map(|(n, extent)| (Var::Tile(n), extent));
    let axes = eval.axes().into_iter().enumerate().map(|(n, extent)| (Var::Axis(n), extent));
    tiles.chain(axes).filter(|&(var, _)| moves(var)).map(|(_, extent)| extent).collect()
}
