//! Nests around one scheduled reduction: blocks of its first axis for the caches or for the threads, and a version for
//! a single row. Every cut is at compile time and at a multiple of the register tile, so that the packed weights serve
//! as they are and the thread count changes no bit.

use coco::expr::{Access, Form, Guard, Load};
use coco::index::{Var, map};
use coco::schedule::{Nest, Schedule};
use coco::spec::Spec;
use coco::{Accumulator, Eval, Expr, Function, Group, Index, Ranges, Role, Work};
use lowering::nest::{Nester, at_least};
use rayon::prelude::*;

use crate::plan::blocks::{WEIGHTS_SHARE, even_chunk};
use crate::plan::machine::{Machine, overlapped, shared_out};
use crate::plan::{Blocks, Costs, Workload};

/// The fewest steps of a block, and of one that is a task of its own: combining its sums then costs under 1% of
/// computing them.
const LEAST_DEPTH: f64 = 8.0;
const LEAST_SPLIT: f64 = 192.0;

/// The share of the level 2 cache for the sums that a tile carries from block to block.
const SUMS_SHARE: f64 = 0.25;

/// The cycles for one vector of partial sums to be stored, and later loaded and added.
const PARTIAL_CYCLES: f64 = 3.0;

/// A cut must take less than this share of the whole reduction's time, which has less code.
const WORTHWHILE: f64 = 0.97;

/// A single row gets a version of its own if that takes less than this share of the time.
const WORTH_A_VERSION: f64 = 0.8;

#[derive(Clone, Copy)]
enum Cut {
    Whole,
    /// Tasks of their own take so many steps each, and a second kernel combines their results.
    Split {
        steps: i64,
    },
    /// A tile of so many columns and rows runs through the reduction so many steps at a time.
    Blocked {
        columns: i64,
        rows: i64,
        steps: i64,
    },
}

struct Version {
    eval: Eval,
    /// 1 for the dimensions that it serves, and otherwise 0.
    test: Option<Index>,
    cut: Cut,
}

pub fn nests(function: &mut Function, spec: &Spec) -> Vec<Nest> {
    let plan = |position: usize| {
        let Work::Eval(eval @ Eval { schedule: Some(_), .. }) = &function.body[position].work else { return None };
        let is_fresh = !function.bag_of(eval.store.object).role.is_mutable();
        (is_fresh && eval.fold().is_some() && eval.is_rectangular() && !eval.reduction.is_empty()).then_some(())?;
        let versions = versions(function, eval, spec);
        (!matches!(versions[..], [Version { cut: Cut::Whole, .. }])).then_some((position, versions))
    };
    let plans: Vec<_> = (0..function.body.len()).into_par_iter().filter_map(plan).collect();
    let nest = |(position, versions): (usize, Vec<Version>)| Nest {
        replaces: vec![position],
        works: versions.into_iter().flat_map(|version| version.write(function)).collect(),
    };
    plans.into_iter().map(nest).collect()
}

fn versions(function: &Function, eval: &Eval, spec: &Spec) -> Vec<Version> {
    let version = |eval: Eval, test| Version { cut: best_cut(function, &eval, spec), eval, test };
    let single = single_row(function, eval, spec).filter(|_| !spec.optimises_size());
    let Some((rows, single)) = single else { return vec![version(eval.clone(), None)] };
    let many = at_least(&rows, 2);
    vec![version(single, Some(at_least(&rows, 1) - &many)), version(eval.clone(), Some(many))]
}

