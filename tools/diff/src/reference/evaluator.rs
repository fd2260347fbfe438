//! coco's evaluator as a reference. It shares the importers with the compiler, and nothing else.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{Function, Result};

use super::{Engine, Results};
use crate::module_stepper::ModuleStepper;

pub struct Evaluator<'a> {
    functions: &'a [Function],
    stepper: ModuleStepper<'a>,
    wanted: Vec<Vec<String>>,
}

impl<'a> Evaluator<'a> {
    /// Each list of `wanted` is sorted.
    pub fn new(functions: &'a [Function], wanted: &[Vec<String>]) -> Self {
        Self { functions, stepper: ModuleStepper::new(functions), wanted: wanted.to_vec() }
    }
}

impl Engine for Evaluator<'_> {
    fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Results> {
        let (function, stepper) = (&self.functions[entry], &mut self.stepper);
        let is_wanted = |name: &String| self.wanted.get(entry).is_some_and(|names| names.binary_search(name).is_ok());
        let named = function.object_ids().filter_map(|id| Some((&function[id].source.as_ref()?.name, id)));
        stepper.start(entry, inputs)?;
        stepper.run(0..function.body.len())?;
        let outputs = function.outputs.iter().map(|port| Ok(stepper.bag(port.bag)?.0)).collect::<Result<_>>()?;
        let mut tensors = BTreeMap::new();
        for (name, object) in named.filter(|(name, _)| is_wanted(name)) {
            let Some((shape, numbers)) = stepper.object(object)? else { continue };
            let (Tensor { ty, data, .. }, _) = stepper.bag(function[object].bag)?;
            let data = numbers.into_iter().flat_map(|n| &data[n * ty.bytes()..][..ty.bytes()]).copied().collect();
            tensors.insert(name.clone(), Tensor { ty, shape, data });
        }
        Ok(Results { outputs, tensors })
    }
}
