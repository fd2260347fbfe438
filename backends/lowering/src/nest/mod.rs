//! Building loop nests: what the planners of every device share once they have chosen one.

pub mod attention;
mod chain;
mod stream;
mod tiling;

use coco::expr::Access;
use coco::index::{Var, map};
use coco::{Bag, Eval, Expr, Function, Group, Index, Layout, Loop, ObjectId, Ranges, Role, Type};

pub use chain::{Chain, Shared, bag_axis};
pub use stream::Stream;
pub use tiling::{Cut, Span, Tiling};

/// Adds Evals and loops to a Group, in order.
pub struct Nester<'a> {
    pub function: &'a mut Function,
    pub group: Group,
}

impl<'a> Nester<'a> {
    pub fn new(function: &'a mut Function, tiles: Vec<Index>) -> Self {
        Nester { function, group: Group::new(tiles, Vec::new()) }
    }

    /// The ranges of the dimensions and of the counters so far.
    pub fn ranges(&self) -> Ranges {
        Ranges { tiles: self.group.counters(), ..self.function.ranges() }
    }

    /// A new bag that stays row-major.
    pub fn bag(&mut self, ty: Type, shape: Vec<Index>, role: Role) -> ObjectId {
        let layout = Some(Layout { order: (0..shape.len()).collect() });
        let bag = self.function.add_bag(Bag { layout, ..Bag::new(ty, shape, role) });
        self.function.add_whole(bag)
    }

    /// An Eval without a reduction that stores the value in the first `extents` elements of the object.
    pub fn fill(&self, object: ObjectId, extents: Vec<Index>, value: Expr) -> Eval {
        let store = Access { object, indices: map::identity(extents.len()) };
        Eval { extents, store, ..Eval::new(self.function, object, value) }
    }

    /// Adds the Eval, with its indices simplified.
    pub fn push(&mut self, eval: Eval) {
        let (outer, axes) = (self.ranges(), map::identity(eval.axes().len()));
        let simple =
            eval.with_axes(outer.simplify_all(&eval.extents), outer.simplify_all(&eval.reduction), &axes, &outer);
        self.group.evals.push(Eval { schedule: eval.schedule, ..simple });
    }

    /// Starts a loop around the Evals that come before it is closed, and gives its counter.
    pub fn open(&mut self, steps: &Index) -> Index {
        let (steps, first) = (self.ranges().simplify(steps), self.group.evals.len());
        self.group.loops.push(Loop { steps, evals: first..first });
        Var::Tile(self.group.counter(self.group.loops.len() - 1)).into()
    }

    pub fn close(&mut self) {
        let innermost = self.group.loops.iter_mut().rfind(|each| each.evals.is_empty()).expect("a loop is open");
        innermost.evals.end = self.group.evals.len();
    }

    /// A loop around the Evals that `body` adds, unless it has one step.
    pub fn repeat(&mut self, steps: &Index, body: impl FnOnce(&mut Self, Index)) {
        if self.ranges().simplify(steps).is(1) {
            return body(self, Index::ZERO);
        }
        let counter = self.open(steps);
        body(self, counter);
        self.close();
    }
}

/// 1 where the index is at least `least`, and otherwise 0.
pub fn at_least(index: &Index, least: i64) -> Index {
    (index - (least - 1)).greater(0).lesser(1)
}
