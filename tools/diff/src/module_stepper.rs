//! Evaluates a module's entries in any order, with the state that they share.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use coco::evaluate::{Stepper, Tensor};
use coco::{BagId, Function, Result};

/// A [`Stepper`] for each entry. It dereferences to that of the entry that was started last.
pub(crate) struct ModuleStepper<'a> {
    functions: &'a [Function],
    steppers: Vec<Stepper<'a>>,
    current: usize,
    /// The contents of the state bags that entries share, by key, as of the last switch between entries.
    shared: BTreeMap<usize, Bytes>,
}

impl<'a> ModuleStepper<'a> {
    pub fn new(functions: &'a [Function]) -> Self {
        Self { functions, steppers: functions.iter().map(Stepper::new).collect(), current: 0, shared: BTreeMap::new() }
    }

    /// Begins a run of an entry.
    pub fn start(&mut self, entry: usize, inputs: &[Tensor]) -> Result<()> {
        if entry != self.current {
            for (key, bag) in keyed(&self.functions[self.current]) {
                self.shared.insert(key, self.steppers[self.current].bag(bag)?.0.data);
            }
            self.current = entry;
            for (key, bag) in keyed(&self.functions[entry]) {
                if let Some(data) = self.shared.get(&key) {
                    self.steppers[entry].bytes_mut(bag)?.copy_from_slice(data);
                }
            }
        }
        self.steppers[entry].start(inputs)
    }
}

fn keyed(function: &Function) -> impl Iterator<Item = (usize, BagId)> {
    function.bag_ids().filter_map(|bag| Some((function[bag].key?, bag)))
}

impl<'a> Deref for ModuleStepper<'a> {
    type Target = Stepper<'a>;

    fn deref(&self) -> &Stepper<'a> {
        &self.steppers[self.current]
    }
}

impl DerefMut for ModuleStepper<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.steppers[self.current]
    }
}
