//! Turning a chain into line buffers: one loop, in which each Eval computes a row as soon as what it reads is there.
//!
//! An Eval computes its row `r` in the step `period * r + lag`. A local keeps only the rows that a reader still needs. They
//! move up before each new one, so that every address in it is fixed.

use coco::expr::{Access, Form, Guard, Load};
use coco::index::{Var, map};
use coco::{Accumulator, Bag, Eval, Expr, Function, Group, Index, ObjectId, Role, Type};

use super::chain::Link;
use super::{Chain, Nester, at_least, bag_axis};

#[derive(Clone, Copy)]
struct Pace {
    period: i64,
    lag: i64,
}

impl Pace {
    /// The latest row in this step, and a test of whether that is the row's own step. A test holds where it is positive.
    fn at(self, step: &Index) -> (Index, Index) {
        let since = step - self.lag;
        (&since / self.period, Index::ONE - &since % self.period)
    }
}

/// Where a local's rows lie.
#[derive(Clone, Copy)]
enum Lines {
    /// So many, in a bag of their own.
    Kept(i64),
    /// One that is read in the step that writes it, in this one of the bags that such rows share.
    Passing(usize),
}

pub struct Stream {
    pub positions: Vec<usize>,
    evals: Vec<Eval>,
    /// The axis of each Eval's rows. The last may be one of its reduction.
    axes: Vec<usize>,
    paces: Vec<Pace>,
    lines: Vec<Option<Lines>>,
    /// The type and the elements of each shared bag.
    shared: Vec<(Type, i64)>,
    /// The room that all its locals take.
    pub bytes: i64,
}

fn room(ty: Type, elements: i64) -> i64 {
    Bag::room(elements.saturating_mul(ty.bytes() as i64))
}

/// How many rows past its window's first the writer has come, when the reader runs.
fn lead(paces: &[Pace], link: &Link) -> i64 {
    (paces[link.reader].lag - paces[link.writer].lag).div_euclid(paces[link.writer].period)
}

impl Stream {
    /// Along the chain's first shared axis. `None` if an Eval's operands come at different rates.
    pub fn of(chain: &Chain) -> Option<Stream> {
        let (function, shared, ranges) = (chain.function, chain.shared.first()?, chain.function.ranges());
        let mut paces = vec![Pace { period: 1, lag: 0 }];
        for reader in 1..chain.evals.len() {
            let needed = |link: &Link| {
                let Pace { period, lag } = paces[link.writer];
                Pace { period: period * link.stride, lag: lag + period * link.high }
            };
            let mut needs = shared.links.iter().filter(|link| link.reader == reader).map(needed);
            let join = |a: Pace, b: Pace| (a.period == b.period).then(|| Pace { lag: a.lag.max(b.lag), ..a });
            let first = needs.next()?;
            let pace = needs.try_fold(first, join)?;
            paces.push(pace);
        }
        let most = |extent: &Index| ranges.bounds(extent).1.max(0);
        let (mut lines, mut bytes) = (vec![None; paces.len()], 0_i64);
        // Each with the last Eval that reads its present row.
        let mut bags: Vec<(Type, i64, usize)> = Vec::new();
        for writer in chain.locals() {
            let bag = &function[chain.written(writer)];
            let at = bag_axis(function, &chain.evals[writer].store, shared.axes[writer])?;
            let others = bag.shape.iter().enumerate().filter(|(axis, _)| *axis != at);
            let row = others.fold(1, |elements: i64, (_, extent)| elements.saturating_mul(most(extent)));
            let links = || shared.links.iter().filter(|link| link.writer == writer);
            let height = links().map(|link| lead(&paces, link) - link.low + 1).max()?;
            let is_at_once = |link: &Link| (paces[link.reader].lag - paces[writer].lag) % paces[writer].period == 0;
            if height > 1 || !links().all(is_at_once) || bag.bytes().fixed().is_none() {
                bytes = bytes.saturating_add(room(bag.ty, row.saturating_mul(height)));
                lines[writer] = Some(Lines::Kept(height));
                continue;
            }
            let number = bags.iter().position(|&(ty, _, last)| ty == bag.ty && last < writer).unwrap_or(bags.len());
            bags.resize(bags.len().max(number + 1), (bag.ty, 0, 0));
            bags[number] = (bag.ty, bags[number].1.max(row), links().map(|link| link.reader).max()?);
            lines[writer] = Some(Lines::Passing(number));
        }
        let last = chain.evals.last()?;
        if *shared.axes.last()? >= last.extents.len() {
            let results = last.extents.iter().fold(1, |count: i64, extent| count.saturating_mul(most(extent)));
            bytes = bytes.saturating_add(room(last.accumulators[0].init.ty(), results));
        }
        Some(Stream {
            positions: chain.positions.clone(),
            evals: chain.evals.iter().map(|&eval| eval.clone()).collect(),
            axes: shared.axes.clone(),
            paces,
            lines,
            bytes: bags.iter().fold(bytes, |bytes, &(ty, elements, _)| bytes.saturating_add(room(ty, elements))),
            shared: bags.into_iter().map(|(ty, elements, _)| (ty, elements)).collect(),
        })
    }

