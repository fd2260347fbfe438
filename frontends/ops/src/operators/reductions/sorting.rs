//! Stable sorts, and the choice of the greatest or least elements. Both compare integer keys, so NaNs have a place.

use coco::index::map;
use coco::{Accumulator, Expr, Index, Op, Result, Scalar, Type};

use crate::graph::expr::{at_most, both, by_sign, choose, differs, either, equal, int64, less, max, min};
use crate::graph::subscript::{at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::{control, shape};

/// Up to this many elements are picked by a search each. One search costs about a third of a pass of the merge sort.
const FEW: i64 = 24;
/// A row is first narrowed to its best blocks if it is this many times as long as the result, and not short.
const SPARSE: i64 = 16;
const SHORT: i64 = 256;
/// The size of those blocks where the row's length is open.
const BLOCK: i64 = 32;

/// A signed integer that orders as the element does. The two zeros are equal, and NaN is the greatest.
pub(crate) fn key(element: Expr) -> Expr {
    let ty = element.ty().computed();
    let (x, signed) = (element.cast(ty), if ty.bits() == 64 { Type::I64 } else { Type::I32 });
    let (lowest, highest) = (Expr::constant(Scalar::lowest(signed)), Expr::constant(Scalar::highest(signed)));
    let bits = || Expr::apply(Op::Bitcast(signed), [x.clone()]);
    match ty {
        Type::F32 | Type::F64 => choose(differs(&x, &x), highest, by_sign(&bits(), lowest - bits(), bits())),
        Type::U32 | Type::U64 => Expr::apply(Op::Xor, [bits(), lowest]),
        _ => x.cast(signed),
    }
}

/// For keys of shape `[rows, n, width]`, the positions `[rows, n]` in ascending order. Each item's `width` keys
/// compare as the letters of a word do.
///
/// Each pass merges pairs of sorted runs. It records how many of a pair's items so far came from its first run.
pub(crate) fn order(graph: &mut Graph, keys: &Tensor) -> Result<Tensor> {
    let (shape, n) = (&keys.shape[..2], &keys.shape[1]);
    let (row, place) = (Index::axis(0), Index::axis(1));
    let unsorted = graph.compute(shape, int64(&place))?;
    let passes = match n.fixed() {
        Some(n) => i64::from((n.max(1) as u64).next_power_of_two().ilog2()).into(),
        None => {
            let needed = less(Expr::apply(Op::Shl, [int64(1), int64(Index::axis(0))]), int64(n)).cast(Type::I64);
            let passes = graph.reduce(&[], vec![48.into()], Op::Add, needed, |passes| passes)?;
            graph.define_count(&passes, &48.into())?
        }
    };
    let mut sorted = control::times(graph, &passes, &[unsorted], |graph, pass, carried| {
        let (order, taken) = (&carried[0], graph.variable(Type::I64, shape)?);
        let run = Expr::apply(Op::Shl, [int64(1), int64(pass)]);
        let start = Expr::apply(Op::And, [int64(&place), -(run.clone() + run.clone())]);
        let middle = min(&(start.clone() + run.clone()), int64(n));
        let end = min(&(middle.clone() + run.clone()), int64(n));
        let earlier = taken.0.load_or(vec![row.clone(), &place - 1], Scalar::zero(Type::I64), [1]);
        let earlier = choose(equal(&start, int64(&place)), int64(0), earlier);
        let (left, right) = (start + earlier.clone(), int64(&place) + run - earlier.clone());

        let letter = |head: &Expr| at!(keys, row, at!(order, row, min(head, int64(n - 1))), Index::axis(2));
        let (a, b, verdict) = (letter(&left), letter(&right), Expr::acc(0, Type::I32));
        let sign = less(&b, &a).cast(Type::I32) - less(&a, &b).cast(Type::I32);
        let zero = Expr::number(Type::I32, 0.0);
        let compare = Accumulator { init: zero.clone(), update: choose(equal(&verdict, &zero), sign, verdict.clone()) };
        let from_left = both(less(&left, &middle), either(at_most(&end, &right), at_most(&verdict, &zero)));
        let store = taken.store(taken.shape(), map::identity(2), earlier.clone() + from_left.cast(Type::I64));
        graph.ordered(store.reducing(vec![keys.shape[2].clone()], vec![compare]))?;

        let source = choose(less(&earlier, at!(taken.0, row, place)), left, right);
        Ok(vec![graph.compute(shape, at!(order, row, source))?])
    })?;
    Ok(sorted.remove(0))
}

/// The positions `[rows, k]` of the least keys of `[rows, n]`, in order. Of equal keys the earlier comes first.
fn lowest(graph: &mut Graph, keys: &Tensor, k: &Index) -> Result<Tensor> {
    let block = match (keys.shape[1].fixed(), k.fixed()) {
        (_, Some(0 | 1)) => None,
        (Some(n), Some(k)) => {
            (n > SHORT && n / k >= SPARSE).then(|| ((n / k).isqrt() as u64).next_power_of_two() as i64)
        }
        _ => (!graph.equal(k, &keys.shape[1])).then_some(BLOCK),
    };
    let Some(block) = block else { return lowest_of_all(graph, keys, k) };

    // The k least keys lie in the k blocks whose own least keys are least.
    let (rows, blocks) = (keys.shape[0].clone(), keys.shape[1].div_ceil(block));
    let (row, place, highest) = (Index::axis(0), Index::axis(1), Scalar::highest(keys.ty));
    let member = keys.load_or(vec![row.clone(), &place * block + Index::axis(2)], highest, [1]);
    let bests = graph.reduce(&[rows.clone(), blocks.clone()], vec![block.into()], Op::Min, member, |best| best)?;
    let kept = graph.ranges.simplify(&k.lesser(blocks));
    let chosen = lowest_of_all(graph, &bests, &kept)?;
    let ascending = lowest_of_all(graph, &chosen, &kept)?;
    let starts = graph.compute(&chosen.shape, at!(chosen, row, at!(ascending, row, place)) * int64(block))?;

    // What lies past the row's end comes last and has the highest key, so it is never picked.
    let (source, last) = (at!(starts, row, &place / block) + int64(&place % block), int64(&keys.shape[1] - 1));
    let candidate = choose(less(&last, &source), Expr::constant(highest), at!(keys, row, min(&source, &last)));
    let candidates = graph.compute(&[rows, (kept * block).greater(k)], candidate)?;
    let picked = lowest_of_all(graph, &candidates, k)?;
    let [number, offset] = [Op::Div, Op::Rem].map(|op| Expr::apply(op, [at!(picked, row, place), int64(block)]));
    graph.compute(&picked.shape, at!(starts, row, number) + offset)
}

/// As [`lowest`], without narrowing.
fn lowest_of_all(graph: &mut Graph, keys: &Tensor, k: &Index) -> Result<Tensor> {
    let (shape, n) = ([keys.shape[0].clone(), k.clone()], &keys.shape[1]);
    let (row, place, other) = (Index::axis(0), Index::axis(1), Index::axis(2));
    let key = at!(keys, row, other);
    if k.is(0) {
        return graph.compute(&shape, int64(0));
    }
    if k.is(1) {
        let best = graph.reduce(&shape, vec![n.clone()], Op::Min, key.clone(), |best| best)?;
        let position = choose(equal(&key, at!(best, row, place)), int64(other), int64(n - 1));
        return graph.reduce(&shape, vec![n.clone()], Op::Min, position, |first| first);
    }
    if graph.ranges.bounds(k).1 > FEW {
        let words = shape::unsqueeze(graph, keys, &[2])?;
        let order = order(graph, &words)?;
        return graph.view(&order, &shape, map::identity(2));
    }
    // Each search finds the best of what comes after the last one's find.
    let picked = graph.variable(Type::I64, &shape)?;
    let last = picked.0.load_or(vec![row.clone(), &place - 1], Scalar::from_int(Type::I64, -1), [1]);
    let floor = by_sign(&last, Expr::constant(Scalar::lowest(keys.ty)), at!(keys, row, max(&last, int64(0))));
    let (best, found) = (Expr::acc(0, keys.ty), Expr::acc(1, Type::I64));
    let later = either(less(&floor, &key), both(equal(&floor, &key), less(&last, int64(&other))));
    let better = both(&later, either(less(&key, &best), less(&found, int64(0))));
    let search = vec![
        Accumulator { init: Expr::number(keys.ty, 0.0), update: choose(better.clone(), key, best) },
        Accumulator { init: int64(-1), update: choose(better, int64(other), found.clone()) },
    ];
    graph.ordered(picked.store(picked.shape(), map::identity(2), found).reducing(vec![n.clone()], search))?;
    graph.current(&picked)
}

/// The `k` greatest or least elements along the axis, best first, and their `I64` positions. Of equal elements the
/// earlier comes first.
pub fn top_k(graph: &mut Graph, x: &Tensor, axis: usize, k: &Index, largest: bool) -> Result<[Tensor; 2]> {
    graph.require_order(&Index::ZERO, k, "k is negative")?;
    graph.require_order(k, &x.shape[axis], "k is more than the axis has")?;
    let (mut others, mut shape) = (x.shape.clone(), x.shape.clone());
    let n = others.remove(axis);
    shape[axis] = graph.ranges.simplify(&k.greater(0).lesser(&n));

    let mut from = map::unflatten(&Index::axis(0), &others);
    from.insert(axis, Index::axis(1));
    let ascending = key(graph.load(x, from));
    let keys = graph
        .compute(&[Index::product(&others), n], if largest { Expr::apply(Op::Not, [ascending]) } else { ascending })?;
    let picked = lowest(graph, &keys, &shape[axis])?;

    let mut rest = map::identity(x.rank());
    let place = rest.remove(axis);
    let positions = graph.view(&picked, &shape, vec![map::flatten(&rest, &others), place])?;
    let found = replacing(map::identity(x.rank()), axis, graph.load_each(&positions));
    Ok([graph.compute(&shape, fetch(x, found))?, positions])
}
