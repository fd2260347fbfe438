//! Runs the pipeline for each of a library's specs, and leaves out the variants that the model gains nothing from.

use coco::spec::{Device, Key, Spec};
use coco::{Module, Result, Type};
use mim::{Def, Kernel, Stmt, Warp, World};
use phase::{Manager, Statistics};

/// The statistics are those of the first spec.
pub(crate) fn lower(manager: &Manager, module: Module, specs: &[Spec]) -> Result<(Vec<World>, Statistics)> {
    let (mut worlds, mut statistics) = (Vec::<World>::new(), None);
    let families: Vec<&[Spec]> = specs.chunk_by(are_generations).collect();
    for (family, module) in families.iter().zip(std::iter::repeat_n(module, families.len())) {
        // What suits the oldest GPU suits the newer ones, so they share the passes over coco.
        let oldest = family.iter().min_by_key(|spec| (spec.shared_bytes(), spec.capability())).expect("not empty");
        if let Some(newer) = worlds.extract_if(.., |newer| serves(newer, oldest)).last() {
            worlds.push(World { spec: oldest.clone(), ..newer });
            continue;
        }
        let mut module = Module { spec: oldest.clone(), ..module };
        let mut counted = manager.run(&mut module)?;
        for (spec, module) in family.iter().zip(std::iter::repeat_n(module, family.len())) {
            let (world, later): (World, _) = manager.resume(Module { spec: spec.clone(), ..module })?;
            worlds.pop_if(|newer| is_the_same_on_an_older_gpu(newer, &world));
            worlds.push(world);
            counted.merge(&later);
            statistics.get_or_insert_with(|| counted.clone());
        }
    }
    Ok((worlds, statistics.unwrap_or_default()))
}

/// Whether they are GPUs that differ only in what their capability brings.
fn are_generations(newer: &Spec, older: &Spec) -> bool {
    let rest = |spec: &Spec| spec.clone().with(Key::Processor, "sm_75")?.with(Key::SharedBytes, 64 << 10);
    newer.device() == Device::Cuda && rest(newer) == rest(older)
}

/// Whether `older` differs from the World's spec only in lacking instructions for products that the World has no use for.
fn serves(world: &World, older: &Spec) -> bool {
    let rest = |spec: &Spec| spec.retaining(|_| false);
    let is_idle = |feature: &str| !world.kernels.iter().any(|kernel| may_use(kernel, feature));
    rest(&world.spec) == rest(older)
        && older.features().into_iter().all(|feature| world.spec.has_feature(feature))
        && world.spec.features().into_iter().all(|feature| older.has_feature(feature) || is_idle(feature))
}

fn may_use(kernel: &Kernel, feature: &str) -> bool {
    let nodes = &kernel.nodes;
    let multiplies = |ty| nodes.iter().any(|it| matches!(nodes[it], Def::Products(..)) && nodes.ty(it).element == ty);
    match feature {
        "avx512vnni" | "avxvnni" | "dotprod" => {
            nodes.iter().any(|node| matches!(nodes[node], Def::Apply(op, _) if op.factors().is_some()))
        }
        "i8mm" => multiplies(Type::I32),
        "bf16" | "avx512bf16" | "sse4a" => multiplies(Type::F32),
        "amx-tile" | "amx-int8" | "amx-bf16" => kernel.uses_matrix_unit(),
        _ => true,
    }
}

/// Before `sm_80`, tensor cores take other instructions even for equal kernels.
fn is_the_same_on_an_older_gpu(newer: &World, older: &World) -> bool {
    let multiplies = |stmt: &Stmt| matches!(stmt, Stmt::Warp { operation: Warp::Multiply(_), .. });
    are_generations(&newer.spec, &older.spec)
        && newer.spec.capability() > older.spec.capability()
        && (&newer.kernels, &newer.program) == (&older.kernels, &older.program)
        && (older.spec.capability() >= Some(80) || !newer.kernels.iter().any(|kernel| kernel.any_stmt(multiplies)))
}
