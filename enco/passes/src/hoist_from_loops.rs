//! `hoist-from-loops`: moves what a loop computes alike in every trip to just before it.

use coco::index::Var;
use coco::{BagId, Control, Function, Instr, Result, Role, Work};
use phase::Context;

use crate::CachedUses;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let (mut hoisted, mut done) = (0, 0);
    for &(start, end) in uses.loops() {
        // A loop around one that has changed waits for the next run, which knows the new positions.
        if start < done {
            continue;
        }
        let body = &function.body[start..=end];
        let defines = |instr: &'_ Instr| {
            if let Work::Control(Control::Define { dims, .. }) = &instr.work { dims.clone() } else { Vec::new() }
        };
        let changing: Vec<usize> = body.iter().flat_map(defines).collect();
        let steady = |instr: &Instr| {
            instr
                .indices(function)
                .iter()
                .all(|index| !index.any_var(&mut |var| matches!(var, Var::Dim(n) if changing.contains(&n))))
        };
        let (mut moves, mut depth) = (vec![false; body.len()], 0);
        for (n, instr) in body.iter().enumerate() {
            let settled =
                |&bag: &BagId| uses.updaters(bag).iter().all(|&at| !(start..=end).contains(&at) || moves[at - start]);
            let own = |&bag: &BagId| {
                function[bag].role == Role::Temporary
                    && uses.updaters(bag).len() == 1
                    && function[bag].placement.is_none()
            };
            match &instr.work {
                Work::Control(Control::If(_) | Control::Loop) => depth += 1,
                Work::Control(Control::End) => depth -= 1,
                // What follows may be in bounds only because this holds.
                Work::Control(Control::Require(_)) if steady(instr) => break,
                Work::Control(_) => {}
                // A loop of no trips must not fail for an index that it never looks up, or step through an empty bag.
                _ if instr.reads(function).iter().any(|&bag| function[bag].elements().is(0)) => {}
                _ if instr.evals().iter().flat_map(|eval| eval.loads()).any(|load| !load.lookups.is_empty()) => {}
                _ => {
                    moves[n] = depth == 1
                        && instr.reads(function).iter().all(settled)
                        && instr.writes(function).iter().all(own)
                        && steady(instr)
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
