//! `hoist-from-loops`: loop-invariant code motion.

use coco::expr::Access;
use coco::index::Var;
use coco::{BagId, Control, Function, Instr, Result, Work};
use phase::Context;

use crate::CachedUses;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    if uses.loops().is_empty() {
        return Ok(false);
    }
    let (mut hoisted, mut done, mut with_objects) = (0, 0, function.clone());
    for &(start, end) in uses.loops() {
        // Positions are stale in a loop that encloses a changed one, so it waits for the next run.
        if start < done {
            continue;
        }
        let body = &function.body[start..=end];
        let defines = |instr: &'_ Instr| {
            if let Work::Control(Control::Define { dims, .. }) = &instr.work { dims.clone() } else { Vec::new() }
        };
        let changing: Vec<usize> = body.iter().flat_map(defines).collect();
        let has_invariant_indices = |instr: &Instr| {
            instr
                .indices(function)
                .iter()
                .all(|index| !index.any_var(&mut |var| matches!(var, Var::Dim(n) if changing.contains(&n))))
        };
        let (mut moves, mut depth) = (vec![false; body.len()], 0);
        for (n, instr) in body.iter().enumerate() {
            let is_invariant =
                |&bag: &BagId| uses.writers(bag).iter().all(|&at| !(start..=end).contains(&at) || moves[at - start]);
            let own = |&bag: &BagId| function[bag].is_unplaced_temporary() && uses.writers(bag).len() == 1;
            match &instr.work {
                Work::Control(Control::If(_) | Control::Loop) => depth += 1,
                Work::Control(Control::End) => depth -= 1,
                Work::Control(_) => {}
                _ => {
                    moves[n] = depth == 1
                        && instr.reads(function).iter().all(is_invariant)
                        && instr.writes(function).iter().all(own)
                        && has_invariant_indices(instr)
                        && is_safe_to_speculate(&mut with_objects, instr)
                }
            }
        }
        let mut marked: Vec<(bool, Instr)> = moves.iter().copied().zip(body.iter().cloned()).collect();
        marked.sort_by_key(|(moves, _)| !moves);
        function.body.splice(start..=end, marked.into_iter().map(|(_, instr)| instr));
        let count = moves.iter().filter(|moves| **moves).count();
        (hoisted, done) = (hoisted + count, if count > 0 { end } else { done });
    }
    cx.count("hoisted-instructions", hoisted);
    Ok(hoisted > 0)
}

/// Whether it can neither fail nor access out of bounds, even where a check or a break would have skipped it.
fn is_safe_to_speculate(function: &mut Function, instr: &Instr) -> bool {
    let outer = instr.ranges(function);
    function.as_evals(instr).iter().all(|eval| {
        let ranges = eval.ranges(&outer);
        let inside = |access: &Access| {
            let shape = &function.bag_of(access.object).shape;
            function.coordinates(access).iter().zip(shape).all(|(index, extent)| ranges.within(index, extent))
        };
        eval.loads().iter().all(|load| load.lookups.is_empty()) && eval.accesses().all(inside)
    })
}
