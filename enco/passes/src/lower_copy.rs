//! `lower-copy`: turns each Copy into the Shuffle that its two objects imply.
//!
//! A Copy stays only where its destinations form no box and are too many for a table.

use coco::index::map;
use coco::{Function, Index, Object, Piece, Result, Shuffle, Work};
use phase::Context;

/// The largest irregular Copy that is lowered. Each pair costs compile time and code, while a remaining Copy costs only
/// one pass over memory.
const MOST_PAIRS: i64 = 16;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let mut lowered = 0;
    for position in 0..function.body.len() {
        if let Work::Copy { from, into } = function.body[position].work
            && let Some(shuffle) = lower(function, &function[from], &function[into])
        {
            function.body[position].work = Work::Shuffle(shuffle);
            lowered += 1;
        }
    }
    cx.count("lowered-copies", lowered);
    Ok(lowered > 0)
}

fn lower(function: &Function, from: &Object, into: &Object) -> Option<Shuffle> {
    let mut shuffle = Shuffle::new(function, from.bag, into.bag, Vec::new());
    let size = Index::product(&into.shape).fixed();
    if size != Some(0)
        && let Some(piece) = Piece::of_maps(&into.shape, &from.map, &into.map, &shuffle.into_shape, &function.ranges())
    {
        shuffle.pieces.push(piece);
        return Some(shuffle);
    }
    for n in 0..size.filter(|size| *size <= MOST_PAIRS)? {
        let point = map::unflatten(&n.into(), &into.shape);
        let number = |object: &Object| map::flatten(&map::apply(&object.map, &point), &function[object.bag].shape);
        shuffle.insert(number(from).fixed()?, number(into).fixed()?);
    }
    Some(shuffle)
}
