//! Non-maximum suppression: keeps the best box, drops those that overlap it, and goes on with the rest.
//!
//! Boxes take part in rounds of falling scores and growing size, until enough are kept. Only kept boxes are compared
//! with the others.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::control::{self, Step, Trips};
use crate::elementwise::check_type;
use crate::graph::expr::{apply, at_most, both, choose, differs, equal, int64, less, max, min, number};
use crate::graph::subscript::{Subscript, at, require_scalar};
use crate::graph::{Graph, Tensor, Variable};
use crate::{compaction, sorting};

/// The first round takes at least this many boxes, since it costs a few passes over all the scores.
const LEAST_ROUND: i64 = 16;

/// A bound on a number, as a tensor of one element.
#[derive(Clone, Copy)]
pub enum Threshold<'a> {
    Above(&'a Tensor),
    AtLeast(&'a Tensor),
}

impl Threshold<'_> {
    fn passed(self, graph: &mut Graph, value: &Expr) -> Result<Expr> {
        let (Threshold::Above(bound) | Threshold::AtLeast(bound)) = self;
        let bound = require_scalar(graph, bound, value.ty(), "a threshold")?;
        Ok(if matches!(self, Threshold::Above(_)) { less(&bound, value) } else { at_most(&bound, value) })
    }
}

pub struct Suppression<'a> {
    /// The most boxes that are kept of each class.
    pub limit: Index,
    /// The scores that count.
    pub score: Option<Threshold<'a>>,
    /// The intersections over unions that drop a box.
    pub overlap: Threshold<'a>,
    /// Where positive, a box that is not dropped has its score scaled by `exp(-overlap² / (2 * softness))`.
    pub softness: Option<&'a Tensor>,
}

/// Both are `[batch, classes, limit]`, in the order of keeping.
pub struct Selected {
    /// The boxes' `I64` numbers, then -1.
    pub numbers: Tensor,
    /// Their `F32` scores, then zeros.
    pub scores: Tensor,
}

/// Turns `[.., 4]` boxes of a centre and a size into two opposite corners.
pub fn corners(graph: &mut Graph, boxes: &Tensor) -> Result<Tensor> {
    let (ty, last) = (check_type(boxes.ty, Op::Exp)?.computed(), boxes.axis(-1)?);
    graph.require_equal(&boxes.shape[last], &4.into(), "a box is not four numbers")?;
    let [centre, size] =
        [0, 2].map(|n| graph.read(boxes, [map::identity(last), vec![Index::axis(last) % 2 + n]].concat()));
    let side = int64(Index::axis(last) / 2).cast(ty) - Expr::number(ty, 0.5);
    graph.compute(&boxes.shape, centre + size * side)
}

/// Of two boxes, each as its lower corner and then its upper one. It is 0 if either is empty.
fn overlap(a: &[Expr; 4], b: &[Expr; 4]) -> Expr {
    let zero = number(&a[0], 0);
    let area = |c: &[Expr; 4]| (c[2].clone() - c[0].clone()) * (c[3].clone() - c[1].clone());
    let shared = |n: usize| max(&(min(&a[n + 2], &b[n + 2]) - max(&a[n], &b[n])), &zero);
    let (common, filled) = (shared(0) * shared(1), both(less(&zero, area(a)), less(&zero, area(b))));
    choose(filled, common.clone() / (area(a) + area(b) - common), zero)
}

/// `boxes` is `[batch, n, 4]`, as any two opposite corners, and `scores` is `[batch, classes, n]`. Of equal scores
/// the earlier wins.
pub fn suppress(graph: &mut Graph, boxes: &Tensor, scores: &Tensor, rules: &Suppression) -> Result<Selected> {
    check_type(boxes.expect_rank(3, "the boxes")?.ty, Op::Exp)?;
    check_type(scores.expect_rank(3, "the scores")?.ty, Op::Exp)?;
    let (batch, classes, n) = (&scores.shape[0], &scores.shape[1], &scores.shape[2]);
    graph.require_extents(&boxes.shape, &[batch, n, &4.into()], "the boxes are not four numbers for each score")?;
    let shape = graph.checked(Type::I64, &[batch.clone(), classes.clone(), rules.limit.clone()])?;
    let none = [Scalar::from_int(Type::I64, -1), Scalar::zero(Type::F32)];
    let [a, b] = none.map(|none| graph.filled(&shape, none).and_then(|start| graph.variable_from(&start)));
    let kept = [a?, b?];
    let rows = if n.is(0) || shape[2].is(0) { Index::ZERO } else { batch * classes };
    control::times(graph, &rows, &[], |graph, row, _| {
        let class = Class { boxes, scores, rules, kept: &kept, item: row / classes, class: row % classes };
        class.suppress(graph).map(|()| Vec::new())
    })?;
    Ok(Selected { numbers: graph.current(&kept[0])?, scores: graph.current(&kept[1])? })
}

