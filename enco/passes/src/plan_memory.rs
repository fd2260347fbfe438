//! `plan-memory`: places the temporaries in one arena, so that those alive together do not overlap.
//!
//! The largest go first, each as low as it fits. With unbounded dimensions the order is found for typical sizes, and the
//! offsets follow from it at run time. A bag whose size depends on data takes a block of its own that no living bag has.
//!
//! As the last pass, it also counts the work that only moves data.

use coco::expr::Load;
use coco::{Bag, BagId, Eval, Function, Index, Instr, Placement, Result, Role, Uses, Work};
use phase::Context;

use crate::CachedUses;

/// A bag, and those that take its place one after another.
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
    let mut slots: Vec<Slot> = Vec::new();
    let mut slot_of: Vec<Option<usize>> = vec![None; function.bags.len()];
    let placed = function.bag_ids().filter(|&bag| matches!(function[bag].role, Role::Temporary | Role::Variable));
    let mut spans: Vec<(usize, usize, BagId)> =
        placed.filter_map(|bag| uses.life(function, bag).map(|(first, last)| (first, last, bag))).collect();
    spans.sort_unstable();
    // For each block outside the arena, the last position at which it is in use.
    let mut outside: Vec<usize> = Vec::new();
    for (first, last, bag) in spans {
        if function.is_late(&function[bag].shape) {
            let free = outside.iter().position(|&end| end < first).unwrap_or(outside.len());
            outside.splice(free..outside.len().min(free + 1), [last]);
            function[bag].placement = Some(Placement::Block(free));
            continue;
        }
        let ends_here =
            |old: &BagId| slot_of[old.0].is_some_and(|slot| slots[slot].last == first && slots[slot].first < first);
        let old = overwritable(function, &uses, bag).into_iter().find(ends_here).filter(|_| in_place);
        if let Some((old, slot)) = old.zip(old.and_then(|old| slot_of[old.0].take())) {
            function[bag].placement = Some(Placement::Over(old));
            (slot_of[bag.0], slots[slot].last) = (Some(slot), last);
        } else {
            let bytes = function.most_bytes(bag).unwrap_or_else(|| ranges.typical(&function[bag].bytes()));
            let bytes = bytes.saturating_add(Bag::ALIGNMENT - 1) / Bag::ALIGNMENT * Bag::ALIGNMENT;
            slot_of[bag.0] = Some(slots.len());
            slots.push(Slot { bag, bytes, first, last, offset: 0 });
        }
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
            let old = overwritable(function, &uses, bag).into_iter().find(free);
            function[bag].placement = old.map(Placement::Over);
            taken.extend(old);
        }
    }
    slots.sort_by_key(|slot| (-slot.bytes, slot.first));
    for n in 0..slots.len() {
        slots[n].offset = lowest_fit(&slots[n], &slots[..n]);
    }
    let fixed = slots.iter().all(|slot| function.most_bytes(slot.bag).is_some());
    for slot in &slots {
        let below = slots.iter().filter(|other| {
            other.meets(slot) && (other.offset, other.bytes, other.bag) < (slot.offset, slot.bytes, slot.bag)
        });
        let placement = if fixed {
            Placement::At(slot.offset as u64)
        } else {
            Placement::Above(below.map(|other| other.bag).collect())
        };
        function[slot.bag].placement = Some(placement);
    }
    let alive = |position: usize| {
        slots.iter().filter(|slot| (slot.first..=slot.last).contains(&position)).map(|slot| slot.bytes).sum::<i64>()
    };
    cx.count("arena-bytes", slots.iter().map(|slot| slot.offset + slot.bytes).max().unwrap_or(0));
    cx.count("live-bytes", slots.iter().map(|slot| alive(slot.first)).max().unwrap_or(0));
    let moved: Vec<i64> =
        function.body.iter().filter_map(|instr| Some(ranges.typical(&moved_bytes(function, instr)?))).collect();
    cx.count("moving-kernels", moved.len());
    cx.count("moved-bytes", moved.iter().sum::<i64>());
    Ok(function.bags.iter().zip(before).any(|(bag, placement)| bag.placement != placement))
}

impl Slot {
    fn meets(&self, other: &Slot) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

fn lowest_fit(slot: &Slot, placed: &[Slot]) -> i64 {
    let mut taken: Vec<(i64, i64)> =
        placed.iter().filter(|other| other.meets(slot)).map(|other| (other.offset, other.bytes)).collect();
    taken.sort_unstable();
    taken
        .into_iter()
        .fold(0, |offset, (start, bytes)| if offset + slot.bytes <= start { offset } else { offset.max(start + bytes) })
}

/// The bags of the same size that the only writer of `bag` reads nowhere but at the element that it then writes, and
/// that nothing else in its instruction still needs.
fn overwritable(function: &Function, uses: &Uses, bag: BagId) -> Vec<BagId> {
    let ([position], false) = (uses.updaters(bag), function[bag].role.is_mutable()) else { return Vec::new() };
    let instr = &function.body[*position];
    let Some(at) = instr.evals().iter().position(|eval| function[eval.store.object].bag == bag) else {
        return Vec::new();
    };
    let (writer, written) = (&instr.evals()[at], instr.writes(function));
    let ranges = writer.ranges(&instr.ranges(function));
    let in_step = |load: &Load| {
        load.is_plain()
            && !writer.update_loads().contains(&load)
            && ranges.equal(&function.offset(&load.access), &function.offset(&writer.store))
    };
    let suits = |&old: &BagId| {
        let local = function[old].role == Role::Local;
        let spared = |(n, eval): (usize, &Eval)| {
            let mut loads = eval.loads().into_iter().filter(|load| function[load.access.object].bag == old);
            // Another tile's earlier Evals may run at any time, but only on its own locals.
            local && n < at || loads.all(|load| n == at && in_step(load))
        };
        let alike =
            function[old].ty.bytes() == function[bag].ty.bytes() && function[old].bytes() == function[bag].bytes();
        alike && (local || !written.contains(&old)) && instr.evals().iter().enumerate().all(spared)
    };
    writer.loads().into_iter().map(|load| function[load.access.object].bag).filter(suits).collect()
}

/// The bytes that the instruction writes, if it computes nothing.
fn moved_bytes(function: &Function, instr: &Instr) -> Option<Index> {
    let (elements, ty) = match &instr.work {
        Work::Copy { into, .. } => (Index::product(&function[*into].shape), function.bag_of(*into).ty),
        Work::Shuffle(shuffle) => (shuffle.size(), function[shuffle.into].ty),
        Work::Eval(eval) if eval.value.as_load().is_some() => (Index::product(&eval.extents), eval.value.ty()),
        _ => return None,
    };
    Some(elements * ty.bytes() as i64)
}
