//! The Evals that both of attention's nests are made of. A tile holds a *band* of queries, which is the last axis of
//! each Eval and of each local.

use coco::expr::{Access, Form};
use coco::index::map;
use coco::{Accumulator, Eval, Expr, Index, Layout, ObjectId, Op, Role, Type, Work};

use super::pattern::{Attention, SCORES, TOTAL, WEIGHTED, adds_mask};
use crate::nest::Nester;

/// A mask hides a key if it lowers the score by this much, which no product makes up for.
const HIDDEN: f64 = 1e30;

pub struct Writer<'a> {
    pub nester: Nester<'a>,
    pub attention: &'a Attention,
    /// The cut that the band lies along, if any.
    pub along: Option<usize>,
    /// The coordinate along each cut. For that one it is the band's first.
    pub origin: Vec<Index>,
    /// The queries that a local has room for.
    pub band: i64,
    /// The queries in this band, and those rounded up to whole vectors.
    pub queries: Index,
    pub width: Index,
    /// Where vectors lie along the band: all the queries, rounded up to whole vectors.
    pub padded: Option<Index>,
    /// What must run before the Group.
    pub before: Vec<Work>,
    /// Whether further kernels may stage what is slow to load, and find the blocks that a mask hides.
    pub prepares: bool,
}

/// The first value and the epilogue of the scores, in their own axes.
pub struct Scoring {
    ends: [Expr; 2],
    /// What the epilogue gives for a product of zero, if that can hide keys.
    pub mask: Option<Expr>,
}

pub fn number(value: f64) -> Expr {
    Expr::number(Type::F32, value)
}

pub fn exp(x: Expr) -> Expr {
    Expr::apply(Op::Exp, [x])
}

pub fn acc() -> Expr {
    Expr::acc(0, Type::F32)
}

fn select(test: Op, [a, b]: [&Expr; 2], then: Expr, otherwise: Expr) -> Expr {
    Expr::apply(Op::Select, [Expr::apply(test, [a.clone(), b.clone()]), then, otherwise])
}

/// The shift of a query that has no finite score is 0, which makes no NaN of an infinity.
pub fn finite(x: Expr) -> Expr {
    select(Op::Lt, [&Expr::apply(Op::Abs, [x.clone()]), &number(f64::INFINITY)], x.clone(), number(0.0))
}

/// The greater of the accumulator and a score. A NaN may be passed over, since its power is one too.
pub fn larger(x: Expr) -> Expr {
    select(Op::Lt, [&acc(), &x], x.clone(), acc())
}

/// The expression with this in place of its accumulator.
fn given(expr: &Expr, sum: &Expr) -> Expr {
    expr.rewrite(&mut |part| if let Form::Acc(..) = part.form() { sum.clone() } else { part })
}