/// The key of a box that takes no part, or no longer.
fn absent() -> Expr {
    Expr::constant(Scalar::lowest(Type::I32))
}

/// The boxes of one item, with their scores for one class.
struct Class<'a> {
    boxes: &'a Tensor,
    scores: &'a Tensor,
    rules: &'a Suppression<'a>,
    /// The numbers and the scores of [`Selected`].
    kept: &'a [Variable; 2],
    item: Index,
    class: Index,
}

impl Class<'_> {
    fn score(&self, number: Subscript) -> Expr {
        at!(self.scores, self.item, self.class, number).cast(Type::F32)
    }

    fn key(&self, graph: &mut Graph, score: Expr) -> Result<Expr> {
        let counts = self.rules.score.map_or(Ok(equal(&score, &score)), |bound| bound.passed(graph, &score))?;
        Ok(choose(counts, sorting::key(score), absent()))
    }

    /// `[4, count]`: the lower and then the upper corner of each box. `number` is in terms of axis 1.
    fn sides(&self, graph: &mut Graph, count: &Index, number: Expr) -> Result<Tensor> {
        let [a, b] = [0, 2].map(|n| at!(self.boxes, self.item, number, Index::axis(0) % 2 + n).cast(Type::F32));
        let side = choose(less(int64(Index::axis(0)), int64(2)), min(&a, &b), max(&a, &b));
        graph.compute(&[4.into(), count.clone()], side)
    }

    fn suppress(&self, graph: &mut Graph) -> Result<()> {
        let (list, limit, place) = (&self.scores.shape[2..], &self.rules.limit, Index::axis(0));
        let (n, key) = (&list[0], self.key(graph, self.score(place.clone().into()))?);
        if self.rules.softness.is_some() {
            // Scores fall, so any box may overtake any other.
            let all = graph.compute(list, less(absent(), key))?;
            return self.round(graph, &all, &Index::ZERO);
        }
        let start = [graph.compute(list, key)?, graph.compute(&[], int64(0))?];
        control::repeat(graph, &Trips::at_most(n), &start, |graph, round, carried| {
            // Deal the boxes into hands. The worst of the hands' best scores is a floor that few boxes reach.
            let hands = Expr::apply(Op::Shl, [int64((limit / 2).greater(LEAST_ROUND)), int64(round * 2)]);
            let hands = graph.compute(&[], min(hands, int64(n)))?;
            let (hands, keys) = (graph.define_count(&hands, n)?, &carried[0]);
            let (each, dealt) = (n / hands.greater(1), at!(keys, Index::axis(1) * &hands + &place));
            let bests = graph.reduce(std::slice::from_ref(&hands), vec![each], Op::Max, dealt, |best| best)?;
            let floor = graph.reduce(&[], vec![hands.clone()], Op::Min, at!(bests, place), |floor| floor)?;
            let key = at!(keys, place);
            let taken = graph.compute(list, both(at_most(at!(floor), &key), less(absent(), &key)))?;
            let earlier = graph.define_count(&carried[1], limit)?;
            self.round(graph, &taken, &earlier)?;

            let rest = graph.compute(list, choose(less(&key, at!(floor)), key, absent()))?;
            let is_kept = at_most(int64(0), at!(self.kept[0].0, self.item, self.class, place)).cast(Type::I64);
            let kept = graph.reduce(&[], vec![limit.clone()], Op::Add, is_kept, |kept| kept)?;
            let remain = both(less(absent(), at!(floor)), less(int64(hands), int64(n)));
            let more = graph.compute(&[], both(remain, less(at!(kept), int64(limit))))?;
            Ok(Step { proceed: graph.define_condition(&more)?, carried: vec![rest, kept], stacked: Vec::new() })
        })?;
        Ok(())
    }

    /// Goes on with the boxes that are `taken`, after so many better ones were kept.
    fn round(&self, graph: &mut Graph, taken: &Tensor, earlier: &Index) -> Result<()> {
        let ([kept_numbers, kept_scores], rules) = (self.kept, self.rules);
        let (first, second) = (Index::axis(0), Index::axis(1));
        let corners = |sides: &Tensor, at: &Index| [0, 1, 2, 3].map(|n| at!(sides, Index::from(n), at));
        let numbers = compaction::sparse_positions(graph, taken)?;
        let list = &numbers.shape;
        let sides = self.sides(graph, &list[0], at!(numbers, second))?;
        let better = self.sides(graph, earlier, at!(kept_numbers.0, self.item, self.class, second))?;
        let drops = rules.overlap.passed(graph, &overlap(&corners(&better, &second), &corners(&sides, &first)))?;

        // A box that is kept or dropped has a NaN for its score.
        let (gone, score) = (Expr::number(Type::F32, f64::NAN), self.score(at!(numbers, first).into()));
        let start = graph.reduce(list, vec![earlier.clone()], Op::Max, drops.cast(Type::I32), |drops| {
            choose(less(number(&drops, 0), drops), gone.clone(), score)
        })?;
        let places = graph.compute(list, int64(&first).cast(Type::I32))?;
        let key = |scores: &Tensor| {
            let score = at!(scores, first);
            choose(equal(&score, &score), sorting::key(score), absent())
        };
        // The best key, and whether a box has it.
        let best = |graph: &mut Graph, scores: &Tensor| -> Result<(Tensor, Index)> {
            let best = graph.reduce(&[], list.clone(), Op::Max, key(scores), |best| best)?;
            let any = graph.compute(&[], differs(at!(best), absent()))?;
            Ok((best, graph.define_condition(&any)?))
        };
        let (first_best, enter) = best(graph, &start)?;
        let trips = Trips { limit: Some((&rules.limit - earlier).lesser(&list[0])), enter };
        control::repeat(graph, &trips, &[start, first_best], |graph, step, carried| {
            let is_best = equal(key(&carried[0]), at!(carried[1]));
            let candidate = choose(is_best, at!(places, first), Expr::constant(Scalar::highest(Type::I32)));
            let winner = graph.reduce(&[], list.clone(), Op::Min, candidate, |winner| winner)?;
            let slot =
                || vec![Subscript::from(self.item.clone()), self.class.clone().into(), int64(earlier + step).into()];
            graph.ordered(kept_numbers.store(&[], slot(), at!(numbers, at!(winner))))?;
            graph.ordered(kept_scores.store(&[], slot(), at!(carried[0], at!(winner))))?;

            let won = graph.compute(&[4.into(), Index::ONE], at!(sides, first, at!(winner)))?;
            let shared = overlap(&corners(&won, &Index::ZERO), &corners(&sides, &first));
            let mut stays =
                both(differs(at!(places, first), at!(winner)), apply(Op::Not, rules.overlap.passed(graph, &shared)?));
            let mut score = at!(carried[0], first);
            if let Some(softness) = rules.softness {
                let softness = require_scalar(graph, softness, Type::F32, "the softness")?;
                let rate =
                    choose(less(number(&score, 0), &softness), number(&score, -0.5) / softness, number(&score, 0));
                score = score * apply(Op::Exp, rate * shared.clone() * shared);
                stays = both(&stays, less(absent(), self.key(graph, score.clone())?));
            }
            let left = graph.compute(list, choose(stays, score, gone.clone()))?;
            let (best, proceed) = best(graph, &left)?;
            Ok(Step { proceed, carried: vec![left, best], stacked: Vec::new() })
        })?;
        Ok(())
    }
}

