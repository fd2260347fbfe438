//! `hoist-object`: rebinds the objects of a Shuffle's destination onto its source, so that the Shuffle can die.

use coco::{Function, Result, Role, Work};
use phase::Context;

use crate::{CachedUses, rebind};

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let objects = rebind::objects_by_bag(function);
    let mut hoisted = 0;
    for position in 0..function.body.len() {
        let Work::Shuffle(shuffle) = &function.body[position].work else { continue };
        let (from, into) = (shuffle.from, shuffle.into);
        let Some(map) = shuffle.whole().map(<[_]>::to_vec) else { continue };
        let last = uses.readers(into).last().map_or(position, |&last| last.max(position));
        let changes = !rebind::unchanged(function, &uses, from, position, last);
        // A Copy does not read the bag that it writes.
        let copies_back = |&reader: &usize| matches!(function.body[reader].work, Work::Copy { into, .. } if function[into].bag == from);
        if function[into].role != Role::Temporary || changes || uses.readers(into).iter().any(copies_back) {
            continue;
        }
        for &object in &objects[into.0] {
            let new = rebind::moved(function, object, from, &map);
            let mut readers = uses.readers(into).iter().map(|&reader| &function.body[reader]);
            if readers.all(|reader| rebind::affordable(function, reader, object, &new)) {
                function[object] = new;
                hoisted += 1;
            }
        }
    }
    cx.count("hoisted-objects", hoisted);
    Ok(hoisted > 0)
}
