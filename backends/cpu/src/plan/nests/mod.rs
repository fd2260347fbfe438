//! The loop nests that the planner offers, one file for each kind.

mod attention;
mod chains;
mod reductions;
mod streams;

use coco::schedule::{Nest, Nesting};
use coco::spec::Spec;
use coco::{Function, Uses};

/// See [`coco::Backend::nests`].
pub fn nests(function: &mut Function, uses: &Uses, kind: Nesting, spec: &Spec) -> Vec<Nest> {
    match kind {
        Nesting::Attention => attention::nests(function, uses, spec),
        Nesting::Chains { longest } if let Some(limit) = spec.arena_bytes() => {
            streams::nests(function, uses, longest, limit)
        }
        Nesting::Chains { longest } => chains::nests(function, uses, longest, spec),
        Nesting::Reductions if spec.arena_bytes().is_some() => Vec::new(),
        Nesting::Reductions => reductions::nests(function, spec),
    }
}
