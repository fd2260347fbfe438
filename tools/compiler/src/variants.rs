//! Runs the pipeline for each of a library's specs, and leaves out the variants that the model gains nothing from.

use coco::spec::{Device, Key, Spec};
use coco::{Module, Result};
use mim::{Def, Kernel, Stmt, Warp, World};
use phase::{Manager, Statistics};

/// The features that only speed up sums of integer products.
const DOT_PRODUCTS: [&str; 3] = ["avx512vnni", "avxvnni", "dotprod"];

/// The statistics are those of the first spec.
pub(crate) fn lower(manager: &Manager, module: Module, specs: &[Spec]) -> Result<(Vec<World>, Statistics)> {
    let (mut worlds, mut statistics) = (Vec::<World>::new(), None);
    for (spec, module) in specs.iter().zip(std::iter::repeat_n(module, specs.len())) {
        if let Some(newer) = worlds.last_mut().filter(|newer| serves_without_dot_products(newer, spec)) {
            newer.spec = spec.clone();
            continue;
        }
        let (world, counted): (World, _) = manager.convert(Module { spec: spec.clone(), ..module })?;
        worlds.pop_if(|newer| is_the_same_on_an_older_gpu(newer, &world));
        worlds.push(world);
        statistics.get_or_insert(counted);
    }
    Ok((worlds, statistics.unwrap_or_default()))
}

/// Whether `older` lacks only the dot products of the World's spec, and the World has none.
fn serves_without_dot_products(world: &World, older: &Spec) -> bool {
    let mut features = world.spec.features();
    features.retain(|feature| !DOT_PRODUCTS.contains(feature));
    let rest = |spec: &Spec| spec.clone().with(Key::Features, "");
    let has_dot = |Kernel { nodes, .. }: &Kernel| {
        nodes.iter().any(|node| matches!(nodes[node], Def::Apply(op, _) if op.factors().is_some()))
    };
    features == older.features() && rest(&world.spec) == rest(older) && !world.kernels.iter().any(has_dot)
}

/// Tensor cores differ even for equal kernels.
fn is_the_same_on_an_older_gpu(newer: &World, older: &World) -> bool {
    let multiplies = |stmt: &Stmt| matches!(stmt, Stmt::Warp { operation: Warp::Multiply(_), .. });
    newer.spec.device() == Device::Cuda
        && newer.spec.capability() > older.spec.capability()
        && newer.spec.clone().with(Key::Processor, older.spec.processor()).is_ok_and(|spec| spec == older.spec)
        && (&newer.kernels, &newer.program) == (&older.kernels, &older.program)
        && !newer.kernels.iter().any(|kernel| kernel.any_stmt(multiplies))
}
