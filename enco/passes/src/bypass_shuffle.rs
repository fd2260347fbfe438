//! `generate-bypass-shuffle`: where Shuffles move A to B and B to C, makes the second read from A, so that B can be
//! removed.
//!
//! B may be written in parts, by Shuffles and by other instructions. The parts that no Shuffle wrote are still read
//! from B.

use std::collections::BTreeMap;

use coco::index::map;
use coco::{BagId, Function, Instr, Piece, Result, Role, Shuffle, Work};
use phase::Context;

use crate::{CachedUses, rebind};

/// Each piece becomes a kernel unless `sink-object` removes it, so beyond this many the extra copy is cheaper.
const MOST_PIECES: usize = 256;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    // Splitting a Shuffle into more pieces pays only if that makes its source dead, so all of the source's readers must
    // be Shuffles. One that `hoist-object` can remove whole is better left to that pass.
    let may_cut = |position: &usize| match &function.body[*position].work {
        Work::Shuffle(shuffle) => shuffle.whole().is_none() || function[shuffle.into].role != Role::Temporary,
        _ => false,
    };
    let mut writers: Vec<Vec<(usize, Shuffle)>> = vec![Vec::new(); function.bags.len()];
    let (mut body, mut bypassed) = (Vec::new(), 0);
    for (position, instr) in function.body.iter().enumerate() {
        let Work::Shuffle(shuffle) = &instr.work else {
            body.push(instr.clone());
            continue;
        };
        let most = if uses.readers(shuffle.from).iter().all(may_cut) { MOST_PIECES } else { shuffle.pieces.len() };
        let current = |(at, writer): &&(usize, Shuffle)| rebind::unchanged(function, &uses, writer.from, *at, position);
        let earlier: Vec<&Shuffle> = writers[shuffle.from.0].iter().filter(current).map(|(_, writer)| writer).collect();
        let replacement = bypass(function, shuffle, &earlier, most);
        bypassed += usize::from(replacement.is_some());
        for shuffle in replacement.unwrap_or_else(|| vec![shuffle.clone()]) {
            if !function[shuffle.into].role.is_mutable() && shuffle.table.is_empty() {
                writers[shuffle.into.0].push((position, shuffle.clone()));
            }
            body.push(Instr { work: Work::Shuffle(shuffle), nodes: instr.nodes.clone() });
        }
    }
    function.body = body;
    cx.count("bypassed-shuffles", bypassed);
    Ok(bypassed > 0)
}

/// Shuffles of at most `most` pieces that do what `later` does, reading past the `earlier` ones where they can.
fn bypass(function: &Function, later: &Shuffle, earlier: &[&Shuffle], most: usize) -> Option<Vec<Shuffle>> {
    let ranges = function.ranges();
    let mut sources: BTreeMap<BagId, Vec<Piece>> = BTreeMap::new();
    let mut rest = later.pieces.clone();
    for writer in earlier.iter().filter(|writer| writer.from != later.into && later.table.is_empty()) {
        for written in &writer.pieces {
            for piece in std::mem::take(&mut rest) {
                match piece.partition(&written.spans, &ranges) {
                    Some((inside, outside)) if !inside.is_empty() => {
                        let composed = inside.iter().map(|part| part.through(written, &ranges));
                        sources.entry(writer.from).or_default().extend(composed);
                        rest.extend(outside);
                    }
                    _ => rest.push(piece),
                }
            }
            if rest.len() > MOST_PIECES {
                return None;
            }
        }
    }
    let is_simple = sources.values().flatten().all(|piece| map::is_simple(&piece.source));
    if sources.is_empty() || !is_simple || sources.values().map(Vec::len).sum::<usize>() + rest.len() > most {
        return None;
    }
    let parts = sources.into_iter().chain((!rest.is_empty()).then_some((later.from, rest)));
    Some(parts.map(|(from, pieces)| Shuffle::new(function, from, later.into, pieces)).collect())
}
