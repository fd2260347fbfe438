//! The passes over mim, which run between scheduling and code generation.

mod check_accesses;
pub(crate) mod dead_code;
mod hoist;
mod indices;
mod interleave;
mod math;
mod matrices;
mod merge;
mod rebuild;
mod unroll;

pub use interleave::CHAINS;
use phase::{Leaf, Registry, impl_unit};

use crate::{Kernel, World};

/// Registers the phases under the plugin `mim`. Emitters need `expand-math`; the others only tune or check.
pub fn register(registry: &mut Registry) {
    let mut plugin = registry.plugin("mim");
    plugin.phase("merge-kernels", "Makes identical kernels one, and drops unused ones", merge::run);
    plugin.phase("expand-matrices", "Turns matrix and bf16 instructions into plain arithmetic", matrices::run);
    plugin.phase("expand-math", "Turns exp, tanh, erf and their kin into polynomials", math::run);
    plugin.phase("interleave", "Computes long chains of operations side by side", interleave::run);
    plugin.phase("unroll", "Copies the bodies of the loops that ask for it", unroll::run);
    plugin.phase("simplify-indices", "Decides comparisons and cheapens divisions by ranges", indices::run);
    plugin.phase("hoist-invariants", "Computes integers before the loops that do not change them", hoist::run);
    plugin.phase("check-accesses", "Skips any access out of bounds, and fails the run", check_accesses::run);
}

impl_unit!(World, "world", Kernel, kernels);
impl_unit!(Kernel, "kernel", Leaf);
