//! Takes functions of coco through the whole compiler, for the tests of the backends, and runs C programs on other systems.

mod attention;
mod differential;
mod driver;
pub mod filetests;
mod host;

use coco::spec::{Key, Spec};
use coco::{Function, Module, Result};
use mim::World;
use modelc_compiler::{Numerics, Options, stages};
use phase::Statistics;

pub use attention::Attention;
pub use differential::{TOLERANCE, check_seeds, compare, compare_planned, compare_within};
pub use driver::Driver;
pub use host::{Host, installed};

/// The first spec of a target.
pub fn spec(target: &str) -> Spec {
    stages::specs(&Options::default().target(target)).unwrap().remove(0)
}

/// An old or a new GPU. With one multiprocessor, small tensors get the schedules of large ones.
pub fn gpu_spec(random: &mut fastrand::Rng) -> Spec {
    let gpu = spec(["cuda:sm_75", "cuda:sm_80", "cuda:sm_90"][random.usize(..3)]);
    gpu.with(Key::Multiprocessors, [1, 132][random.usize(..2)]).unwrap()
}

pub fn default_pipeline(numerics: Numerics) -> String {
    modelc_compiler::pipeline(&Options::default().numerics(numerics)).unwrap()
}

/// Runs the options' whole pipeline.
pub fn lower(options: &Options, function: &Function, spec: Spec) -> Result<(World, Statistics)> {
    stages::lower(Module { spec, functions: vec![function.clone()] }, options)
}
