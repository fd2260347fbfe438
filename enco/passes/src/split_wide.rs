//! `split-wide`: a GPU kernel has a limited number of parameters. Where an Eval reads more tensors, such as a sum of a
//! thousand inputs, this moves subexpressions into temporaries.

use std::collections::BTreeSet;

use coco::expr::Form;
use coco::index::map;
use coco::schedule::MOST_READS;
use coco::spec::Device;
use coco::{Bag, BagId, Eval, Expr, Function, Instr, Result, Role, Work};
use phase::Context;
use rustc_hash::FxHashMap;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    if cx.spec().device() != Device::Cuda {
        return Ok(false);
    }
    let old = std::mem::take(&mut function.body);
    let before = old.len();
    for mut instr in old {
        while instr.reads(function).len() > MOST_READS
            && let Work::Eval(eval @ Eval { schedule: None, .. }) = &mut instr.work
            && let Some(part) = take_part(function, eval)
        {
            function.body.push(Instr { work: Work::Eval(part), nodes: instr.nodes.clone() });
        }
        function.body.push(instr);
    }
    cx.count("parts", function.body.len() - before);
    Ok(function.body.len() > before)
}

/// The subexpression that reads the most bags, up to the limit, and uses no accumulator. It comes with that number of
/// bags.
fn widest<'a>(function: &Function, roots: impl IntoIterator<Item = &'a Expr>) -> Option<(usize, &'a Expr)> {
    let parts = Expr::parts_of(roots);
    let mut bags: FxHashMap<&Expr, Option<BTreeSet<BagId>>> = FxHashMap::default();
    for &part in &parts {
        let own = BTreeSet::from_iter(part.as_load().map(|load| function[load.access.object].bag));
        let all = part.children().into_iter().try_fold(own, |all, child| Some(&all | bags[child].as_ref()?));
        let is_acc = matches!(part.form(), Form::Acc(..));
        bags.insert(part, all.filter(|all| all.len() <= MOST_READS && !is_acc));
    }
    parts.into_iter().filter_map(|part| Some((bags[part].as_ref()?.len(), part))).max_by_key(|part| part.0)
}

/// Moves the widest subexpression into a new bag, and returns the Eval that computes it.
fn take_part(function: &mut Function, eval: &mut Eval) -> Option<Eval> {
    eval.is_rectangular().then_some(())?;
    let in_update = widest(function, eval.accumulators.iter().map(|each| &each.update));
    let outside = widest(function, eval.accumulators.iter().map(|each| &each.init).chain([&eval.value]));
    let is_update = in_update.map(|part| part.0) > outside.map(|part| part.0);
    let part = if is_update { in_update } else { outside }.filter(|part| part.0 > 1)?.1.clone();
    let shape = if is_update { eval.axes() } else { eval.extents.clone() };
    let (indices, bag) = (map::identity(shape.len()), function.add_bag(Bag::new(part.ty(), shape, Role::Temporary)));
    let object = function.add_whole(bag);
    let load = function.load(object, indices);
    let mut replace = |expr: Expr| if expr == part { load.clone() } else { expr };
    match is_update {
        true => eval.accumulators.iter_mut().for_each(|each| each.update = each.update.rewrite(&mut replace)),
        false => eval.rewrite(&mut replace),
    }
    Some(Eval::new(function, object, part))
}