impl<'a> Writer<'a> {
    fn eval(&self, member: usize) -> &'a Eval {
        &self.attention.tiling.evals[member]
    }

    pub fn keys(&self) -> &'a Index {
        &self.eval(SCORES).extents[self.attention.key_axis]
    }

    pub fn columns(&self) -> [Index; 1] {
        [self.eval(WEIGHTED).extents[self.attention.column_axis].clone()]
    }

    /// The axes of one of the six Evals at this query of the band, with these further axes set.
    fn axes(&self, member: usize, query: &Index, own: impl IntoIterator<Item = (usize, Index)>) -> Vec<Index> {
        let mut axes = vec![Index::ZERO; self.eval(member).axes().len()];
        for (n, (cut, origin)) in self.attention.tiling.cuts.iter().zip(&self.origin).enumerate() {
            axes[cut.axes[member]] = if Some(n) == self.along { origin + query } else { origin.clone() };
        }
        own.into_iter().for_each(|(axis, index)| axes[axis] = index);
        axes
    }

    /// A bag with the axes `outer`, `shape` and the band. Unless vectors lie along the band, it goes before `shape`.
    pub fn bag(&mut self, outer: &[Index], shape: &[Index], role: Role) -> ObjectId {
        let object = self.nester.bag(Type::F32, [outer, shape, &[self.band.into()]].concat(), role);
        let (bag, mut order) = (self.nester.function[object].bag, Vec::from_iter(0..=outer.len() + shape.len()));
        order[outer.len()..].rotate_right(usize::from(self.padded.is_none()));
        self.nester.function[bag].layout = Some(Layout { order });
        object
    }

    pub fn local(&mut self, shape: &[Index]) -> ObjectId {
        self.bag(&[], shape, Role::Local)
    }

    /// A load at these axes of the Eval that reads it.
    pub fn load(&self, object: ObjectId, axes: &[usize]) -> Expr {
        self.nester.function.load(object, axes.iter().map(|&axis| Index::axis(axis)).collect())
    }

    /// An Eval over these extents, and then over the band's lanes.
    pub fn fill(&self, object: ObjectId, extents: &[Index], value: Expr) -> Eval {
        self.nester.fill(object, [extents, std::slice::from_ref(&self.width)].concat(), value)
    }

    pub fn reduce(&self, object: ObjectId, extents: &[Index], reduction: &[Index], parts: [Expr; 3]) -> Eval {
        let [init, update, value] = parts;
        self.fill(object, extents, value).reducing(reduction.to_vec(), vec![Accumulator { init, update }])
    }

    /// Replaces the largest parts that are slow to load in a tile by loads from copies. Those are the parts that load
    /// by query where vectors lie along the band, such as a mask, whose copy has the queries innermost and fills whole
    /// vectors; and those that are computed from loads but are the same for every key.
    fn staged(&mut self, expr: &Expr, member: usize) -> Expr {
        if !self.prepares {
            return expr.clone();
        }
        let (eval, parts) = (self.eval(member), expr.parts());
        let lanes = self.along.map(|along| self.attention.tiling.cuts[along].axes[member]).zip(self.padded.clone());
        let loads = |axis: usize| parts.iter().any(|part| part.as_load().is_some() && part.uses_axis(axis));
        let is_keyed = member == SCORES && expr.uses_axis(self.attention.key_axis);
        let is_computed = !expr.children().is_empty() && parts.iter().any(|part| part.as_load().is_some());
        if expr.uses_acc() || is_keyed && !loads(self.attention.key_axis) {
            return expr.with_children(expr.children().into_iter().map(|it| self.staged(it, member)).collect());
        }
        if !lanes.as_ref().is_some_and(|(query, _)| loads(*query)) && (is_keyed || !is_computed) {
            return expr.clone();
        }
        let lanes = lanes.filter(|(query, _)| expr.uses_axis(*query));
        let mut used = Vec::from_iter((0..eval.extents.len()).filter(|&axis| expr.uses_axis(axis)));
        used.sort_by_key(|axis| lanes.as_ref().is_some_and(|(query, _)| query == axis));
        let mut shape: Vec<Index> = used.iter().map(|&axis| eval.extents[axis].clone()).collect();
        let mut axes = vec![Index::ZERO; eval.extents.len()];
        used.iter().enumerate().for_each(|(n, &axis)| axes[axis] = Index::axis(n));
        if let Some((query, padded)) = lanes {
            (shape[used.len() - 1], axes[query]) = (padded, axes[query].lesser(&eval.extents[query] - 1));
        }
        let (copy, outer) = (self.nester.bag(expr.ty(), shape.clone(), Role::Temporary), self.nester.function.ranges());
        let value = expr.map_indices(&|index| outer.with_axes(&shape).simplify(&index.at(&axes)));
        self.before.push(Work::Eval(self.nester.fill(copy, shape, value)));
        self.load(copy, &used)
    }

    /// The first value and the epilogue of the greatest score or of the total, for the query on axis 0.
    pub fn ends(&mut self, member: usize) -> [Expr; 2] {
        let (eval, axes) = (self.eval(member), self.axes(member, &Index::axis(0), []));
        [&eval.accumulators[0].init, &eval.value]
            .map(|expr| self.staged(expr, member).map_indices(&|index| index.at(&axes)).cast(Type::F32))
    }

    pub fn scoring(&mut self) -> Scoring {
        let scores = self.eval(SCORES);
        let [init, epilogue] = [&scores.accumulators[0].init, &scores.value].map(|it| self.staged(it, SCORES));
        let epilogue = epilogue.rewrite(&mut |part| part.by_reciprocal());
        let mask = Some(given(&epilogue, &init).cast(Type::F32))
            .filter(|mask| self.prepares && mask.uses_axis(self.attention.key_axis) && adds_mask(&epilogue));
        Scoring { ends: [init, epilogue], mask }
    }

    /// A local of the band's queries, with zeros in the spare lanes.
    pub fn pack_queries(&mut self) -> ObjectId {
        let scores = self.eval(SCORES);
        let (depth, lane) = (&scores.reduction, scores.reduction.len());
        let axes = self.axes(SCORES, &Index::axis(lane), (0..lane).map(|n| (scores.extents.len() + n, Index::axis(n))));
        let (local, value) = (self.local(depth), self.attention.factors[0].map_indices(&|index| index.at(&axes)));
        self.nester.push(self.nester.fill(local, [depth, std::slice::from_ref(&self.queries)].concat(), value));
        if !self.nester.ranges().equal(&self.width, &self.queries) {
            let mut spare = self.nester.fill(local, [depth, &[&self.width - &self.queries][..]].concat(), number(0.0));
            spare.store.indices[lane] = Index::axis(lane) + &self.queries;
            self.nester.push(spare);
        }
        local
    }

    /// The scores of `count` keys from `first` on.
    pub fn scores(&self, into: ObjectId, queries: ObjectId, scoring: &Scoring, [first, count]: &[Index; 2]) -> Eval {
        let scores = self.eval(SCORES);
        let depth = (0..scores.reduction.len()).map(|n| (scores.extents.len() + n, Index::axis(2 + n)));
        let axes = self.axes(SCORES, &Index::axis(1), depth.chain([(self.attention.key_axis, first + Index::axis(0))]));
        let at = |expr: &Expr| expr.map_indices(&|index| index.at(&axes));
        let query = self.load(queries, &(2..2 + scores.reduction.len()).chain([1]).collect::<Vec<_>>());
        let [init, epilogue] = scoring.ends.each_ref().map(at);
        let product = [init, acc() + at(&self.attention.factors[1]) * query, epilogue.cast(Type::F32)];
        self.reduce(into, std::slice::from_ref(count), &scores.reduction, product)
    }

    /// The sums of the values of `count` keys from `first` on, weighted by their powers.
    pub fn sums(&self, into: ObjectId, init: Expr, powers: ObjectId, [first, count]: &[Index; 2]) -> Eval {
        let own =
            [(self.attention.column_axis, Index::axis(0)), (self.eval(WEIGHTED).extents.len(), first + Index::axis(2))];
        let axes = self.axes(WEIGHTED, &Index::axis(1), own);
        let term = self.attention.factors[2].map_indices(&|index| index.at(&axes)) * self.load(powers, &[2, 1]);
        self.reduce(into, &self.columns(), std::slice::from_ref(count), [init, acc() + term, acc()])
    }

    /// The highest mask of `count` keys from `first` on, passed through `value`.
    pub fn highest(&self, into: ObjectId, mask: &Expr, [first, count]: &[Index; 2], value: Expr) -> Eval {
        let axes = self.axes(SCORES, &Index::axis(0), [(self.attention.key_axis, first + Index::axis(1))]);
        let raised = Expr::apply(Op::Max, [acc(), mask.map_indices(&|index| index.at(&axes))]);
        self.reduce(into, &[], std::slice::from_ref(count), [number(f64::NEG_INFINITY), raised, value])
    }

    /// Whether any query sees one of these keys: its mask is not −∞, nor far below what `top` has for the query.
    pub fn is_seen(&mut self, mask: &Expr, keys: &[Index; 2], top: Expr) -> Expr {
        let is_low = select(Op::Lt, [&acc(), &(top - number(HIDDEN))], number(0.0), number(1.0));
        let (seen, each) = (select(Op::Eq, [&acc(), &number(f64::NEG_INFINITY)], number(0.0), is_low), self.local(&[]));
        self.nester.push(self.highest(each, mask, keys, seen));
        let any = self.nester.bag(Type::F32, Vec::new(), Role::Local);
        let accumulators = vec![Accumulator { init: number(0.0), update: acc() + self.load(each, &[0]) }];
        self.nester.push(self.nester.fill(any, Vec::new(), acc()).reducing(vec![self.width.clone()], accumulators));
        Expr::apply(Op::Lt, [number(0.0), self.load(any, &[])])
    }

    /// Stores the results, from the greatest score and the total and the sums of the powers that it shifts.
    pub fn finish(mut self, [greatest, total, sums]: [ObjectId; 3], adjusted: &Expr) -> Vec<Work> {
        // The model's own shift may be another, as for a row that is masked throughout.
        let (top, scale, weighted) = (self.load(greatest, &[0]), self.local(&[]), self.eval(WEIGHTED));
        let correction = exp(finite(top.clone()) - given(adjusted, &top));
        let [start, finish] = self.ends(TOTAL);
        let divisor = given(&finish, &(start + self.load(total, &[0]) * correction.clone()));
        self.nester.push(self.fill(scale, &[], Expr::apply(self.attention.normalise, [correction, divisor])));
        let (scale, mut sum) = (self.load(scale, &[0]), self.load(sums, &[1, 0]) * self.load(scale, &[0]));
        if self.attention.clears_nans {
            // Without a scale, every share is a NaN or 0.
            sum = select(Op::Lt, [&number(0.0), &Expr::apply(Op::Abs, [scale])], sum, number(0.0));
        }
        if self.nester.ranges().bounds(self.keys()).0 < 1 {
            sum = select(Op::Lt, [&Expr::constant(0), &Expr::index(self.keys().clone())], sum, number(0.0));
        }
        let axes = self.axes(WEIGHTED, &Index::axis(0), [(self.attention.column_axis, Index::axis(1))]);
        let [init, value] =
            [&weighted.accumulators[0].init, &weighted.value].map(|it| it.map_indices(&|index| index.at(&axes)));
        let sum = if init.as_const().is_some_and(|init| init.to_f64() == 0.0) { sum } else { init + sum };
        let store = Access { object: weighted.store.object, indices: map::apply(&weighted.store.indices, &axes) };
        let extents = [[self.queries.clone()], self.columns()].concat();
        self.nester.push(Eval { store, ..self.nester.fill(sums, extents, given(&value, &sum)) });
        self.before.push(Work::Group(self.nester.group));
        self.before
    }
}
