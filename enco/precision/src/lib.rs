//! Passes over coco that trade accuracy for size and speed. Unlike the others they change what a function computes, so
//! only flags ask for them, and they come before the pipeline. The ports keep their types.
//!
//! They work on what the clean-ups, `fuse` and `absorb-constants` leave, where a layer is one Eval in either format.

mod activations;
mod calibration;
mod constants;
mod layers;
mod probes;
mod rounding;
mod weights;

use coco::{Function, Work};
use rayon::prelude::*;

pub use activations::Steps;
pub use calibration::{Histogram, Survey};
use constants::Constants;
pub use layers::{Layer, Operand, layers, operands};
pub use probes::{showing, with_switches};
pub use weights::Format;

/// What becomes of the layers.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Narrow weights, which a kernel widens.
    Weights(Format),
    /// Products of 8-bit integers, where these are the steps of a layer's operand, and else 8-bit weights.
    Integers {
        steps: &'a [Steps],
        /// Whether the weights are kept within [`coco::schedule::SHORT_SUM_LIMIT`], which costs them under a bit.
        short_sums: bool,
    },
}

impl Goal<'_> {
    fn format(self) -> Format {
        if let Goal::Weights(format) = self { format } else { Format::Int8 }
    }

    /// Whether it makes the layer any smaller or faster.
    pub fn applies_to(self, layer: &Layer) -> bool {
        self.steps(layer).is_some() || layer.shrinks_to(self.format())
    }

    fn steps(&self, layer: &Layer) -> Option<&Steps> {
        let Goal::Integers { steps: all, .. } = self else { return None };
        all.iter().find(|steps| Some(steps.operand.bag) == layer.operand)
    }
}

/// The function with these of its layers narrowed.
pub fn narrow(original: &Function, layers: &[&Layer], goal: Goal) -> Function {
    let rounded: Vec<_> = layers.par_iter().map(|layer| weights::round(original, layer, goal)).collect();
    let (mut function, mut constants) = (original.clone(), Constants::default());
    let (mut body, mut products) = (std::mem::take(&mut function.body), Vec::new());
    // Products go last, since they change an Eval's axes and its accumulator.
    let mut rounded: Vec<_> = layers.iter().zip(rounded).filter_map(|(layer, own)| Some((layer, own?))).collect();
    rounded.sort_by_key(|(layer, _)| layer.is_product());
    for (layer, rounded) in rounded {
        let Work::Eval(eval) = &mut body[layer.position].work else { unreachable!("a layer is an Eval") };
        weights::replace(&mut function, &mut constants, eval, layer, rounded, goal.steps(layer).is_some());
        products.extend(goal.steps(layer).map(|steps| (layer.position, steps)));
    }
    function.body = body;
    activations::quantise(&mut function, &mut constants, &products);
    passes::compact(&mut function);
    function
}
