//! The crate's tests. `builder` and `interpreter` make and run the kernels that the other files check.

mod builder;
mod check_accesses;
mod interpreter;
mod loops;
mod math;
mod merge;
mod normalise;
mod random;
mod verify;

use phase::{Registry, Unit};

fn after<U: Unit + Clone>(pipeline: &str, unit: &U) -> U {
    let (mut registry, mut unit) = (Registry::new(), unit.clone());
    crate::phases::register(&mut registry);
    registry.run(pipeline, &mut unit).unwrap();
    unit
}
