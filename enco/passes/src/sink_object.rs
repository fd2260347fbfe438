//! `sink-object`: where a Shuffle moves each element of a temporary once, makes the temporary's objects views of the
//! destination. Its producers then write straight into their part of a concatenation or an output.

use coco::index::map;
use coco::{BagId, Function, Index, Piece, Result, Role, Shuffle, Uses, Work};
use phase::Context;

use crate::{CachedUses, rebind, remove};

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let objects = rebind::objects_by_bag(function);
    // `uses` is stale for a bag that has gained objects, so that bag waits for the next run.
    let mut gained = vec![false; function.bags.len()];
    let mut sunk = vec![false; function.body.len()];
    for (position, sunk) in sunk.iter_mut().enumerate() {
        let Work::Shuffle(shuffle) = &function.body[position].work else { continue };
        let (from, into) = (shuffle.from, shuffle.into);
        if gained[from.0] || !movable(function, &uses, position, from, into) {
            continue;
        }
        let Some(map) = placement(function, shuffle) else { continue };
        let moved: Vec<_> = objects[from.0].iter().map(|&id| (id, rebind::moved(function, id, into, &map))).collect();
        let mut readers = uses.readers(from).iter().map(|&reader| &function.body[reader]);
        if !readers.all(|reader| moved.iter().all(|(id, new)| rebind::is_profitable(function, reader, *id, new))) {
            continue;
        }
        let writers = uses.writers(from).iter().filter_map(|&at| match &function.body[at].work {
            Work::Shuffle(writer) => Some(redirected(function, writer, into, &map).map(|writer| (at, writer))),
            _ => None,
        });
        let Some(writers) = writers.collect::<Option<Vec<_>>>() else { continue };
        writers.into_iter().for_each(|(at, writer)| function.body[at].work = Work::Shuffle(writer));
        moved.into_iter().for_each(|(id, new)| function[id] = new);
        let (ranges, shape) = (function.ranges(), function[into].shape.clone());
        for &reader in uses.readers(from) {
            let Work::Shuffle(other) = &mut function.body[reader].work else { continue };
            (other.from, other.from_shape) = (into, shape.clone());
            for piece in &mut other.pieces {
                piece.source = ranges.with_axes(&piece.counts()).simplify_all(&map::apply(&map, &piece.source));
            }
        }
        (gained[into.0], *sunk) = (true, true);
    }
    Ok(remove(function, &sunk, "sunk-shuffles", cx))
}

/// Whether everything that uses `from`, but for the Shuffle at `position`, can use `into` in its place.
fn movable(function: &Function, uses: &Uses, position: usize, from: BagId, into: BagId) -> bool {
    // A bag that only Shuffles use is left for `generate-bypass-shuffle`.
    let read = uses.readers(from).iter().any(|&reader| matches!(function.body[reader].work, Work::Eval(_)));
    let computes = |&at: &usize| {
        let moves = match &function.body[at].work {
            Work::Shuffle(other) => read && other.from != into && other.table.is_empty(),
            work => matches!(work, Work::Eval(_)),
        };
        moves && uses.basic_block(at) == uses.basic_block(position)
    };
    let follows = |&reader: &usize| match &function.body[reader].work {
        Work::Shuffle(other) => reader == position || other.into != into && other.table.is_empty(),
        Work::Eval(_) => true,
        _ => false,
    };
    function[from].is_unplaced_temporary()
        && matches!(function[into].role, Role::Temporary | Role::Output)
        && function[into].placement.is_none()
        && uses.writers(from).iter().all(computes)
        && uses.readers(from).iter().all(follows)
}

/// The Shuffle, writing to `into` at the coordinates that `map` gives for its present destinations.
fn redirected(function: &Function, shuffle: &Shuffle, into: BagId, map: &[Index]) -> Option<Shuffle> {
    let piece = |piece: &Piece| {
        Piece::of_maps(
            &piece.counts(),
            &piece.source,
            &map::apply(map, &piece.destination()),
            &function[into].shape,
            &function.ranges(),
        )
    };
    Some(Shuffle::new(function, shuffle.from, into, shuffle.pieces.iter().map(piece).collect::<Option<_>>()?))
}

/// The destination's coordinates in terms of the source's, if each element of the source has exactly one.
fn placement(function: &Function, shuffle: &Shuffle) -> Option<Vec<Index>> {
    let (piece, ranges) = (shuffle.single()?, function.ranges());
    ranges.equal(&shuffle.size(), &function[shuffle.from].elements()).then_some(())?;
    Some(map::apply(&piece.destination(), &map::invert(&piece.source, &piece.counts(), &ranges)?))
}
