//! `--max-memory`: finds the fastest plan whose session fits, by giving the planner less and less room.

use coco::spec::{Key, Spec};
use coco::{Error, Result};
use mim::World;
use mim::program::Entry;
use phase::Statistics;

/// How often the planner gets less room than before. It does not foresee the gaps between tensors.
const TRIES: usize = 4;

/// More than any temporaries take.
const AMPLE: i64 = 1 << 48;

type Lowered = (Vec<World>, Statistics);

/// `lower` runs the pipeline for the specs.
pub(crate) fn fit(limit: u64, specs: &[Spec], lower: impl Fn(&[Spec]) -> Result<Lowered>) -> Result<Lowered> {
    let limit = limit.min(AMPLE as u64) as i64;
    let within = |room: i64| {
        let with_room = |spec: &Spec| match spec.arena_bytes() {
            None if room == AMPLE => Ok(spec.clone()),
            _ => spec.clone().with(Key::ArenaBytes, room.max(0) as u64),
        };
        let lowered = lower(&specs.iter().map(with_room).collect::<Result<Vec<_>>>()?)?;
        let needs = lowered.0.iter().map(session_bytes).collect::<Result<Vec<_>>>()?;
        Ok::<_, Error>((needs.into_iter().max().unwrap_or_default(), lowered))
    };
    let ((most, _), fastest) = within(AMPLE)?;
    if most <= limit {
        return Ok(fastest);
    }
    let ((least, arena), smallest) = within(0)?;
    if least > limit {
        let least = least.min(most);
        return Err(Error::unsupported(format!(
            "no plan fits --max-memory {limit}; the least that one needs is {least} bytes"
        )));
    }
    let mut room = limit - (least - arena);
    for _ in 0..TRIES {
        let ((bytes, _), lowered) = within(room)?;
        if bytes <= limit {
            return Ok(lowered);
        }
        room -= bytes - limit;
    }
    Ok(smallest)
}

/// What a session on one thread needs, and the arena's part of it.
fn session_bytes(world: &World) -> Result<(i64, i64)> {
    let unbounded =
        || Error::usage("--max-memory needs a bound on every size; fix or bound the dimensions with --shape or --dim");
    let most = |bytes: &dyn Fn(&Entry) -> Option<i64>| {
        world.program.entries.iter().try_fold(0, |most, entry| Some(bytes(entry)?.max(most))).ok_or_else(unbounded)
    };
    let arena = most(&|entry| entry.arena_bytes.fixed().filter(|_| !entry.reserves_blocks()))?;
    if let Some(block) = llvm::Block::of(world)? {
        return Ok((block.bytes, arena));
    }
    let carried = most(&|entry| entry.carries.iter().map(|carry| Some(2 * carry.input.most_bytes?)).sum())?;
    Ok((arena + most(&|entry| entry.scratch_bytes.fixed())? + world.program.state.bytes as i64 + carried, arena))
}
