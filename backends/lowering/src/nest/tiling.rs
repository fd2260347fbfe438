//! Turning a chain whose axes are cut into a Group.

use coco::expr::{Access, Form, Load};
use coco::index::{Var, map};
use coco::{Bag, Eval, Expr, Function, Group, Index, Role};

use super::{Nester, bag_axis};

/// Tile `t` needs an Eval's steps from `step * t + low` up to `step * t + high`.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub step: i64,
    pub low: i64,
    pub high: i64,
}

impl Span {
    /// Whether the tiles divide the steps among them.
    pub fn is_band(&self) -> bool {
        (self.low, self.high) == (0, self.step)
    }

    pub fn height(&self) -> i64 {
        self.high - self.low
    }

    /// The steps that the tile before needs too.
    pub fn halo(&self) -> i64 {
        (self.height() - self.step).max(0)
    }
}

/// A shared axis that becomes an axis of the tiles.
pub struct Cut {
    /// Its number in each Eval.
    pub axes: Vec<usize>,
    pub tiles: Index,
    pub spans: Vec<Span>,
}

pub struct Tiling {
    pub positions: Vec<usize>,
    pub evals: Vec<Eval>,
    /// Only the last has spans that are no bands.
    pub cuts: Vec<Cut>,
    /// The Evals whose results become locals.
    pub locals: Vec<usize>,
}

impl Tiling {
    /// Where there are halos the Group slides, and such a local is a ring: each tile adds the steps that it lacks.
    pub fn group(&self, function: &mut Function) -> Group {
        let mut evals = self.evals.clone();
        self.locals.iter().for_each(|&writer| self.make_local(function, &mut evals, writer));
        let mut nester = Nester::new(function, self.cuts.iter().map(|cut| cut.tiles.clone()).collect());
        nester.group.slides = self.cuts.iter().flat_map(|cut| &cut.spans).any(|span| span.halo() > 0);
        for (member, eval) in evals.iter().enumerate() {
            let (mut extents, mut axes) = (eval.extents.clone(), map::identity(eval.axes().len()));
            let mut steps = (Index::ONE, None);
            for (n, cut) in self.cuts.iter().enumerate() {
                let (axis, span) = (cut.axes[member], cut.spans[member]);
                let origin = Index::from(Var::Tile(n)) * span.step;
                if span.is_band() {
                    extents[axis] = (&extents[axis] - &origin).lesser(span.step);
                    if cut.tiles != eval.extents[axis].div_ceil(span.step) {
                        extents[axis] = extents[axis].greater(0);
                    }
                    axes[axis] = Index::axis(axis) + origin;
                } else {
                    let kept = (Index::ONE - Index::from(Var::Tile(self.cuts.len()))) * span.halo();
                    axes[axis] = (&origin + span.low + kept).greater(0);
                    steps = (((origin + span.high).lesser(&extents[axis]) - &axes[axis]).greater(0), Some(axis));
                    extents[axis] = Index::ONE;
                }
            }
            nester.repeat(&steps.0, |nester, step| {
                steps.1.into_iter().for_each(|axis| axes[axis] = &axes[axis] + &step);
                let (outer, reduction) = (nester.ranges(), eval.reduction.iter().map(|it| it.at(&axes)).collect());
                nester.group.evals.push(eval.with_axes(outer.simplify_all(&extents), reduction, &axes, &outer));
            });
        }
        nester.group
    }

    fn make_local(&self, function: &mut Function, evals: &mut [Eval], writer: usize) {
        let (store, old) = (evals[writer].store.clone(), function[evals[writer].store.object].bag);
        let mut bag = Bag { role: Role::Local, ..function[old].clone() };
        let mut place = map::identity(bag.shape.len());
        for (n, cut) in self.cuts.iter().enumerate() {
            let at = bag_axis(function, &store, cut.axes[writer]).expect("a local has every shared axis");
            let span = cut.spans[writer];
            bag.shape[at] = span.height().into();
            place[at] = match span.is_band() {
                true => Index::axis(at) - Index::from(Var::Tile(n)) * span.step,
                false => Index::axis(at) % span.height(),
            };
        }
        let bag = function.add_bag(bag);
        let object = function.add_whole(bag);
        let local = |access: &Access| Access { object, indices: map::apply(&place, &function.coordinates(access)) };
        evals[writer].store = local(&store);
        for eval in evals {
            eval.replace_loads(|load| {
                let access = (function[load.access.object].bag == old).then(|| local(&load.access))?;
                Some(Expr::new(Form::Load(Load { access, ..load.clone() })))
            });
        }
    }
}
