//! `order-layers`: where memory is the goal, finishes a branch of the graph before it starts the next, if the temporaries
//! then take less room at their peak.
//!
//! It is Sethi and Ullman's order: of an instruction's operands, the one that needs most beyond its own result comes first.

use std::cmp::Reverse;

use coco::{Function, Result, Uses, Work};
use phase::Context;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    if cx.spec().arena_bytes().is_none() {
        return Ok(false);
    }
    let (uses, old) = (Uses::of(function), function.body.clone());
    let (before, mut order, mut start) = (peak(function, &uses), Vec::new(), 0);
    // Nothing moves past control flow, or past a change to what may be read again.
    let is_fixed = |&position: &usize| {
        let instr = &old[position];
        matches!(instr.work, Work::Control(_))
            || instr.writes(function).into_iter().any(|bag| function[bag].role.is_mutable())
    };
    for end in (0..old.len()).filter(is_fixed).chain([old.len()]) {
        order.extend(depth_first(function, &uses, start, end).into_iter().chain((end < old.len()).then_some(end)));
        start = end + 1;
    }
    function.body = order.into_iter().map(|position| old[position].clone()).collect();
    let is_better = peak(function, &Uses::of(function)) < before;
    if !is_better {
        function.body = old;
    }
    Ok(is_better)
}

fn peak(function: &Function, uses: &Uses) -> i64 {
    let mut changes = vec![0; function.body.len() + 1];
    for bag in function.bag_ids() {
        let Some((first, last)) = uses.live_range(function, bag) else { continue };
        changes[first] += function.transient_room(bag);
        changes[last + 1] -= function.transient_room(bag);
    }
    changes.into_iter().fold((0, 0), |(most, alive), change| (most.max(alive + change), alive + change)).0
}

/// The positions from `start` up to `end`, each after those that write what it reads.
fn depth_first(function: &Function, uses: &Uses, start: usize, end: usize) -> Vec<usize> {
    // For each: the bytes of its results, those that computing it takes, and its operands' writers in order.
    let (mut nodes, mut is_read): (Vec<(i64, i64, Vec<usize>)>, _) = (Vec::new(), vec![false; end - start]);
    for (position, instr) in function.body.iter().enumerate().take(end).skip(start) {
        let writers = instr.reads(function).into_iter().flat_map(|bag| uses.writers(bag));
        let mut operands: Vec<usize> =
            writers.filter(|writer| (start..position).contains(writer)).map(|it| it - start).collect();
        operands.sort_by_key(|&n| (Reverse(nodes[n].1 - nodes[n].0), n));
        operands.dedup();
        operands.iter().for_each(|&n| is_read[n] = true);
        let own: i64 = instr.writes(function).into_iter().map(|bag| function.transient_room(bag)).sum();
        let (most, held) =
            operands.iter().fold((0, 0), |(most, held), &n| (most.max(held + nodes[n].1), held + nodes[n].0));
        nodes.push((own, most.max(held + own), operands));
    }
    let (mut order, mut is_done) = (Vec::new(), vec![false; nodes.len()]);
    // A graph may be too deep for recursion.
    let mut open: Vec<usize> = (0..nodes.len()).rev().filter(|&n| !is_read[n]).collect();
    while let Some(&n) = open.last() {
        match nodes[n].2.iter().find(|&&operand| !is_done[operand]) {
            Some(&operand) => open.push(operand),
            None => {
                is_done[n] = true;
                order.extend(open.pop().map(|n| n + start));
            }
        }
    }
    order
}
