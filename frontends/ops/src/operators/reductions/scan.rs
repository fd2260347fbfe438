//! Running totals along an axis.

use coco::index::map;
use coco::{Error, Expr, Index, Op, Result};

use crate::elementwise::{self, check_type};
use crate::graph::expr::{apply, choose, equal, int64, less, max};
use crate::graph::{Graph, Tensor};

/// The longest axis on which each total is a reduction of its own. That does more arithmetic, but in any order, and
/// totals of a shape's extents stay known.
const SHORT: i64 = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct ScanMode {
    /// Whether a total leaves out its own element.
    pub exclusive: bool,
    /// Whether the totals start at the far end.
    pub reverse: bool,
}

/// `op` has an identity.
pub fn cumulative(graph: &mut Graph, x: &Tensor, axis: usize, op: Op, running: ScanMode) -> Result<Tensor> {
    let (ty, extent) = (check_type(x.ty, op)?.computed(), &x.shape[axis]);
    let identity = op.identity(ty).ok_or_else(|| Error::bug(format!("{op} has no identity")))?;
    let turned = |step: Index| if running.reverse { extent - 1 - step } else { step };
    let moved = |position: Index| {
        let mut at = map::identity(x.rank());
        at[axis] = position;
        at
    };
    let step = Index::axis(axis);
    if extent.fixed().is_some_and(|extent| extent <= SHORT) {
        let other = Index::axis(x.rank());
        let counts = less(int64(turned(other.clone())), int64(turned(step) + i64::from(!running.exclusive)));
        let term = choose(counts, graph.read(x, moved(other)), Expr::constant(identity));
        return graph.reduce(&x.shape, vec![extent.clone()], op, term, |total| total.cast(x.ty));
    }
    let (terms, totals) = (elementwise::cast(graph, x, ty)?, graph.variable(ty, &x.shape)?);
    let (here, before) = (moved(turned(step.clone())), moved(turned(step - 1)));
    let term = if running.exclusive {
        terms.load_or(before.clone(), identity, [axis])
    } else {
        graph.load(&terms, here.clone())
    };
    let total = Expr::apply(op, [totals.0.load_or(before, identity, [axis]), term]);
    graph.ordered(totals.store(&x.shape, here, total))?;
    let totals = graph.current(&totals)?;
    elementwise::cast(graph, &totals, x.ty)
}

/// The logarithms of the running sums of the exponentials, in a form that does not overflow.
pub fn log_cum_sum_exp(graph: &mut Graph, x: &Tensor, axis: usize) -> Result<Tensor> {
    let ty = check_type(x.ty, Op::Exp)?.computed();
    let (totals, here) = (graph.variable(ty, &x.shape)?, map::identity(x.rank()));
    let mut before = here.clone();
    before[axis] = Index::axis(axis) - 1;
    let (a, b) = (totals.0.load_or(before, coco::Scalar::lowest(ty), [axis]), graph.read(x, here.clone()));
    // Equal infinities have no difference.
    let distance = -apply(Op::Abs, a.clone() - b.clone());
    let distance = choose(equal(&a, &b), Expr::number(ty, 0.0), distance);
    let total = max(a, b) + crate::special::log1p(apply(Op::Exp, distance));
    graph.ordered(totals.store(&x.shape, here, total))?;
    let totals = graph.current(&totals)?;
    elementwise::cast(graph, &totals, x.ty)
}
