//! `merge-kernels`: afterwards no two kernels are the same but for their names, every kernel is called, and they stand
//! in order of first call.

use coco::Result;
use phase::Context;
use rustc_hash::FxHashMap;

use super::dead_code::compact;
use crate::World;
use crate::program::KernelId;

pub(super) fn run(world: &mut World, cx: &mut Context) -> Result<bool> {
    let mut changed = world.kernels.iter_mut().fold(false, |changed, kernel| compact(kernel) | changed);
    let (mut known, mut kept) = (FxHashMap::default(), Vec::new());
    let mut numbers: Vec<Option<KernelId>> = vec![None; world.kernels.len()];
    for entry in &mut world.program.entries {
        for id in entry.shape_kernels.iter_mut().chain(entry.steps.iter_mut().map(|step| &mut step.kernel)) {
            let old = id.0 as usize;
            let new = *numbers[old].get_or_insert_with(|| {
                let kernel = &world.kernels[old];
                let key =
                    (&kernel.spec, kernel.launch, &kernel.buffers, &kernel.registers, &kernel.nodes, &kernel.body);
                *known.entry(key).or_insert_with(|| {
                    kept.push(old);
                    KernelId(kept.len() as u32 - 1)
                })
            });
            changed |= std::mem::replace(id, new) != new;
        }
    }
    let removed = world.kernels.len() - kept.len();
    cx.count("kernels removed", removed);
    world.kernels = kept.into_iter().map(|old| std::mem::take(&mut world.kernels[old])).collect();
    Ok(changed || removed > 0)
}
