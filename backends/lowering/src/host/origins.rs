//! Moves the origin of a job's slice of a bag out of its addresses, and into the place that its step passes. The steps
//! of an unrolled loop then share a kernel, and a part of a concatenation need not add up the extents before it.

use std::collections::BTreeMap;

use coco::expr::Access;
use coco::index::Var;
use coco::spec::Device;
use coco::{BagId, Function, Index, Ranges, Role};

use super::{Emitted, Job};
use crate::Builder;

/// For some of the homes of a job's bags, how many bytes after their start the kernel's buffer begins.
pub type Origins = BTreeMap<BagId, Index>;

/// Rewrites the only access to a bag so that it counts from its origin, wherever that is known before the run.
pub fn extract(function: &mut Function, job: &mut Job) -> Origins {
    let mut origins = Origins::new();
    let ([eval], false) = (&mut job.nest.evals[..], job.ordered) else { return origins };
    let (ranges, accesses) = (eval.ranges(&job.outer), eval.accesses().cloned().collect::<Vec<_>>());
    let homes: Vec<BagId> = accesses.iter().map(|access| function.home(function[access.object].bag)).collect();
    for (access, home) in accesses.iter().zip(&homes) {
        let bag = function[access.object].bag;
        let is_alone = homes.iter().filter(|other| *other == home).count() == 1;
        let Some((origin, indices)) = is_alone.then(|| split(function, access, &ranges)).flatten() else { continue };
        let moved = Access { object: function.add_whole(bag), indices };
        eval.edit_accesses(|other| {
            if other == access {
                other.clone_from(&moved);
            }
        });
        origins.insert(*home, function[bag].offset(&origin) * function[bag].ty.bytes() as i64);
    }
    origins
}

/// The coordinates of the origin, and those from there on. Both are proved to stay in the bag.
fn split(function: &Function, access: &Access, ranges: &Ranges) -> Option<(Vec<Index>, Vec<Index>)> {
    let (bag, coordinates) = (function.bag_of(access.object), function.coordinates(access));
    let at_zero = |index: &Index| index.substitute(&|var| (!matches!(var, Var::Dim(_))).then_some(Index::ZERO));
    let origin: Vec<Index> = coordinates.iter().map(at_zero).collect();
    let rest: Vec<Index> = coordinates.iter().zip(&origin).map(|(whole, origin)| whole - origin).collect();
    let is_sound = !origin.iter().all(|index| index.is(0))
        && matches!(bag.role, Role::Input | Role::Output | Role::Temporary)
        && !function.is_data_dependent(origin.iter().chain(&bag.shape))
        && origin.iter().chain(&rest).all(|index| ranges.nonnegative(index))
        && coordinates.iter().zip(&bag.shape).all(|(index, extent)| ranges.less(index, extent));
    is_sound.then_some((origin, rest))
}

/// Takes from each of the kernel's buffers the bytes before the furthest of the origins that its steps give it.
pub fn shorten_buffers(function: &Function, emitted: &mut Emitted, steps: &[Vec<Option<&Index>>]) {
    let mut builder = Builder::new(function.ranges(), Device::Cpu);
    builder.kernel = std::mem::take(&mut emitted.kernel);
    for (n, &bag) in emitted.bags.iter().enumerate() {
        if let Some(origin) = steps.iter().filter_map(|step| step[n]).max_by_key(|it| builder.ranges.typical(it)) {
            builder.kernel.buffers[n].bytes = builder.index(&(function[bag].bytes() - origin));
        }
    }
    emitted.kernel = builder.kernel;
}
