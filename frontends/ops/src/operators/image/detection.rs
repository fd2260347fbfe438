//! The last stage of a single-shot detector: decodes boxes against their anchors, and keeps the best.

use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::common_type;
use crate::graph::expr::{apply, at_most, both, choose, int64, less, max, min, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::nms::{self, Suppression, Threshold};
use crate::selection;

#[derive(Clone, Copy, Debug)]
pub enum Selection {
    /// Each class is suppressed on its own, and keeps at most this many boxes.
    EachClass(i64),
    /// Boxes are suppressed by their best scores, and each is reported with this many classes.
    BestClasses(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Detector {
    /// Without the background, whose score may come first.
    pub classes: i64,
    pub detections: i64,
    pub selection: Selection,
    pub least_score: f32,
    pub most_overlap: f32,
    /// What divides a box's encoded y, x, height and width.
    pub scales: [f32; 4],
}

/// `[1, n, 4]` corners. An encoding may have more than four numbers.
fn decode(graph: &mut Graph, encoded: &Tensor, anchors: &Tensor, scales: [f32; 4]) -> Result<Tensor> {
    let scales = graph.list(Type::F32, &[4], scales.map(Into::into))?;
    let (item, along) = (Index::axis(1), Index::axis(2) % 2);
    let [shift, growth] = [0, 2].map(|n| at!(encoded, Index::ZERO, item, &along + n) / at!(scales, &along + n));
    let [centre, size] = [0, 2].map(|n| at!(anchors, item, &along + n));
    let first = less(int64(Index::axis(2)), int64(2));
    let value = choose(first, shift * size.clone() + centre, apply(Op::Exp, growth) * size);
    let centred = graph.compute(&[Index::ONE, anchors.shape[0].clone(), 4.into()], value)?;
    nms::corners(graph, &centred)
}

/// The boxes, classes and scores of the detections, with zeros after them, and their count. All are `F32`.
pub fn detect(graph: &mut Graph, [encoded, scores, anchors]: [&Tensor; 3], detector: Detector) -> Result<[Tensor; 4]> {
    let Detector { classes, detections, selection, .. } = detector;
    let (Selection::EachClass(each) | Selection::BestClasses(each)) = selection;
    ensure!(common_type([encoded, scores, anchors])? == Type::F32, "its operands have {} elements", scores.ty);
    ensure!(classes > 0 && each > 0 && detections >= 0, "a number of classes or of detections is too small");
    let n = &anchors.expect_rank(2, "the anchors")?.shape[0];
    graph.require_order(&Index::ONE, n, "there are no anchors")?;
    graph.require_equal(&anchors.shape[1], &4.into(), "an anchor is not four numbers")?;
    for (tensor, least) in [(encoded, 4), (scores, classes)] {
        graph.require_equal(&tensor.expect_rank(3, "an operand")?.shape[0], &Index::ONE, "the batch size is not 1")?;
        graph.require_equal(&tensor.shape[1], n, "an operand has another number of boxes than the anchors")?;
        graph.require_order(&least.into(), &tensor.shape[2], "an operand has too few numbers for each box")?;
    }
    let boxes = decode(graph, encoded, anchors, detector.scales)?;
    let (zero, place, background) = (Index::ZERO, Index::axis(1), &scores.shape[2] - classes);
    let from = vec![zero.clone(), Index::axis(2), &place + background];
    let scores = graph.view(scores, &[Index::ONE, classes.into(), n.clone()], from)?;
    let (score, overlap) =
        (graph.scalar(Type::F32, detector.least_score.into())?, graph.scalar(Type::F32, detector.most_overlap.into())?);
    let rules = |limit: i64| Suppression {
        limit: limit.into(),
        score: Some(Threshold::AtLeast(&score)),
        overlap: Threshold::Above(&overlap),
        softness: None,
    };

    // The box and the class of each slot of the results, and whether the slot is in use.
    let (slots, item, class, used, counted);
    if let Selection::EachClass(_) = selection {
        let each = each.min(detections).max(1);
        let kept = nms::suppress(graph, &boxes, &scores, &rules(each))?;
        let (own, rank) = (&place / each, &place % each);
        let found = at_most(int64(0), at!(kept.numbers, zero, own, rank));
        let ranked = choose(found, at!(kept.scores, zero, own, rank), Expr::number(Type::F32, f64::NEG_INFINITY));
        let ranked = graph.compute(&[Index::ONE, (classes * each).into()], ranked)?;
        let most = detections.min(classes * each);
        let [_, best] = selection::top_k(graph, &ranked, 1, &most.max(1).into(), true)?;
        let best = at!(best, zero, place.lesser(most.max(1) - 1));
        (slots, class) = (detections, best.clone() / int64(each));
        item = at!(kept.numbers, zero, class, Expr::apply(Op::Rem, [best, int64(each)]));
        used = both(less(int64(&place), int64(most)), at_most(int64(0), &item));
        counted = used.clone();
    } else {
        let most = each.min(classes);
        let term = at!(scores, zero, Index::axis(3), Index::axis(2));
        let best =
            graph.reduce(&[Index::ONE, Index::ONE, n.clone()], vec![classes.into()], Op::Max, term, |best| best)?;
        let kept = nms::suppress(graph, &boxes, &best, &rules(detections))?;
        let winner = max(at!(kept.numbers, zero, zero, Index::axis(0)), int64(0));
        let own = graph.compute(&[detections.into(), classes.into()], at!(scores, zero, place, winner))?;
        let [_, ranked] = selection::top_k(graph, &own, 1, &most.into(), true)?;
        let (detection, rank) = (&place / each, &place % each);
        (slots, item) = (detections * each, at!(kept.numbers, zero, zero, detection));
        class = at!(ranked, detection, min(int64(&rank), int64(most - 1)));
        used = both(less(int64(&rank), int64(most)), at_most(int64(0), &item));
        counted = both(&used, less(int64(rank), int64(1)));
    }
    let (shape, item) = ([Index::ONE, slots.into(), 4.into()], max(&item, int64(0)));
    let or_zero = |value: Expr| choose(used.clone(), value.clone(), number(&value, 0));
    Ok([
        graph.compute(&shape, or_zero(at!(boxes, zero, item, Index::axis(2))))?,
        graph.compute(&shape[..2], or_zero(class.clone().cast(Type::F32)))?,
        graph.compute(&shape[..2], or_zero(at!(scores, zero, class, item)))?,
        graph.reduce(&shape[..1], vec![slots.into()], Op::Add, counted.cast(Type::F32), |count| count)?,
    ])
}
