//! The greatest or least elements of rows, without sorting the rest.
//!
//! The `k` least keys lie in the `k` blocks whose own least keys are least. So a row is narrowed to its blocks' least
//! keys, perhaps several times. On the way back, each level chooses only among the members of `k` blocks.

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::graph::expr::{apply, both, choose, either, equal, int64, less, min};
use crate::graph::subscript::{Subscript, at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::scan::{self, ScanMode};
use crate::{control, shape, slicing, sorting};

/// Up to this many keys are ranked by comparing all pairs, which takes vectors and threads as a merge sort does not.
const MOST_PAIRED: i64 = 1024;
/// Up to this `k`, ranking the members of small blocks at several levels is quicker than bisecting.
const FEW: i64 = 64;
/// A level ranks about this many keys at least. Fewer save little, and make more levels to compile.
const LEAST_RANKED: i64 = 64;
/// The size of a block where the length of a row or `k` is open.
const BLOCK: i64 = 32;

/// The keys of `[rows, n]` elements, and their `I32` positions in the rows that they were taken from.
struct Candidates {
    keys: Tensor,
    positions: Tensor,
}

/// Gives the positions `[rows, k]` of the candidates with the least keys. Of equal keys it takes the earlier.
type Choose = fn(&Candidates, &mut Graph, &Index) -> Result<Tensor>;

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
    let rows = graph.view(x, &[Index::product(&others), n.clone()], from)?;
    let key = |element: Expr| if largest { apply(Op::Not, sorting::key(element)) } else { sorting::key(element) };
    let picked = in_order(graph, &rows, &key, &shape[axis])?;

    let mut rest = map::identity(x.rank());
    let place = rest.remove(axis);
    let positions = graph.compute(&shape, at!(picked, map::flatten(&rest, &others), place).cast(Type::I64))?;
    let found = replacing(map::identity(x.rank()), axis, graph.load_each(&positions));
    Ok([graph.compute(&shape, fetch(x, found))?, positions])
}

/// The `I32` positions `[rows, k]` of the elements of `[rows, n]` that have the least keys, least first.
fn in_order(graph: &mut Graph, x: &Tensor, key: &dyn Fn(Expr) -> Expr, k: &Index) -> Result<Tensor> {
    let n = &x.shape[1];
    if graph.ranges.bounds(k).1 <= 1 || graph.ranges.bounds(n).1 <= LEAST_RANKED || graph.equal(k, n) {
        return lowest(graph, x, key, k, &[], Candidates::ranked);
    }
    let blocks = match (n.fixed(), k.fixed()) {
        (Some(n), Some(k)) if k <= FEW => {
            // Ranking a level costs about as much as one pass over the row.
            let block = 1 << (n.isqrt().max(LEAST_RANKED) / k).clamp(4, MOST_PAIRED / 2 / k).ilog2();
            let lengths = std::iter::successors(Some(n), |n| Some(n / block));
            let blocks: Vec<i64> = lengths.take_while(|n| 2 * n > 3 * k * block).map(|_| block).collect();
            return lowest(graph, x, key, &k.into(), &blocks, Candidates::ranked);
        }
        (Some(n), Some(k)) => Vec::from_iter((n / k >= 16).then(|| 1 << (n / k).isqrt().ilog2())),
        _ => vec![BLOCK],
    };
    let positions = lowest(graph, x, key, k, &blocks, Candidates::bisected)?;
    let keys = graph.compute(&positions.shape, key(at!(x, Index::axis(0), graph.load_each(&positions))))?;
    Candidates { keys, positions }.ranked(graph, k)
}

/// As [`in_order`], in the order that `choose` gives. `blocks` has the size of each level's.
fn lowest(
    graph: &mut Graph,
    x: &Tensor,
    key: &dyn Fn(Expr) -> Expr,
    k: &Index,
    blocks: &[i64],
    choose: Choose,
) -> Result<Tensor> {
    let (rows, n) = (&x.shape[0], &x.shape[1]);
    let [row, place, member] = std::array::from_fn(Index::axis);
    let from = |graph: &mut Graph, start: Index| -> Result<Candidates> {
        let (shape, place) = ([rows.clone(), n - &start], &place + start);
        let keys = graph.compute(&shape, key(at!(x, row, place)))?;
        Ok(Candidates { keys, positions: graph.compute(&shape, int64(place).cast(Type::I32))? })
    };
    let Some((&block, coarser)) = blocks.split_first() else { return choose(&from(graph, Index::ZERO)?, graph, k) };
    let (count, term) = (n / block, key(at!(x, row, &place * block + &member)));
    let bests = graph.reduce(&[rows.clone(), count.clone()], vec![block.into()], Op::Min, term, |best| best)?;
    let kept = graph.ranges.simplify(&k.lesser(&count));
    let chosen = lowest(graph, &bests, &|best| best, &kept, coarser, choose)?;

    let (shape, number) = ([rows.clone(), kept.clone(), block.into()], at!(chosen, row, place));
    let lookup = Lookup { value: number.clone().cast(Type::I64), extent: count.clone() };
    let element = x.look_up(vec![row.clone(), Index::from(Var::Lookup(0)) * block + &member], vec![lookup]);
    let position = number * int64(block).cast(Type::I32) + int64(&member).cast(Type::I32);
    // What follows the last whole block is always a candidate.
    let rest = from(graph, count * block)?;
    let mut joined = |value: Expr, rest: &Tensor| {
        let members = graph.compute(&shape, value)?;
        let members = shape::reshape(graph, &members, &[rows.clone(), &kept * block])?;
        slicing::concat(graph, &[&members, rest], 1)
    };
    let (keys, positions) = (joined(key(element), &rest.keys)?, joined(position, &rest.positions)?);
    choose(&Candidates { keys, positions }, graph, k)
}

