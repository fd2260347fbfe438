//! Schedules that turn coco instructions into CPU kernels.
//!
//! There is one schedule, sized for each Eval: a tile of rows by vectors, held in registers through the reduction and
//! the epilogue. Contractions, depthwise windows, row reductions and movement differ only in how their loads follow the
//! tile's axes. `plan` chooses the tile from the spec, and `emit` writes it and the loops around it.

mod emit;
mod plan;

use coco::schedule::Candidate;
use coco::spec::Spec;
use coco::{Backend, Eval, Function, Module, Ranges, Result, Type};
use mim::World;

pub use emit::kernel;

/// Schedules what has no schedule yet, and places what has no place.
pub fn emit(module: &Module, prefetch: bool) -> Result<World> {
    lowering::world(module, |_| Vec::new(), |function, job, spec| Ok(kernel(function, job, spec, prefetch)))
}

/// Answers the passes for any CPU that the spec describes.
pub struct Cpu;

impl Backend for Cpu {
    fn candidates(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate> {
        plan::candidates(function, eval, outer, spec)
    }

    fn schedule(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Eval {
        plan::schedule(function, eval, outer, spec).0
    }

    fn integer_factor(&self, spec: &Spec) -> Type {
        plan::integer_factor(spec)
    }

    fn cycles(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> f64 {
        plan::schedule(function, eval, outer, spec).1
    }
}