    pub fn group(&self, function: &mut Function) -> Group {
        let (mut nester, mut evals) = (Nester::new(function, Vec::new()), self.evals.clone());
        let shared = self.shared.iter().map(|&(ty, elements)| nester.bag(ty, vec![elements.into()], Role::Local));
        let shared: Vec<ObjectId> = shared.collect();
        let kept: Vec<_> = (0..evals.len()).map(|n| self.make_local(nester.function, &mut evals, n, &shared)).collect();
        let end = carry_sums(&mut nester, evals.last_mut().expect("it has Evals"), self.axes[self.axes.len() - 1]);
        let first = self.paces.iter().map(|pace| pace.lag).min().expect("it has Evals");
        let heights: Vec<Index> = evals.iter().zip(&self.axes).map(|(eval, &axis)| eval.axes()[axis].clone()).collect();
        let ends =
            self.paces.iter().zip(&heights).map(|(pace, height)| (height - 1) * pace.period + (pace.lag - first + 1));
        let step = nester.open(&ends.fold(Index::ZERO, |a, b| a.greater(b))) + first;
        for (n, eval) in evals.iter().enumerate() {
            let (row, is_due) = self.paces[n].at(&step);
            let is_due = is_due.lesser(within(&row, &heights[n]));
            // A row of padding has code of its own, so that no load tests for it.
            let (axis, loads) = (self.axes[n], eval.loads());
            let is_border = |guard: &&Guard| {
                eval.reduction.is_empty()
                    && guard.index.uses_axis(axis)
                    && !guard.index.any_var(&mut |var| var != Var::Axis(axis))
            };
            let Some(guard) = loads.iter().flat_map(|load| &load.guards).find(is_border) else {
                push_row(&mut nester, eval, axis, &row, &is_due);
                continue;
            };
            let holds = within(&guard.index.at(&vec![row.clone(); axis + 1]), &guard.extent);
            for (is_inside, test) in [(true, holds.clone()), (false, Index::ONE - holds)] {
                push_row(&mut nester, &decided(eval, guard, is_inside), axis, &row, &is_due.lesser(test));
            }
        }
        for ((pace, height), kept) in self.paces.iter().zip(&heights).zip(kept) {
            let (row, is_due) = pace.at(&(&step + 1));
            kept.into_iter().for_each(|(object, at)| move_up(&mut nester, object, at, &row, is_due.lesser(height)));
        }
        nester.close();
        end.into_iter().for_each(|eval| nester.push(eval));
        nester.group
    }

