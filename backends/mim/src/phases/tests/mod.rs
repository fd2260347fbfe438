//! Tests of the phases, and of the text and the verifier that they are judged by.

mod builder;
mod interpreter;
mod loops;
mod math;
mod random;
mod world;

use phase::{Registry, Unit};

fn after<U: Unit + Clone>(pipeline: &str, unit: &U) -> U {
    let (mut registry, mut unit) = (Registry::new(), unit.clone());
    super::register(&mut registry);
    registry.run(pipeline, &mut unit).unwrap();
    unit
}
