//! A stable sort, which compares integer keys so that NaNs have a place, and the search of what is sorted.

use coco::index::map;
use coco::{Accumulator, Expr, Index, Op, Result, Scalar, Type};

use crate::control;
use crate::graph::expr::{at_most, both, by_sign, choose, differs, either, equal, int64, less, min};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};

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

/// How often 1 must be doubled to reach `n`.
pub(crate) fn doublings(graph: &mut Graph, n: &Index) -> Result<Index> {
    if let Some(n) = n.fixed() {
        return Ok(i64::from((n.max(1) as u64).next_power_of_two().ilog2()).into());
    }
    let needed = less(Expr::apply(Op::Shl, [int64(1), int64(Index::axis(0))]), int64(n)).cast(Type::I64);
    let count = graph.reduce(&[], vec![48.into()], Op::Add, needed, |count| count)?;
    graph.define_count(&count, &48.into())
}

/// For each point of `shape`, how many of `n` items it has `passed`, as `I64`. Those come before all the others.
pub(crate) fn search(graph: &mut Graph, shape: &[Index], n: &Index, passed: impl Fn(Expr) -> Expr) -> Result<Tensor> {
    let (steps, count) = (doublings(graph, &(n + 1))?, Expr::acc(0, Type::I64));
    let more = count.clone() + Expr::apply(Op::Shl, [int64(1), int64(&steps - 1 - Index::axis(shape.len()))]);
    let more = min(more, int64(n));
    let update = choose(passed(more.clone() - int64(1)), more, count.clone());
    graph.evaluate(shape, vec![steps], vec![Accumulator { init: int64(0), update }], count)
}

/// For keys of shape `[rows, n, width]`, the positions `[rows, n]` in ascending order. Each item's `width` keys
/// compare as the letters of a word do.
///
/// Each pass merges pairs of sorted runs. It records how many of a pair's items so far came from its first run.
pub(crate) fn order(graph: &mut Graph, keys: &Tensor) -> Result<Tensor> {
    let (shape, n) = (&keys.shape[..2], &keys.shape[1]);
    let (row, place) = (Index::axis(0), Index::axis(1));
    let unsorted = graph.compute(shape, int64(&place))?;
    let passes = doublings(graph, n)?;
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
