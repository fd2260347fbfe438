//! `fold-constants`: computes the temporaries that depend on constants alone, and simplifies expressions.
//!
//! It never produces much more data than it reads, so narrow weights and broadcasts are not expanded. Its total time
//! and memory have a budget. What it leaves is computed at run time.

use coco::expr::Load;
use coco::index::Var;
use coco::{BagId, Eval, Expr, Function, Index, Instr, Ranges, Result, Role, Scalar, Uses};
use phase::Context;

use crate::{CachedUses, remove};

/// A result up to this size is folded even if its operands are smaller, since a kernel would take more room.
const SMALL_BYTES: i64 = 16 << 10;

/// The largest iteration space of an Eval that is folded.
const MOST_STEPS: i64 = 1 << 26;

/// The budget for all folding, and what each byte of the model's constants adds to it.
const BUDGET: Cost = Cost { steps: 1 << 28, bytes: 1 << 29 };
const PER_BYTE: Cost = Cost { steps: 16, bytes: 8 };

/// If folding everything would exceed the budget, only bags as cheap as this are folded. Stopping at the budget would
/// limit nothing, since the pass runs to a fixed point and each run would spend it again.
const ALWAYS_AFFORDABLE: Cost = Cost { steps: 1 << 10, bytes: 1 << 10 };

#[derive(Clone, Copy, Default)]
struct Cost {
    steps: i64,
    bytes: i64,
}

impl Cost {
    fn plus(self, other: Cost, times: i64) -> Cost {
        let sum = |own: i64, other: i64| own.saturating_add(other.saturating_mul(times));
        Cost { steps: sum(self.steps, other.steps), bytes: sum(self.bytes, other.bytes) }
    }

    fn within(self, limit: Cost) -> bool {
        self.steps <= limit.steps && self.bytes <= limit.bytes
    }
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut folded = vec![false; function.body.len()];
    let mut simplified = false;
    let affordable = is_affordable(function, &uses);
    for position in 0..function.body.len() {
        if let Some((bag, writers)) = completed(function, &uses, position) {
            let cost = cost(function, bag, &writers, |read| function[read].constant().is_some());
            let foldable = cost.is_some_and(|cost| affordable || cost.within(ALWAYS_AFFORDABLE));
            let data = foldable.then(|| coco::evaluate::fold(function, &writers, bag));
            // Past the entry block, an out-of-bounds access is no error: a check or a branch may keep every run from
            // it.
            if let Some(data) = data.filter(|data| data.is_ok() || uses.basic_block(position) == 0).transpose()? {
                function[bag] = coco::Bag::new(function[bag].ty, function[bag].shape.clone(), Role::Constant(data));
                uses.writers(bag).iter().for_each(|&at| folded[at] = true);
                continue;
            }
        }
        let outer = function.body[position].ranges(function);
        let evals: Vec<Eval> =
            function.body[position].evals().iter().map(|eval| simplify(function, eval, &outer)).collect();
        simplified |= evals != function.body[position].evals();
        function.body[position].evals_mut().clone_from_slice(&evals);
    }
    Ok(remove(function, &folded, "folded-instructions", cx) || simplified)
}

/// The bag that the instruction is the last to write, with all its writers.
fn completed<'a>(function: &'a Function, uses: &Uses, position: usize) -> Option<(BagId, Vec<&'a Instr>)> {
    let [bag] = function.body[position].writes(function)[..] else { return None };
    let writers = || uses.writers(bag).iter().map(|&at| &function.body[at]).collect();
    (uses.writers(bag).last() == Some(&position)).then(|| (bag, writers()))
}

/// Whether the budget covers everything that is foldable, transitively.
fn is_affordable(function: &Function, uses: &Uses) -> bool {
    let mut known: Vec<bool> = function.bags.iter().map(|bag| bag.constant().is_some()).collect();
    let mut total = Cost::default();
    for (bag, writers) in (0..function.body.len()).filter_map(|position| completed(function, uses, position)) {
        if let Some(cost) = cost(function, bag, &writers, |read| known[read.0]) {
            (total, known[bag.0]) = (total.plus(cost, 1), true);
        }
    }
    let stored = function.bags.iter().filter_map(|bag| bag.constant()).map(|data| data.len() as i64).sum();
    total.within(BUDGET.plus(PER_BYTE, stored))
}

/// The cost of folding the bag, assuming that the `known` bags are constants. `None` if it cannot or should not be
/// folded.
fn cost(function: &Function, bag: BagId, writers: &[&Instr], known: impl Fn(BagId) -> bool) -> Option<Cost> {
    let mut reads = writers.iter().flat_map(|writer| writer.reads(function));
    let read = reads
        .try_fold(0_i64, |sum, read| Some(sum.saturating_add(known(read).then(|| function[read].bytes().fixed())??)))?;
    let bytes = function[bag].bytes().fixed().filter(|&bytes| bytes <= read.max(SMALL_BYTES))?;
    // Lookups are not folded: one that is out of range must fail the run, not the compilation.
    let steps = |eval: &Eval| {
        let plain = eval.loads().iter().all(|load| load.lookups.is_empty());
        Index::product(&eval.axes()).fixed().filter(|&steps| plain && steps <= MOST_STEPS)
    };
    let steps = writers.iter().flat_map(|writer| writer.evals()).map(steps).sum::<Option<i64>>()?;
    let fixed = |index: &Index| !index.any_var(&mut |var| matches!(var, Var::Dim(_)));
    let closed = writers.iter().all(|writer| writer.indices(function).iter().all(fixed));
    (function[bag].role == Role::Temporary && closed).then_some(Cost { steps, bytes })
}

fn simplify(function: &Function, eval: &Eval, outer: &Ranges) -> Eval {
    let ranges = eval.ranges(outer);
    let mut eval = eval.clone();
    eval.replace_loads(|load| Some(simplify_load(function, load, &ranges)));
    eval.exprs_mut().for_each(|expr| *expr = coco::rules::simplify(expr));
    eval
}

/// Drops the guards that always hold, and replaces a load of one known element of a constant with its value.
fn simplify_load(function: &Function, load: &Load, ranges: &Ranges) -> Expr {
    let mut load = load.map_indices(&|index| ranges.simplify(index));
    load.guards.retain(|guard| !ranges.within(&guard.index, &guard.extent));
    let bag = function.bag_of(load.access.object);
    if let Some(data) = bag.constant().filter(|_| load.is_plain())
        && let Some(offset) = ranges.simplify(&function.offset(&load.access)).fixed()
        && let Some(element) = usize::try_from(offset).ok().and_then(|n| data.chunks_exact(bag.ty.bytes()).nth(n))
    {
        return Expr::constant(Scalar::read(bag.ty, element));
    }
    load.into()
}
