//! `fold-constants`: computes the temporaries that depend on constants alone, and simplifies expressions.
//!
//! It never makes much more data than it reads: narrow weights and broadcasts stay as they are.

use coco::expr::Load;
use coco::index::Var;
use coco::{BagId, Eval, Expr, Function, Index, Instr, Ranges, Result, Role, Scalar};
use phase::Context;

use crate::{CachedUses, remove};

/// A result up to this size is folded even if its operands are smaller, since a kernel would take more room.
const SMALL_BYTES: i64 = 16 << 10;

/// The most steps of Evals for one bag. It bounds compile time; larger work is left for run time.
const MOST_STEPS: i64 = 1 << 26;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut folded = vec![false; function.body.len()];
    let mut simplified = false;
    for position in 0..function.body.len() {
        if let [bag] = function.body[position].writes(function)[..]
            && uses.updaters(bag).last() == Some(&position)
        {
            let writers: Vec<&Instr> = uses.updaters(bag).iter().map(|&updater| &function.body[updater]).collect();
            let data = foldable(function, bag, &writers).then(|| coco::evaluate::fold(function, &writers, bag));
            // After a control marker an instruction may be out of bounds, as long as no run reaches it.
            if let Some(data) = data.filter(|data| data.is_ok() || uses.stretch(position) == 0).transpose()? {
                function[bag] = coco::Bag::new(function[bag].ty, function[bag].shape.clone(), Role::Constant(data));
                uses.updaters(bag).iter().for_each(|&updater| folded[updater] = true);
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

fn foldable(function: &Function, bag: BagId, writers: &[&Instr]) -> bool {
    let reads: Vec<BagId> = writers.iter().flat_map(|writer| writer.reads(function)).collect();
    let Some(read) =
        reads.iter().map(|&read| function[read].constant().map(|data| data.len() as i64)).sum::<Option<i64>>()
    else {
        return false;
    };
    let fixed = |index: &Index| !index.any_var(&mut |var| matches!(var, Var::Dim(_)));
    // A lookup out of range is an error of the run, not of the compile.
    let small = |eval: &Eval| {
        Index::product(&eval.axes()).fixed().is_some_and(|steps| steps <= MOST_STEPS)
            && eval.loads().iter().all(|load| load.lookups.is_empty())
    };
    let closed = |writer: &&Instr| writer.evals().iter().all(small) && writer.indices(function).iter().all(fixed);
    function[bag].role == Role::Temporary
        && function[bag].bytes().fixed().is_some_and(|bytes| bytes <= read.max(SMALL_BYTES))
        && writers.iter().all(closed)
}

fn simplify(function: &Function, eval: &Eval, outer: &Ranges) -> Eval {
    let ranges = eval.ranges(outer);
    let mut eval = eval.clone();
    eval.replace_loads(|load| Some(simplify_load(function, load, &ranges)));
    eval.exprs_mut().for_each(|expr| *expr = coco::rules::simplify(expr));
    eval
}

/// Drops the guards that always hold, and reads a constant whose element is known.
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
    Expr::new(coco::expr::Form::Load(load))
}