impl Selected {
    /// `[count, 3]`: the item, the class and the number of each box.
    pub fn table(&self, graph: &mut Graph) -> Result<Tensor> {
        let (shape, number) = (&self.numbers.shape, graph.load(&self.numbers, map::identity(3)));
        let found = graph.compute(shape, at_most(int64(0), &number))?;
        let places = compaction::nonzero(graph, &found)?;
        let [item, class, slot] = [0, 1, 2].map(|n| at!(places, Index::from(n), Index::axis(0)));
        let last = equal(int64(Index::axis(1)), int64(2));
        let value = choose(last, at!(self.numbers, item, class, slot), at!(places, Index::axis(1), Index::axis(0)));
        graph.compute(&[places.shape[1].clone(), 3.into()], value)
    }

    /// The numbers of a single class as `I32`, with zeros after them, and how many there are.
    pub fn padded(&self, graph: &mut Graph) -> Result<[Tensor; 2]> {
        let (list, number) = (&self.numbers.shape[2..], at!(self.numbers, Index::ZERO, Index::ZERO, Index::axis(0)));
        let count =
            graph.reduce(&[], list.to_vec(), Op::Add, at_most(int64(0), &number).cast(Type::I32), |count| count)?;
        Ok([graph.compute(list, max(&number, int64(0)).cast(Type::I32))?, count])
    }
}
