//! coco's evaluator as a reference. It shares the importers with the compiler, and nothing else.

use std::collections::BTreeMap;

use coco::evaluate::{Stepper, Tensor};
use coco::{Function, ObjectId, Result};

use super::{Answer, Engine};

pub struct Evaluator<'a> {
    function: &'a Function,
    stepper: Stepper<'a>,
    wanted: Vec<(String, ObjectId)>,
}

impl<'a> Evaluator<'a> {
    /// `wanted` is sorted.
    pub fn new(function: &'a Function, wanted: &[String]) -> Self {
        let named = function.object_ids().filter_map(|id| Some((function[id].source.as_ref()?.name.clone(), id)));
        let wanted = named.filter(|(name, _)| wanted.binary_search(name).is_ok()).collect();
        Self { function, stepper: Stepper::new(function), wanted }
    }
}

impl Engine for Evaluator<'_> {
    fn run(&mut self, inputs: &[Tensor]) -> Result<Answer> {
        let Self { function, stepper, wanted } = self;
        stepper.start(inputs)?;
        stepper.run(0..function.body.len())?;
        let outputs = function.outputs.iter().map(|port| Ok(stepper.bag(port.bag)?.0)).collect::<Result<_>>()?;
        let mut tensors = BTreeMap::new();
        for (name, object) in wanted {
            let Some((shape, numbers)) = stepper.object(*object)? else { continue };
            let (Tensor { ty, data, .. }, _) = stepper.bag(function[*object].bag)?;
            let data = numbers.into_iter().flat_map(|n| &data[n * ty.bytes()..][..ty.bytes()]).copied().collect();
            tensors.insert(name.clone(), Tensor { ty, shape, data });
        }
        Ok(Answer { outputs, tensors })
    }
}
