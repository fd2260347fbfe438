//! `hoist-object`: makes the objects of a Shuffle's destination views of its source, so that the Shuffle becomes dead.

use coco::{Function, Result, Role, Work};
use phase::Context;

use crate::{CachedUses, rebind};

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut objects = rebind::objects_by_bag(function);
    let mut readers: Vec<Vec<usize>> = function.bag_ids().map(|bag| uses.readers(bag).to_vec()).collect();
    let mut hoisted = 0;
    // In reverse, so that an object moves through a whole chain of Shuffles in one run.
    for position in (0..function.body.len()).rev() {
        let Work::Shuffle(shuffle) = &function.body[position].work else { continue };
        let (from, into) = (shuffle.from, shuffle.into);
        let Some(map) = shuffle.whole().map(<[_]>::to_vec) else { continue };
        let mut own = std::mem::take(&mut readers[into.0]);
        own.retain(|&reader| !matches!(function.body[reader].work, Work::Shuffle(_)));
        let last = own.iter().fold(position, |last, &reader| last.max(reader));
        let changes = !rebind::unchanged(function, &uses, from, position, last);
        // A Copy must not end up reading the bag that it writes.
        let copies_back = |&reader: &usize| match function.body[reader].work {
            Work::Copy { into, .. } => function[into].bag == from,
            _ => false,
        };
        if function[into].role != Role::Temporary || changes || own.iter().any(copies_back) {
            continue;
        }
        let before = hoisted;
        for object in std::mem::take(&mut objects[into.0]) {
            let new = rebind::moved(function, object, from, &map);
            if !own.is_empty()
                && own.iter().all(|&at| rebind::is_profitable(function, &function.body[at], object, &new))
            {
                function[object] = new;
                objects[from.0].push(object);
                hoisted += 1;
            }
        }
        readers[from.0].extend(own.into_iter().filter(|_| hoisted > before));
    }
    cx.count("hoisted-objects", hoisted);
    Ok(hoisted > 0)
}