/// The open extent of the rows and the Eval for one row, if that may come and is better in a tile of several panels.
fn single_row(function: &Function, eval: &Eval, spec: &Spec) -> Option<(Index, Eval)> {
    let (schedule, ranges) = (eval.schedule?, function.ranges());
    let (axis, _) = schedule.rows.filter(|&(_, height)| height > 1 && eval.factors().is_some())?;
    let rows = eval.extents[axis].clone();
    let least = |var| if let Var::Dim(n) = var { function.dims[n].min.max(1) } else { 0 };
    (rows.fixed().is_none() && rows.evaluate(&least) == 1 && !function.is_data_dependent([&rows])).then_some(())?;
    let (mut extents, mut axes) = (eval.extents.clone(), map::identity(eval.axes().len()));
    (extents[axis], axes[axis]) = (Index::ONE, Index::ZERO);
    let single = eval.with_axes(extents, eval.reduction.clone(), &axes, &ranges);
    let workload = Workload::new(function, &single, &ranges, spec);
    let (costs, narrow) = (Costs::of(&workload, &schedule), Schedule { rows: Some((axis, 1)), ..schedule });
    let length = workload.extents[schedule.vector];
    let widths = (1..).map(|panels| panels * schedule.width).take_while(|&width| width <= 8 * workload.lanes);
    let (cycles, wide) = widths
        .map(|width| Schedule { width, ..narrow })
        .filter(|wide| {
            wide.width == schedule.width
                || wide.width < length + schedule.width && costs.fits(Some(axis), 1, wide.width)
        })
        .map(|wide| (costs.cycles(&wide), wide))
        .min_by(|a, b| a.0.total_cmp(&b.0))?;
    // Large weights arrive in another way for one row than for many.
    let weights = workload.constant_bytes();
    let pays = cycles < WORTH_A_VERSION * costs.cycles(&narrow) || weights > Machine::new(spec).caches[1] / 2.0;
    (weights > 0.0 && pays).then(|| (rows, Eval { schedule: Some(wide), ..single.clone() }))
}

fn best_cut(function: &Function, eval: &Eval, spec: &Spec) -> Cut {
    let (ranges, machine, schedule) = (function.ranges(), Machine::new(spec), eval.schedule.expect("it is scheduled"));
    let workload = Workload::new(function, eval, &ranges, spec);
    let (Some(length), depth) = (eval.reduction[0].fixed(), workload.depth()) else { return Cut::Whole };
    let is_one_block = eval.reduction.len() == 1 && (workload.fields > 1 || workload.block_size().is_some());
    if depth < 2.0 * LEAST_DEPTH || is_one_block || function.is_data_dependent(&eval.extents) {
        return Cut::Whole;
    }
    let costs = Costs::of(&workload, &schedule);
    let (arithmetic, blocks) = (costs.cycles(&schedule), Blocks::new(&workload, &schedule, &machine, true));
    let (row_axis, height) = schedule.row_tile();
    let [columns, rows] = [Some(schedule.vector), row_axis].map(|axis| axis.map_or(1, |axis| workload.extents[axis]));
    let planes: f64 = blocks.others.iter().map(|&axis| workload.extents[axis] as f64).product();
    let batches: f64 = blocks.others[..blocks.batches].iter().map(|&axis| workload.extents[axis] as f64).product();
    let results = planes * columns as f64 * rows as f64;
    let (column_bytes, data_bytes) = (workload.column_bytes(&schedule), workload.data_bytes(&schedule) / batches);
    let (weight_bytes, row_tiles) =
        (column_bytes * columns as f64, planes / batches * (rows as f64 / height as f64).ceil());
    // With blocks of this share of the reduction, for groups of so many columns, in so many bands of rows.
    let transfers = |share: f64, group: i64, bands: f64, sums: f64| {
        let (working, groups) =
            (2.0 * column_bytes * share * group as f64 + sums, (columns as f64 / group as f64).ceil());
        let weights = machine.distant(weight_bytes * (row_tiles - bands).max(0.0), working)
            + machine.distant(weight_bytes * (bands - 1.0), weight_bytes);
        machine.cold(workload.constant_bytes())
            + batches * (weights + machine.distant(data_bytes * groups, data_bytes / bands + working))
    };
    let partials = |count: f64| count * results / workload.lanes.min(columns) as f64 * PARTIAL_CYCLES;
    let whole = overlapped(arithmetic, transfers(1.0, blocks.group * schedule.width, 1.0, 0.0));
    let mut best = (shared_out(whole, blocks.count) * WORTHWHILE, Cut::Whole);
    let mut offer = |cycles: f64, cut: Cut| best = if cycles < best.0 { (cycles, cut) } else { best };

    // A block of the last axis holds whole vectors and words.
    let run = workload.product.as_ref().and_then(|product| product.leaf(&schedule)).map_or(1, |leaf| leaf.run);
    let unit =
        if schedule.dot { workload.lanes } else { (run * schedule.steps * schedule.words * costs.indexed()).max(4) };
    let multiple = if eval.reduction.len() == 1 { unit } else { 1 };
    let counts = (1..).flat_map(|power| [1 << power, 3 << (power - 1)]);
    for count in counts.take_while(|&count| count <= length && depth / count as f64 >= LEAST_DEPTH) {
        let steps = ((length + count - 1) / count + multiple - 1) / multiple * multiple;
        let (share, count) = (steps as f64 / length as f64, ((length + steps - 1) / steps) as f64);
        let panels = (columns + schedule.width - 1) / schedule.width;
        let fitting = (machine.caches[1] * WEIGHTS_SHARE / (column_bytes * share * schedule.width as f64)) as i64;

        let spilled = machine.transfer(8.0 * count * results, 4.0 * count * results);
        let split = overlapped(arithmetic, transfers(share, even_chunk(panels, fitting) * schedule.width, 1.0, 0.0));
        let combining = shared_out(partials(count) + spilled, 1.0);
        if depth / count >= LEAST_SPLIT {
            offer(shared_out(split, count * blocks.count) + combining, Cut::Split { steps });
        }

        if column_bytes == 0.0 || !workload.fixed[schedule.vector] || rows <= height || !blocks.others.is_empty() {
            continue;
        }
        for group in (1..=fitting.clamp(1, panels)).filter(|&group| group == even_chunk(panels, group)) {
            let across = (group * schedule.width).min(columns);
            let most = (machine.caches[1] * SUMS_SHARE / (4 * across * height) as f64) as i64;
            let tall = match workload.fixed[row_axis.expect("there are rows")] {
                true => (even_chunk((rows + height - 1) / height, most) * height).min(rows),
                false => most.max(1) * height,
            };
            let bands = (rows as f64 / tall as f64).ceil();
            let transfers = transfers(share, across, bands, (4 * across * tall.min(rows)) as f64);
            let tasks = bands * (columns as f64 / across as f64).ceil();
            let cycles = shared_out(overlapped(arithmetic + partials(count), transfers), tasks);
            offer(cycles, Cut::Blocked { columns: across, rows: tall, steps });
        }
    }
    best.1
}

