//! `merge-duplicates`: common subexpression elimination on instructions. Where two compute equal temporaries, the
//! readers of the second get the first.

use coco::expr::Access;
use coco::{BagId, Control, Eval, Function, Index, ObjectId, Piece, Result, Shuffle, Work};
use phase::Context;
use rustc_hash::FxHashMap;

use crate::{CachedUses, rebind, remove};

/// What an instruction computes, as a key that is independent of the bag that it writes.
#[derive(PartialEq, Eq, Hash)]
enum Contents {
    Moved(BagId, Vec<Piece>),
    /// Its accesses refer to bags instead of objects, so that different views of one element compare equal.
    Computed(Eval),
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let objects = rebind::objects_by_bag(function);
    let mut firsts: FxHashMap<(Contents, Vec<Index>, Vec<usize>), BagId> = FxHashMap::default();
    let mut merged = vec![false; function.body.len()];
    for (position, merged) in merged.iter_mut().enumerate() {
        let instr = &function.body[position];
        // Merge only within a basic block, since an earlier one may have been skipped.
        if matches!(instr.work, Work::Control(_)) {
            firsts.clear();
        }
        let [bag] = instr.writes(function)[..] else { continue };
        let reads_state = instr.reads(function).iter().any(|&read| function[read].role.is_mutable());
        if !function[bag].is_unplaced_temporary() || uses.writers(bag).len() > 1 || reads_state {
            continue;
        }
        let Some(contents) = contents(function, &instr.work) else { continue };
        let first = *firsts.entry((contents, function[bag].shape.clone(), function[bag].order())).or_insert(bag);
        if first != bag {
            objects[bag.0].iter().for_each(|&object| function[object].bag = first);
            for &reader in uses.readers(bag) {
                if let Work::Shuffle(Shuffle { from, .. }) | Work::Control(Control::Define { from, .. }) =
                    &mut function.body[reader].work
                {
                    *from = first;
                }
            }
            *merged = true;
        }
    }
    Ok(remove(function, &merged, "merged-instructions", cx))
}

fn contents(function: &Function, work: &Work) -> Option<Contents> {
    match work {
        Work::Shuffle(shuffle) if shuffle.table.is_empty() => {
            Some(Contents::Moved(shuffle.from, shuffle.pieces.clone()))
        }
        Work::Eval(eval) => {
            let mut eval = eval.clone();
            eval.edit_accesses(|access| {
                *access =
                    Access { object: ObjectId(function[access.object].bag.0), indices: function.coordinates(access) };
            });
            // The store's bag is no part of the key.
            eval.store.object = ObjectId(0);
            Some(Contents::Computed(eval))
        }
        _ => None,
    }
}
