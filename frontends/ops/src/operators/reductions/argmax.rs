//! Where along an axis the greatest or the least element lies.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Type};

use crate::elementwise::cast;
use crate::graph::expr::{choose, differs, either, equal};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};
use crate::shape::squeeze;

/// `op` is `Max` or `Min`. Of equal elements the first counts, or with `last` the last; a NaN beats every number.
/// `keep` leaves the axis in place with extent 1.
pub fn find(graph: &mut Graph, x: &Tensor, op: Op, axis: usize, keep: bool, last: bool, ty: Type) -> Result<Tensor> {
    ensure!(ty.is_integer(), "positions cannot have {ty} elements");
    graph.require_order(&Index::ONE, &x.shape[axis], "the axis is empty")?;
    let x = cast(graph, x, if x.ty == Type::Bool { Type::U8 } else { x.ty })?;
    // Two plain reductions take vectors, which one of pairs does not.
    let best = reduce(graph, &x, Reduction::Fold(op), &[axis], true)?;
    let mut at = map::identity(x.rank());
    let wanted = graph.read(&best, at.clone());
    at[axis] = Index::axis(x.rank());
    let element = graph.read(&x, at);
    let hit = either(equal(&element, wanted), differs(element.clone(), element));
    let narrow = if graph.ranges.bounds(&x.shape[axis]).1 <= i32::MAX.into() { Type::I32 } else { Type::I64 };
    let (pick, none) = if last { (Op::Max, Index::ZERO) } else { (Op::Min, &x.shape[axis] - 1) };
    let term = choose(hit, Expr::index(Index::axis(x.rank())).cast(narrow), Expr::index(none).cast(narrow));
    let found = graph.reduce(&best.shape, vec![x.shape[axis].clone()], pick, term, |found| found.cast(ty))?;
    if keep { Ok(found) } else { squeeze(graph, &found, Some(&[axis as i64])) }
}

/// One at the first greatest element along the axis, and zero elsewhere.
pub fn hardmax(graph: &mut Graph, x: &Tensor, axis: usize) -> Result<Tensor> {
    let found = find(graph, x, Op::Max, axis, true, false, Type::I64)?;
    let mut at = map::identity(x.rank());
    let place = Expr::index(std::mem::replace(&mut at[axis], Index::ZERO));
    graph.compute(&x.shape, equal(graph.load(&found, at), place).cast(x.ty))
}