impl Candidates {
    /// A [`Choose`] that puts the least first. The positions must ascend, unless there are few enough to pair.
    fn ranked(&self, graph: &mut Graph, k: &Index) -> Result<Tensor> {
        let Candidates { keys, positions } = self;
        let (shape, n) = ([keys.shape[0].clone(), k.clone()], &keys.shape[1]);
        let [row, place, other] = std::array::from_fn(Index::axis);
        let (key, position) = (at!(keys, row, other), at!(positions, row, other));
        let first = |graph: &mut Graph, is_it: Expr| {
            let term = choose(is_it, position.clone(), Expr::constant(Scalar::highest(Type::I32)));
            graph.reduce(&shape, vec![n.clone()], Op::Min, term, |first| first)
        };
        if graph.ranges.bounds(k).1 <= 1 {
            let best = graph.reduce(&shape, vec![n.clone()], Op::Min, key.clone(), |best| best)?;
            return first(graph, equal(&key, at!(best, row, place)));
        }
        if graph.ranges.bounds(n).1 <= MOST_PAIRED {
            let own = at!(keys, row, place);
            let before = either(less(&key, &own), both(equal(&key, &own), less(&position, at!(positions, row, place))));
            let ranks = graph.reduce(&keys.shape, vec![n.clone()], Op::Add, before.cast(Type::I32), |rank| rank)?;
            return first(graph, equal(at!(ranks, row, other), int64(&place).cast(Type::I32)));
        }
        let words = shape::unsqueeze(graph, keys, &[2])?;
        let order = sorting::order(graph, &words)?;
        graph.compute(&shape, at!(positions, row, at!(order, row, place)))
    }

    /// A [`Choose`] in linear time, which keeps the order of the positions. They must ascend.
    fn bisected(&self, graph: &mut Graph, k: &Index) -> Result<Tensor> {
        let Candidates { keys, positions } = self;
        let (rows, n, bits) = (&keys.shape[..1], &keys.shape[1], keys.ty.bits() as i64);
        let (row, key) = (Index::axis(0), graph.load_each(keys));
        let below = |graph: &mut Graph, bound: Expr, finish: &dyn Fn(Expr) -> Expr| {
            let term = less(&key, bound).cast(Type::I32);
            graph.reduce(rows, vec![n.clone()], Op::Add, term, |count| finish(count.cast(Type::I64)))
        };
        // The last key to take is the greatest number that fewer than `k` lie below.
        let start = graph.filled(rows, Scalar::lowest(keys.ty))?;
        let last = control::times(graph, &bits.into(), &[start], |graph, step, carried| {
            let bit = Expr::apply(Op::Shl, [int64(1), int64(-step.clone() + bits - 1)].map(|n| n.cast(keys.ty)));
            let (old, new) = (at!(carried[0], row), at!(carried[0], row) + bit);
            Ok(vec![below(graph, new.clone(), &|count| choose(less(count, int64(k)), new.clone(), old.clone()))?])
        })?;
        let last = at!(last[0], row);
        let wanted_ties = below(graph, last.clone(), &|count| int64(k) - count)?;

        // One scan counts the lesser keys in its upper half, and the ties in its lower.
        let tallies = choose(less(&key, &last), int64(1 << 32), equal(&key, &last).cast(Type::I64));
        let tallies = graph.compute(&keys.shape, tallies)?;
        let earlier = scan::cumulative(graph, &tallies, 1, Op::Add, ScanMode { exclusive: true, reverse: false })?;
        let [lesser, ties] = [(Op::Shr, 32), (Op::And, u32::MAX.into())]
            .map(|(op, by)| Expr::apply(op, [graph.load_each(&earlier), int64(by)]));
        // Every candidate writes to the next free slot, and the one that is taken writes there last.
        let slot = vec![Subscript::from(row.clone()), (lesser + min(ties, at!(wanted_ties, row))).into()];
        let taken = graph.variable(Type::I32, &[rows[0].clone(), k + 1])?;
        graph.ordered(taken.store(&keys.shape, slot, graph.load_each(positions)))?;
        graph.view(&taken.0, &[rows[0].clone(), k.clone()], map::identity(2))
    }
}
