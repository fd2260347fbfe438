//! `eliminate-dead`: removes the instructions that no output or state needs, then the bags and objects left unused.

use coco::{BagId, Control, Function, Index, ObjectId, Placement, Result, Role, Work};
use phase::Context;

use crate::{CachedUses, remove};

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let is_kept = |bag: &BagId| matches!(function[*bag].role, Role::Output | Role::State(_));
    let mut open: Vec<usize> = function.bag_ids().filter(is_kept).flat_map(|bag| uses.writers(bag)).copied().collect();
    open.extend((0..function.body.len()).filter(|&at| matches!(function.body[at].work, Work::Control(_))));
    let (mut needed, mut dead) = (vec![false; function.bags.len()], vec![true; function.body.len()]);
    while let Some(position) = open.pop() {
        let is_empty = match &function.body[position].work {
            Work::Shuffle(shuffle) => shuffle.size().is(0),
            Work::Eval(eval) => Index::product(&eval.extents).is(0),
            _ => false,
        };
        if !is_empty && std::mem::take(&mut dead[position]) {
            let reads = function.body[position].reads(function).into_iter();
            let new = reads.filter(|bag| !std::mem::replace(&mut needed[bag.0], true));
            open.extend(new.flat_map(|bag| uses.writers(bag)));
        }
    }
    Ok(remove(function, &dead, "dead-instructions", cx) | compact(function))
}

/// Drops the bags and objects that nothing refers to, and renumbers the rest. Gives whether there were any.
pub fn compact(function: &mut Function) -> bool {
    let (mut bags, mut objects) = (vec![false; function.bags.len()], vec![false; function.objects.len()]);
    function.inputs.iter().chain(&function.outputs).for_each(|port| bags[port.bag.0] = true);
    for instr in &function.body {
        instr.reads(function).iter().chain(&instr.writes(function)).for_each(|bag| bags[bag.0] = true);
        instr.objects().iter().for_each(|object| objects[object.0] = true);
    }
    // Keep placed bags, since other placements may refer to them.
    function.bags.iter().zip(&mut bags).for_each(|(bag, used)| *used |= bag.placement.is_some());
    if bags.iter().chain(&objects).all(|used| *used) {
        return false;
    }
    let (bag_numbers, object_numbers) = (keep(&mut function.bags, &bags), keep(&mut function.objects, &objects));
    let bag = |id: &mut BagId| id.0 = bag_numbers[id.0];
    let object = |id: &mut ObjectId| id.0 = object_numbers[id.0];
    function.inputs.iter_mut().chain(&mut function.outputs).for_each(|port| bag(&mut port.bag));
    function.objects.iter_mut().for_each(|object| bag(&mut object.bag));
    for placement in function.bags.iter_mut().filter_map(|bag| bag.placement.as_mut()) {
        match placement {
            Placement::At(_) | Placement::Block(_) => {}
            Placement::Above(others) => others.iter_mut().for_each(bag),
            Placement::Over(other) => bag(other),
        }
    }
    for instr in &mut function.body {
        match &mut instr.work {
            Work::Copy { from, into } => [from, into].into_iter().for_each(object),
            Work::Shuffle(shuffle) => [&mut shuffle.from, &mut shuffle.into].into_iter().for_each(bag),
            Work::Control(Control::Define { from, .. }) => bag(from),
            _ => {}
        }
        instr.evals_mut().iter_mut().for_each(|eval| eval.edit_accesses(|access| object(&mut access.object)));
    }
    true
}

/// Drops the unused items, and returns the map from old indices to new.
fn keep<T>(items: &mut Vec<T>, used: &[bool]) -> Vec<usize> {
    let mut marks = used.iter();
    items.retain(|_| marks.next() == Some(&true));
    used.iter().scan(0, |next, &used| Some(std::mem::replace(next, *next + usize::from(used)))).collect()
}
