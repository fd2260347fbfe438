//! The planner and the emitter for CPUs.
//!
//! Every Eval runs in register tiles of rows by vectors, held through the reduction and the epilogue. Contractions,
//! depthwise windows, row reductions and movement differ only in how their loads follow the tile's axes. `plan` chooses
//! the tiles and the loop nests around them from the spec, by one cost model, and `emit` writes what it has chosen.

mod emit;
mod plan;

use coco::schedule::{Candidate, Nest, Nesting, Window, Winograd};
use coco::spec::Spec;
use coco::{Backend, Eval, Function, Instr, Module, Ranges, Result, Type, Uses};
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
        plan::ranked_schedule(function, eval, outer, spec, spec.tile_choice()).0
    }

    fn integer_factor(&self, spec: &Spec) -> Type {
        plan::integer_factor(spec)
    }

    fn has_short_sums(&self, spec: &Spec) -> bool {
        plan::has_short_sums(spec)
    }

    fn multiplies_bf16(&self, spec: &Spec) -> bool {
        plan::multiplies_bf16(spec)
    }

    fn cycles(&self, function: &Function, instr: &Instr, spec: &Spec) -> f64 {
        plan::cycles(function, instr, spec)
    }

    fn nests(&self, function: &mut Function, uses: &Uses, kind: Nesting, spec: &Spec) -> Vec<Nest> {
        plan::nests(function, uses, kind, spec)
    }

    fn winograd(
        &self,
        function: &Function,
        eval: &Eval,
        window: &Window,
        points: Option<i64>,
        spec: &Spec,
    ) -> Option<Winograd> {
        plan::winograd(function, eval, window, points, spec)
    }
}
