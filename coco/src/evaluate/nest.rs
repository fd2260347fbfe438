//! Runs a Group: its tiles one after another, and the loops of each.

use super::indices::Point;
use super::memory::Memory;
use super::rows::Plan;
use crate::index::Var;
use crate::{Group, Member};
use crate::{Index, Result, Role};

/// A Group that slides starts afresh after so many tiles, so that both kinds of tile are judged.
const SLIDING_TILES: i64 = 3;

pub(super) fn run(group: &Group, memory: &mut Memory) -> Result<()> {
    let (function, counters, members) = (memory.function, memory.bind_all(&group.counters())?, group.members());
    let mut plans =
        group.evals.iter().map(|eval| Plan::of_eval(eval, &counters, false, memory)).collect::<Result<Vec<_>>>()?;
    let written = group.evals.iter().map(|eval| function[eval.store.object].bag);
    let locals: Vec<_> = written.filter(|&bag| function[bag].role == Role::Local).collect();
    let last = group.tiles.len().checked_sub(1).map_or(Index::ZERO, |last| Var::Tile(last).into());
    Point::default().for_each(&counters[..group.tiles.len()], Var::Tile, 0, &mut |tile| {
        let is_fresh = !group.slides || tile.of(&last) % SLIDING_TILES == 0;
        tile.set(Var::Tile(group.tiles.len()), is_fresh.into());
        locals.iter().filter(|_| is_fresh).for_each(|&bag| memory.forget(bag));
        walk(&members, &counters, &mut plans, tile, memory)
    })
}

fn walk(members: &[Member], counters: &[Index], plans: &mut [Plan], at: &mut Point, memory: &mut Memory) -> Result<()> {
    members.iter().try_for_each(|member| match *member {
        Member::Eval(n) => plans[n].run(at, memory),
        Member::Loop { counter, ref body } => {
            at.for_each(&counters[counter..=counter], Var::Tile, counter, &mut |at| {
                walk(body, counters, plans, at, memory)
            })
        }
    })
}
