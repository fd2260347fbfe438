//! `plan-memory`: places the temporaries in one arena, so that those alive together do not overlap.
//!
//! The largest go first, each as low as it fits. With open dimensions the order is found for typical sizes, and the
//! offsets follow from it at run time. As the last pass, it also counts the work that only moves data.

use coco::{Bag, BagId, Eval, Function, Index, Instr, Placement, Result, Role, Uses, Work};
use phase::Context;

use crate::CachedUses;

/// A bag, and those that take its place one after another.
struct Block {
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
    let mut blocks: Vec<Block> = Vec::new();
    let mut block_of: Vec<Option<usize>> = vec![None; function.bags.len()];
    let mut spans: Vec<(usize, usize, BagId)> = Vec::new();
    for bag in function.bag_ids().filter(|&bag| function[bag].role == Role::Temporary) {
        let positions = || uses.updaters(bag).iter().chain(uses.readers(bag)).copied();
        spans.extend(positions().min().zip(positions().max()).map(|(first, last)| (first, last, bag)));
    }
    spans.sort_unstable();
    for (first, last, bag) in spans {
        let ends_here = |old: &BagId| {
            block_of[old.0].is_some_and(|block| blocks[block].last == first && blocks[block].first < first)
        };
        let old = overwritable(function, &uses, bag).into_iter().find(ends_here).filter(|_| in_place);
        if let Some((old, block)) = old.zip(old.and_then(|old| block_of[old.0].take())) {
            function[bag].placement = Some(Placement::Over(old));
            (block_of[bag.0], blocks[block].last) = (Some(block), last);
        } else {
            let bytes = ranges.typical(&(function[bag].bytes().div_ceil(Bag::ALIGNMENT) * Bag::ALIGNMENT));
            block_of[bag.0] = Some(blocks.len());
            blocks.push(Block { bag, bytes, first, last, offset: 0 });
        }
    }
    blocks.sort_by_key(|block| (-block.bytes, block.first));
    for n in 0..blocks.len() {
        blocks[n].offset = lowest_fit(&blocks[n], &blocks[..n]);
    }
    let fixed = blocks.iter().all(|block| function[block.bag].bytes().fixed().is_some());
    for block in &blocks {
        let below = blocks.iter().filter(|other| {
            other.meets(block) && (other.offset, other.bytes, other.bag) < (block.offset, block.bytes, block.bag)
        });
        let placement = if fixed {
            Placement::At(block.offset as u64)
        } else {
            Placement::Above(below.map(|other| other.bag).collect())
        };
        function[block.bag].placement = Some(placement);
    }
    let alive = |position: usize| {
        blocks
            .iter()
            .filter(|block| (block.first..=block.last).contains(&position))
            .map(|block| block.bytes)
            .sum::<i64>()
    };
    cx.count("arena-bytes", blocks.iter().map(|block| block.offset + block.bytes).max().unwrap_or(0));
    cx.count("live-bytes", blocks.iter().map(|block| alive(block.first)).max().unwrap_or(0));
    let moved: Vec<i64> =
        function.body.iter().filter_map(|instr| Some(ranges.typical(&moved_bytes(function, instr)?))).collect();
    cx.count("moving-kernels", moved.len());
    cx.count("moved-bytes", moved.iter().sum::<i64>());
    Ok(function.bags.iter().zip(before).any(|(bag, placement)| bag.placement != placement))
}

impl Block {
    fn meets(&self, other: &Block) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

fn lowest_fit(block: &Block, placed: &[Block]) -> i64 {
    let mut taken: Vec<(i64, i64)> =
        placed.iter().filter(|other| other.meets(block)).map(|other| (other.offset, other.bytes)).collect();
    taken.sort_unstable();
    taken.into_iter().fold(
        0,
        |offset, (start, bytes)| if offset + block.bytes <= start { offset } else { offset.max(start + bytes) },
    )
}

/// The bags of the same size that the only writer of `bag` reads nowhere but at the element that it then writes.
fn overwritable(function: &Function, uses: &Uses, bag: BagId) -> Vec<BagId> {
    let [position] = uses.updaters(bag) else { return Vec::new() };
    let instr = &function.body[*position];
    let Some(writer) = instr.evals().iter().find(|eval| function[eval.store.object].bag == bag) else {
        return Vec::new();
    };
    let ranges = writer.ranges(&instr.ranges(function));
    let in_step = |old: BagId, eval: &Eval| {
        let mut loads = eval.loads().into_iter().filter(|load| function[load.access.object].bag == old);
        loads.all(|load| {
            std::ptr::eq(eval, writer)
                && load.is_plain()
                && !eval.update_loads().contains(&load)
                && ranges.equal(&function.offset(&load.access), &function.offset(&writer.store))
        })
    };
    let alike = |old: &Bag| old.ty.bytes() == function[bag].ty.bytes() && old.bytes() == function[bag].bytes();
    let written = instr.writes(function);
    let suits = |&old: &BagId| {
        alike(&function[old]) && !written.contains(&old) && instr.evals().iter().all(|eval| in_step(old, eval))
    };
    instr.reads(function).into_iter().filter(suits).collect()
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
