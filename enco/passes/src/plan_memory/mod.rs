//! `plan-memory`: places the temporaries in one arena, so that those with overlapping live ranges share no bytes.
//!
//! The largest go first, each at the lowest free offset. Where memory is the goal, a packing from both ends replaces
//! that if it is smaller. With unbounded dimensions, the plan for typical sizes fixes which bag lies above which, and
//! the offsets are computed at run time.
//!
//! A bag whose size depends on data gets a block outside the arena, which is reused once the bag is dead; a
//! microcontroller reserves its bound in the arena instead. A Group's locals lie in the arena if only one thread can
//! run it. A variable that updates a port or state lies there.
//!
//! As the last pass, it also counts the work that only moves data.

mod allocator;
mod updates;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use coco::expr::Load;
use coco::spec::Device;
use coco::{Bag, BagId, Eval, Function, Index, Instr, Placement, Result, Role, Uses, Work};
use phase::Context;

use crate::CachedUses;
use allocator::{Allocator, Skyline};
use updates::Updates;

/// One allocation: a bag, and the chain of bags that overwrite it in place.
struct Slot {
    bag: BagId,
    bytes: i64,
    first: usize,
    last: usize,
    offset: i64,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let (ranges, in_place) = (function.ranges(), cx.argument("in-place")?);
    let before: Vec<_> = function.bags.iter_mut().map(|bag| bag.placement.take()).collect();
    let updates = Updates::new(function, &uses);
    if in_place {
        updates.place(function);
    }
    for position in (0..function.body.len()).filter(|_| in_place) {
        let mut taken = Vec::new();
        for bag in function.body[position]
            .writes(function)
            .into_iter()
            .filter(|&bag| function[bag].role == Role::Local)
            .collect::<Vec<_>>()
        {
            let free = |old: &BagId| function[*old].role == Role::Local && !taken.contains(old);
            let old = in_place_candidates(function, &uses, bag).into_iter().find(free);
            function[bag].placement = old.map(Placement::Over);
            taken.extend(old);
        }
    }
    let mut slots: Vec<Slot> = Vec::new();
    let mut slot_of: Vec<Option<usize>> = vec![None; function.bags.len()];
    let spec = cx.spec().clone();
    // Each thread has locals of its own, unless only one can run the Group.
    let is_alone = |&position: &usize| {
        let has_tiles = matches!(&function.body[position].work, Work::Group(group) if !group.tiles.is_empty());
        spec.is_microcontroller() || spec.device() == Device::Cpu && !has_tiles
    };
    let needs_room = |&bag: &BagId| {
        let Bag { role, placement, .. } = &function[bag];
        role.is_transient() && placement.is_none() && (*role != Role::Local || uses.writers(bag).iter().all(is_alone))
    };
    let placed = function.bag_ids().filter(needs_room);
    let mut spans: Vec<(usize, usize, BagId)> =
        placed.filter_map(|bag| uses.live_range(function, bag).map(|(first, last)| (first, last, bag))).collect();
    spans.sort_unstable();
    // The blocks outside the arena, by the last position at which each is in use.
    let mut outside: BinaryHeap<Reverse<(usize, usize)>> = BinaryHeap::new();
    for (first, last, bag) in spans {
        let most = function.most_bytes(bag, &spec);
        if most.is_none() && function.is_data_dependent(&function[bag].shape) {
            let is_any_free = outside.peek().is_some_and(|Reverse((end, _))| *end < first);
            let free = is_any_free.then(|| outside.pop()).flatten().map_or(outside.len(), |Reverse((_, block))| block);
            outside.push(Reverse((last, free)));
            function[bag].placement = Some(Placement::Block(free));
            continue;
        }
        let ends_here =
            |old: &BagId| slot_of[old.0].is_some_and(|slot| slots[slot].last == first && slots[slot].first < first);
        let copied = updates.source(function, bag).filter(|&(_, at)| at == first && function[bag].role.is_mutable());
        let mut candidates = in_place_candidates(function, &uses, bag).into_iter().chain(copied.map(|(old, _)| old));
        let old = candidates.find(ends_here).filter(|_| in_place && function[bag].role != Role::Local);
        if let Some((old, slot)) = old.zip(old.and_then(|old| slot_of[old.0].take())) {
            function[bag].placement = Some(Placement::Over(old));
            (slot_of[bag.0], slots[slot].last) = (Some(slot), last);
        } else {
            let bytes = Bag::room(most.unwrap_or_else(|| ranges.typical(&function[bag].bytes())));
            slot_of[bag.0] = Some(slots.len());
            slots.push(Slot { bag, bytes, first, last, offset: 0 });
        }
    }
    slots.sort_by_key(|slot| (-slot.bytes, slot.first));
    let (mut allocator, mut changes) = (Allocator::new(function.body.len()), vec![0; function.body.len() + 1]);
    for slot in &mut slots {
        slot.offset = allocator.allocate(slot.first..slot.last + 1, slot.bytes);
        changes[slot.first] += i128::from(slot.bytes);
        changes[slot.last + 1] -= i128::from(slot.bytes);
    }
    if spec.arena_bytes().is_some() {
        pack_from_both_ends(&mut slots, function.body.len());
    }
    let fixed = slots.iter().all(|slot| function.most_bytes(slot.bag, &spec).is_some());
    slots.sort_by_key(|slot| (slot.offset, slot.bytes, slot.bag));
    let mut skyline = Skyline::default();
    for slot in &slots {
        function[slot.bag].placement = Some(match fixed {
            true => Placement::At(slot.offset as u64),
            false => Placement::Above(skyline.cover(slot.first..slot.last + 1, slot.bag)),
        });
    }
    let alive = changes.into_iter().scan(0, |bytes, change| {
        *bytes += change;
        Some(i64::try_from(*bytes).unwrap_or(i64::MAX))
    });
    cx.count("arena-bytes", arena_bytes(&slots));
    cx.count("live-bytes", alive.max().unwrap_or(0));
    let moved: Vec<i64> =
        function.body.iter().filter_map(|instr| Some(ranges.typical(&moved_bytes(function, instr)?))).collect();
    cx.count("moving-kernels", moved.len());
    cx.count("moved-bytes", moved.iter().sum::<i64>());
    Ok(function.bags.iter().zip(before).any(|(bag, placement)| bag.placement != placement))
}