    /// Has the Evals use a local for this one's result. If that keeps several rows, gives it and their axis.
    fn make_local(
        &self,
        function: &mut Function,
        evals: &mut [Eval],
        writer: usize,
        shared: &[ObjectId],
    ) -> Option<(ObjectId, usize)> {
        let (lines, store) = (self.lines[writer]?, evals[writer].store.clone());
        let (old, at) = (function[store.object].bag, bag_axis(function, &store, self.axes[writer])?);
        let (mut bag, height) = (
            Bag { role: Role::Local, ..function[old].clone() },
            if let Lines::Kept(height) = lines { height } else { 1 },
        );
        bag.shape[at] = height.into();
        let object = match lines {
            Lines::Passing(number) => shared[number],
            Lines::Kept(_) => {
                let id = function.add_bag(bag.clone());
                function.add_whole(id)
            }
        };
        for (n, eval) in evals.iter_mut().enumerate().skip(writer) {
            let (own, theirs) = (self.paces[writer], self.paces[n]);
            let newest = Index::axis(self.axes[n]) * (theirs.period / own.period)
                + (theirs.lag - own.lag).div_euclid(own.period);
            eval.edit_accesses(|access| {
                if function[access.object].bag == old {
                    let mut indices = function.coordinates(access);
                    indices[at] = &indices[at] - &newest + (height - 1);
                    let is_flat = matches!(lines, Lines::Passing(_));
                    *access = Access { object, indices: if is_flat { vec![bag.offset(&indices)] } else { indices } };
                }
            });
        }
        (height > 1).then_some((object, at))
    }
}

/// A test of whether the index lies in `0..extent`.
fn within(index: &Index, extent: &Index) -> Index {
    (index + 1).lesser(extent - index)
}

/// The Eval for where the guard is known to hold, or to fail.
fn decided(eval: &Eval, guard: &Guard, holds: bool) -> Eval {
    let mut eval = eval.clone();
    eval.replace_loads(|load| {
        let guards = load.guards.iter().filter(|own| *own != guard).cloned().collect();
        let inside = || Expr::new(Form::Load(Load { guards, ..load.clone() }));
        load.guards.contains(guard).then(|| if holds { inside() } else { Expr::constant(load.fill) })
    });
    eval
}

/// Adds one row of the Eval, which runs where the test holds.
fn push_row(nester: &mut Nester, eval: &Eval, axis: usize, row: &Index, test: &Index) {
    let (mut extents, mut axes) = (eval.axes(), map::identity(eval.axes().len()));
    (extents[axis], axes[axis]) = (Index::ONE, row.clone());
    let mut extents: Vec<Index> = extents.iter().map(|extent| extent.at(&axes)).collect();
    let reduction = extents.split_off(eval.extents.len());
    nester.repeat(&at_least(test, 1), |nester, _| {
        nester.push(eval.with_axes(extents, reduction, &axes, &nester.ranges()))
    });
}

/// Makes room at the end of a local for this row. Rows before the first are not there to be moved.
fn move_up(nester: &mut Nester, object: ObjectId, at: usize, row: &Index, is_due: Index) {
    let mut extents = nester.function[object].shape.clone();
    let last = std::mem::replace(&mut extents[at], Index::ONE) - 1;
    nester.repeat(&row.lesser(is_due * &last).greater(0), |nester, step| {
        let place = |ahead: i64| {
            let mut indices = map::identity(extents.len());
            indices[at] = (&last - row).greater(0) + &step + ahead;
            indices
        };
        let copy = nester.fill(object, extents.clone(), nester.function.load(object, place(1)));
        nester.push(Eval { store: Access { object, indices: place(0) }, ..copy });
    });
}

/// If the Eval folds the rows: starts its sums in a local, has it add to those, and gives the Eval that finishes them.
fn carry_sums(nester: &mut Nester, eval: &mut Eval, axis: usize) -> Option<Eval> {
    let Accumulator { init, update } = eval.accumulators.first().filter(|_| axis >= eval.extents.len())?.clone();
    let (sums, own) = (nester.bag(init.ty(), eval.extents.clone(), Role::Local), Expr::acc(0, init.ty()));
    let sum = nester.function.load(sums, map::identity(eval.extents.len()));
    nester.push(nester.fill(sums, eval.extents.clone(), init));
    let value = eval.value.rewrite(&mut |part| if part == own { sum.clone() } else { part });
    let end = Eval { value, ..eval.clone().reducing(Vec::new(), Vec::new()) };
    *eval = nester
        .fill(sums, eval.extents.clone(), own)
        .reducing(eval.reduction.clone(), vec![Accumulator { init: sum, update }]);
    Some(end)
}
