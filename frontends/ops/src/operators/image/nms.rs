//! Non-maximum suppression: keeps the best box, drops those that overlap it, and goes on with the rest.
//!
//! Only boxes that pass the score's threshold take part, and only kept boxes are compared with the others.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::control::{self, Step, Trips};
use crate::elementwise::check_type;
use crate::graph::expr::{apply, at_most, both, choose, differs, equal, int64, less, max, min, number};
use crate::graph::subscript::{Subscript, at, require_scalar};
use crate::graph::{Graph, Tensor, Variable};
use crate::{compaction, sorting};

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
        one_class(graph, boxes, scores, rules, &kept, [row / classes, row % classes]).map(|()| Vec::new())
    })?;
    Ok(Selected { numbers: graph.current(&kept[0])?, scores: graph.current(&kept[1])? })
}

fn one_class(
    graph: &mut Graph,
    boxes: &Tensor,
    scores: &Tensor,
    rules: &Suppression,
    [kept_numbers, kept_scores]: &[Variable; 2],
    [item, class]: [Index; 2],
) -> Result<()> {
    let (first, second, zero) = (Index::axis(0), Index::axis(1), Index::ZERO);
    let counts = |graph: &mut Graph, score: &Expr| {
        rules.score.map_or(Ok(equal(score, score)), |bound| bound.passed(graph, score))
    };
    let passing = counts(graph, &at!(scores, item, class, first).cast(Type::F32))?;
    let passing = graph.compute(&scores.shape[2..], passing)?;
    let numbers = compaction::positions(graph, &passing)?;
    let list = &numbers.shape;
    let [a, b] = [0, 2].map(|n| at!(boxes, item, at!(numbers, second), &first % 2 + n).cast(Type::F32));
    let sides = choose(less(int64(&first), int64(2)), min(&a, &b), max(&a, &b));
    let sides = graph.compute(&[4.into(), list[0].clone()], sides)?;

    // A box that is kept or dropped has a NaN for its score.
    let (gone, lowest) = (Expr::number(Type::F32, f64::NAN), Expr::constant(Scalar::lowest(Type::I32)));
    let start = graph.compute(list, at!(scores, item, class, at!(numbers, first)).cast(Type::F32))?;
    let key = |scores: &Tensor| {
        let score = at!(scores, first);
        choose(equal(&score, &score), sorting::key(score), lowest.clone())
    };
    let best = |graph: &mut Graph, scores: &Tensor| graph.reduce(&[], list.clone(), Op::Max, key(scores), |best| best);
    let start = [start.clone(), best(graph, &start)?];
    control::repeat(graph, &Trips::at_most(&rules.limit.lesser(&list[0])), &start, |graph, step, carried| {
        let candidate = choose(equal(key(&carried[0]), at!(carried[1])), int64(&first), int64(&list[0] - 1));
        let winner = graph.reduce(&[], list.clone(), Op::Min, candidate, |winner| winner)?;
        let place = || vec![Subscript::from(item.clone()), class.clone().into(), int64(step).into()];
        graph.ordered(kept_numbers.store(&[], place(), at!(numbers, at!(winner))))?;
        graph.ordered(kept_scores.store(&[], place(), at!(carried[0], at!(winner))))?;

        let won = graph.compute(&[4.into()], at!(sides, first, at!(winner)))?;
        let shared =
            overlap(&[0, 1, 2, 3].map(|n| at!(won, &zero + n)), &[0, 1, 2, 3].map(|n| at!(sides, &zero + n, first)));
        let mut stays =
            both(differs(int64(&first), at!(winner)), apply(Op::Not, rules.overlap.passed(graph, &shared)?));
        let mut score = at!(carried[0], first);
        if let Some(softness) = rules.softness {
            let softness = require_scalar(graph, softness, Type::F32, "the softness")?;
            let rate = choose(less(number(&score, 0), &softness), number(&score, -0.5) / softness, number(&score, 0));
            score = score * apply(Op::Exp, rate * shared.clone() * shared);
            stays = both(&stays, &counts(graph, &score)?);
        }
        let left = graph.compute(list, choose(stays, score, gone.clone()))?;
        let best = best(graph, &left)?;
        let any = graph.compute(&[], differs(at!(best), &lowest))?;
        Ok(Step { proceed: graph.define_condition(&any)?, carried: vec![left, best], stacked: Vec::new() })
    })?;
    Ok(())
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