fn arena_bytes(slots: &[Slot]) -> i64 {
    slots.iter().map(|slot| slot.offset.saturating_add(slot.bytes)).max().unwrap_or(0)
}

/// Places the slots again if that takes less room: in the order of time, each as near to an end of the arena as it can
/// lie. That leaves no gap in a chain of layers.
fn pack_from_both_ends(slots: &mut [Slot], positions: usize) {
    slots.sort_by_key(|slot| (slot.first, Reverse(slot.last), -slot.bytes));
    let (mut ends, mut depths) = ([(); 2].map(|()| Allocator::new(positions)), vec![[0_i64; 2]; positions]);
    let mut places = Vec::new();
    for slot in &*slots {
        let life = slot.first..slot.last + 1;
        let [low, high] = ends.each_ref().map(|end| end.lowest(life.clone(), slot.bytes));
        let end = usize::from(high < low);
        let depth = ends[end].allocate(life.clone(), slot.bytes).saturating_add(slot.bytes);
        depths[life].iter_mut().for_each(|depths| depths[end] = depths[end].max(depth));
        places.push((end, depth));
    }
    let bytes = depths.iter().map(|[low, high]| low.saturating_add(*high)).max().unwrap_or(0);
    if bytes < arena_bytes(slots) {
        for (slot, (end, depth)) in slots.iter_mut().zip(places) {
            slot.offset = if end == 0 { depth - slot.bytes } else { bytes - depth };
        }
    }
}

/// The bags that `bag` may overwrite in place, if this is their last use. They have its size, and its one writing
/// instruction reads them only at the element that it is storing.
fn in_place_candidates(function: &Function, uses: &Uses, bag: BagId) -> Vec<BagId> {
    let ([position], false) = (uses.writers(bag), function[bag].role.is_mutable()) else { return Vec::new() };
    let instr = &function.body[*position];
    let Some(at) = instr.evals().iter().position(|eval| function[eval.store.object].bag == bag) else {
        return Vec::new();
    };
    let (writer, written) = (&instr.evals()[at], instr.writes(function));
    let outer = instr.ranges(function);
    let in_step = |eval: &Eval, load: &Load| {
        function[eval.store.object].bag == bag
            && load.is_plain()
            && !eval.update_loads().contains(&load)
            && eval.ranges(&outer).equal(&function.offset(&load.access), &function.offset(&eval.store))
    };
    // A local that outlives a step of a loop keeps its own place.
    let is_transient = |local: BagId| {
        let Work::Group(group) = &instr.work else { return true };
        let reads = |n: &usize| group.evals[*n].loads().iter().any(|load| function[load.access.object].bag == local);
        let writes = |n: &usize| function[group.evals[*n].store.object].bag == local;
        let mut users = (0..group.evals.len()).filter(|n| reads(n) || writes(n));
        let first = users.next().filter(|first| !reads(first));
        first.is_some_and(|first| users.all(|n| !writes(&n) && group.around(n) == group.around(first)))
    };
    if function[bag].role == Role::Local && !is_transient(bag) {
        return Vec::new();
    }
    let suits = |&old: &BagId| {
        let local = function[old].role == Role::Local;
        let spared = |(n, eval): (usize, &Eval)| {
            let mut loads = eval.loads().into_iter().filter(|load| function[load.access.object].bag == old);
            // Earlier Evals of this tile have finished, but those of other tiles may not have. So only a local is
            // exempt.
            local && n < at || loads.all(|load| in_step(eval, load))
        };
        let alike =
            function[old].ty.bytes() == function[bag].ty.bytes() && function[old].bytes() == function[bag].bytes();
        let is_free = if local { is_transient(old) } else { !written.contains(&old) };
        alike && is_free && instr.evals().iter().enumerate().all(spared)
    };
    writer.loads().into_iter().map(|load| function[load.access.object].bag).filter(suits).collect()
}

/// The bytes that the instruction writes, if it computes nothing.
fn moved_bytes(function: &Function, instr: &Instr) -> Option<Index> {
    let (elements, ty) = match &instr.work {
        _ if function.is_in_place(instr) => return None,
        Work::Copy { into, .. } => (Index::product(&function[*into].shape), function.bag_of(*into).ty),
        Work::Shuffle(shuffle) => (shuffle.size(), function[shuffle.into].ty),
        Work::Eval(eval) if eval.value.as_load().is_some() => (Index::product(&eval.extents), eval.value.ty()),
        _ => return None,
    };
    Some(elements * ty.bytes() as i64)
}
