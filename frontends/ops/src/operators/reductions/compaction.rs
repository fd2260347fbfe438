//! Keeps some elements of a tensor, so that the result's shape depends on the data.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::graph::expr::{choose, differs, equal, int64, number};
use crate::graph::subscript::{at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::scan::{self, ScanMode};
use crate::scatter::{self, Combine, Scatter};
use crate::{shape, sorting};

/// The row-major numbers of the elements that are not zero, ascending.
pub(crate) fn positions(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    if let Ok(known) = graph.numbers(x, "the condition") {
        let kept = (0..).zip(known).filter(|(_, value)| value.to_f64() != 0.0);
        let kept: Vec<Scalar> = kept.map(|(position, _)| Scalar::from_int(Type::I64, position)).collect();
        return graph.list(Type::I64, &[kept.len() as i64], kept);
    }
    let (n, place) = (x.elements(), Index::axis(0));
    let element = graph.read(x, map::unflatten(&place, &x.shape));
    let flags = graph.compute(std::slice::from_ref(&n), differs(&element, number(&element, 0)).cast(Type::I64))?;
    let count = graph.reduce(&[], vec![n.clone()], Op::Add, at!(flags, place), |count| count)?;
    let slots = scan::cumulative(graph, &flags, 0, Op::Add, ScanMode { exclusive: true, reverse: false })?;
    // Every element writes to the next free slot, and the one that is kept writes there last.
    let kept = graph.variable(Type::I64, &flags.shape)?;
    graph.ordered(kept.store(&flags.shape, vec![at!(slots, place)], int64(&place)))?;
    let count = graph.define_count(&count, &n)?;
    graph.view(&kept.0, &[count], map::identity(1))
}

/// As [`positions`], for a list in which few are true. It looks one by one only at the blocks that hold any.
pub(crate) fn sparse_positions(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    const BLOCK: i64 = 16;
    let (n, place, member) = (&x.shape[0], Index::axis(0), Index::axis(1));
    let padded = x.load_or(vec![place.clone()], false.into(), [0]).cast(Type::I32);
    let padded = graph.compute(&[n.div_ceil(BLOCK) * BLOCK], padded)?;
    let padded = shape::reshape(graph, &padded, &[n.div_ceil(BLOCK), BLOCK.into()])?;
    let any = graph.reduce(&padded.shape[..1], vec![BLOCK.into()], Op::Max, at!(padded, place, member), |any| any)?;
    let blocks = positions(graph, &any)?;
    let members = take(graph, &padded, 0, &blocks)?;
    let found = positions(graph, &members)?;
    let [block, offset] = [Op::Div, Op::Rem].map(|op| Expr::apply(op, [at!(found, place), int64(BLOCK)]));
    graph.compute(&found.shape, at!(blocks, block) * int64(BLOCK) + offset)
}

/// The coordinates of the elements that are not zero, as `[rank, count]`.
pub fn nonzero(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let numbers = positions(graph, x)?;
    let number = graph.load(&numbers, vec![Index::axis(1)]);
    let coordinate = (0..x.rank()).fold(int64(0), |others, axis| {
        let steps = number.clone() / int64(Index::product(&x.shape[axis + 1..]));
        let own = Expr::apply(Op::Rem, [steps, int64(&x.shape[axis])]);
        choose(equal(int64(Index::axis(0)), int64(axis as i64)), own, others)
    });
    graph.compute(&[(x.rank() as i64).into(), numbers.shape[0].clone()], coordinate)
}

/// The slices along the axis at these positions.
fn take(graph: &mut Graph, x: &Tensor, axis: usize, positions: &Tensor) -> Result<Tensor> {
    let mut shape = x.shape.clone();
    shape[axis] = positions.shape[0].clone();
    let position = graph.load(positions, vec![Index::axis(axis)]);
    graph.compute(&shape, fetch(x, replacing(map::identity(x.rank()), axis, position)))
}

/// The tensor and the axis, or else the flattened tensor and its only axis.
fn along(graph: &mut Graph, x: &Tensor, axis: Option<i64>) -> Result<(Tensor, usize)> {
    match axis {
        Some(axis) => Ok((x.clone(), x.axis(axis)?)),
        None => Ok((shape::reshape(graph, x, &[x.elements()])?, 0)),
    }
}

/// The slices for which the condition holds. It counts as false past its end.
pub fn compress(graph: &mut Graph, x: &Tensor, condition: &Tensor, axis: Option<i64>) -> Result<Tensor> {
    let (x, axis) = along(graph, x, axis)?;
    let length = condition.expect_rank(1, "the condition")?.shape[0].lesser(&x.shape[axis]);
    let condition = if length == condition.shape[0] {
        condition.clone()
    } else {
        graph.view(condition, &[length], map::identity(1))?
    };
    let kept = positions(graph, &condition)?;
    take(graph, &x, axis, &kept)
}

/// The distinct slices along an axis. All but `values` are lists of `I64`.
pub struct Unique {
    pub values: Tensor,
    /// Where each first occurs.
    pub firsts: Tensor,
    /// Which of them each of the operand's slices is.
    pub numbers: Tensor,
    pub counts: Tensor,
}

/// They come ascending if `sorted`, and otherwise as they first occur.
pub fn unique(graph: &mut Graph, x: &Tensor, axis: Option<i64>, sorted: bool) -> Result<Unique> {
    let (x, axis) = along(graph, x, axis)?;
    let mut others = x.shape.clone();
    let (list, place, zero) = ([others.remove(axis)], Index::axis(0), Index::ZERO);
    let mut from = map::unflatten(&Index::axis(2), &others);
    from.insert(axis, Index::axis(1));
    let keys =
        graph.compute(&[Index::ONE, list[0].clone(), Index::product(&others)], sorting::key(graph.load(&x, from)))?;
    let order = sorting::order(graph, &keys)?;
    let item = at!(order, zero, place);

    // Equal slices now form runs. The sort is stable, so each run's head is the first occurrence.
    let letter = |item: Expr| at!(keys, zero, item, Index::axis(1));
    let change = differs(letter(item.clone()), letter(at!(order, zero, (&place - 1).greater(0))));
    let heads =
        graph.reduce(&list, vec![keys.shape[2].clone()], Op::Or, change, |new| choose(new, int64(&place), int64(0)))?;
    let heads = scan::cumulative(graph, &heads, 0, Op::Max, ScanMode::default())?;
    let leaders = graph.variable(Type::I64, &list)?;
    graph.ordered(leaders.store(&list, vec![item.clone()], at!(order, zero, at!(heads, place))))?;
    let leaders = graph.current(&leaders)?;

    let items = graph.compute(&list, if sorted { item } else { int64(&place) })?;
    let leads = graph.compute(&list, equal(at!(leaders, at!(items, place)), at!(items, place)))?;
    let kept = positions(graph, &leads)?;
    let firsts = take(graph, &items, 0, &kept)?;
    let ranks = graph.compute(&firsts.shape, int64(&place))?;
    let ranks = scatter::spread(graph, &list, &firsts, &ranks)?;
    let numbers = take(graph, &ranks, 0, &leaders)?;

    let zeros = graph.filled(&list, Scalar::zero(Type::I64))?;
    let ones = graph.filled(&list, Scalar::one(Type::I64))?;
    let counts = Scatter::new(&zeros, &ones, Combine::With(Op::Add)).at(graph, &[at!(leaders, place).into()])?;
    Ok(Unique { values: take(graph, &x, axis, &firsts)?, counts: take(graph, &counts, 0, &firsts)?, firsts, numbers })
}