impl Version {
    fn write(&self, function: &mut Function) -> Vec<Work> {
        let eval = &self.eval;
        let groups = match self.cut {
            Cut::Whole => vec![Group::new(self.test.iter().cloned().collect(), vec![eval.clone()])],
            Cut::Split { steps } => self.split(function, steps),
            Cut::Blocked { columns, rows, steps } => vec![self.blocked(function, columns, rows, steps)],
        };
        let work = |mut group: Group| match group.tiles.is_empty() && group.evals.len() == 1 {
            true => Work::Eval(group.evals.remove(0)),
            false => Work::Group(group),
        };
        groups.into_iter().map(work).collect()
    }

    fn nester<'a>(&self, function: &'a mut Function, tiles: Vec<Index>) -> Nester<'a> {
        Nester::new(function, tiles.into_iter().chain(self.test.clone()).collect())
    }

    /// The output axes in the order of a bag of partial results: the vector axis lies innermost.
    fn ordered(&self, each: &[Index]) -> Vec<Index> {
        let (mut ordered, vector) = (each[..self.eval.extents.len()].to_vec(), self.schedule().vector);
        ordered[vector..].rotate_left(1);
        ordered
    }

    fn schedule(&self) -> Schedule {
        self.eval.schedule.expect("it is scheduled")
    }

    /// The Eval that folds one block of the reduction from `first` on, over these extents and at these axes.
    fn block(&self, extents: &[Index], axes: &[Index], [block, steps]: [Index; 2], outer: &Ranges) -> Eval {
        let (eval, mut axes, mut reduction) = (&self.eval, axes.to_vec(), self.eval.reduction.clone());
        axes[extents.len()] = &axes[extents.len()] + &block * &steps;
        reduction[0] = outer.simplify(&(&reduction[0] - block * &steps).lesser(steps));
        let value = Expr::acc(0, eval.accumulators[0].init.ty());
        Eval { value, schedule: eval.schedule, ..eval.with_axes(extents.to_vec(), reduction, &axes, outer) }
    }

    /// The schedule of an Eval that finishes partial results. It reads the same panels of constants.
    fn finishing(&self) -> Option<Schedule> {
        let schedule = self.schedule();
        Some(Schedule { rows: schedule.rows.map(|(axis, _)| (axis, 1)), dot: false, ..schedule.in_single_steps() })
    }

    fn split(&self, function: &mut Function, steps: i64) -> Vec<Group> {
        let (eval, (op, term)) = (&self.eval, self.eval.fold().expect("it is a fold"));
        let (count, axes) = (eval.reduction[0].div_ceil(steps), map::identity(eval.axes().len()));
        let mut first = self.nester(function, vec![count.clone()]);
        let partials =
            first.bag(term.ty(), [vec![count.clone()], self.ordered(&eval.extents)].concat(), Role::Temporary);
        let place = |block: Index| [vec![block], self.ordered(&axes)].concat();
        let mut part = self.block(&eval.extents, &axes, [Var::Tile(0).into(), steps.into()], &first.ranges());
        part.accumulators[0].init = Expr::constant(op.identity(term.ty()).expect("a fold has one"));
        first.push(Eval { store: Access { object: partials, indices: place(Var::Tile(0).into()) }, ..part });
        let first = first.group;

        let mut second = self.nester(function, Vec::new());
        let partial = second.function.load(partials, place(Index::axis(eval.extents.len())));
        let update = Expr::apply(op, [Expr::acc(0, term.ty()), partial]);
        let accumulators = vec![Accumulator { init: eval.accumulators[0].init.clone(), update }];
        second.push(Eval { schedule: self.finishing(), ..eval.clone().reducing(vec![count], accumulators) });
        vec![first, second.group]
    }

    fn blocked(&self, function: &mut Function, columns: i64, rows: i64, steps: i64) -> Group {
        let (eval, schedule, (op, term)) = (&self.eval, self.schedule(), self.eval.fold().expect("it is a fold"));
        let cuts = [(schedule.vector, columns), (schedule.rows.expect("there are rows").0, rows)];
        let mut nester = self.nester(function, cuts.map(|(axis, size)| eval.extents[axis].div_ceil(size)).to_vec());
        let own = map::identity(eval.axes().len());
        let (mut shape, mut extents, mut axes) = (eval.extents.clone(), eval.extents.clone(), own.clone());
        for (n, (axis, size)) in cuts.into_iter().enumerate() {
            let origin = Index::from(Var::Tile(n)) * size;
            (shape[axis], axes[axis]) = (size.into(), Index::axis(axis) + &origin);
            extents[axis] = nester.ranges().simplify(&(&extents[axis] - origin).lesser(size));
        }
        let sums = nester.bag(term.ty(), self.ordered(&shape), Role::Local);
        let (count, access) = (eval.reduction[0].div_ceil(steps), Access { object: sums, indices: self.ordered(&own) });
        nester.repeat(&count, |nester, block| {
            let mut part = self.block(&extents, &axes, [block.clone(), steps.into()], &nester.ranges());
            let guards = vec![Guard { index: block - 1, extent: count.clone() }];
            let fill = op.identity(term.ty()).expect("a fold has one");
            part.accumulators[0].init =
                Expr::new(Form::Load(Load { access: access.clone(), guards, fill, lookups: Vec::new() }));
            nester.push(Eval { store: access.clone(), ..part });
        });
        let whole = eval.with_axes(extents, eval.reduction.clone(), &axes, &nester.ranges());
        let sum = Expr::apply(op, [whole.accumulators[0].init.clone(), nester.function.load(sums, access.indices)]);
        let value = whole.value.rewrite(&mut |part| if let Form::Acc(..) = part.form() { sum.clone() } else { part });
        nester.push(Eval { value, schedule: self.finishing(), ..whole.reducing(Vec::new(), Vec::new()) });
        nester.group
    }
}
