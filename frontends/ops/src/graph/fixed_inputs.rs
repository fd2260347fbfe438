//! Inputs that `--fix` has made constants. An importer gets them among the others, and sees no difference.

use coco::evaluate;
use coco::{Index, Result, Scalar};

use super::{Graph, Tensor};

#[derive(Clone)]
pub(crate) struct FixedInput {
    pub name: String,
    /// Among all the model's inputs.
    pub position: usize,
    pub contents: Contents,
}

#[derive(Clone)]
pub(crate) enum Contents {
    Array(evaluate::Tensor),
    Filled(Scalar, Vec<FilledAxis>),
}

#[derive(Clone, Copy)]
pub(crate) enum FilledAxis {
    Fixed(i64),
    /// As long as this axis of one of the inputs that remain.
    Like {
        input: usize,
        axis: usize,
    },
}

impl Graph {
    /// The positions of the model's inputs that are no ports.
    pub fn fixed_positions(&self) -> Vec<usize> {
        self.fixed.iter().map(|input| input.position).collect()
    }

    /// All the model's inputs, from those that remain ports.
    pub(super) fn with_fixed(&mut self, ports: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let extent = |axis: &FilledAxis| match *axis {
            FilledAxis::Fixed(extent) => Index::from(extent),
            FilledAxis::Like { input, axis } => ports[input].shape[axis].clone(),
        };
        let mut all = ports.clone();
        for FixedInput { name, position, contents } in self.fixed.clone() {
            let tensor = self.node("input", &name, |graph| match &contents {
                Contents::Array(array) => graph.constant(array.ty, &array.shape, array.data.clone()),
                Contents::Filled(value, axes) => graph.filled(&Vec::from_iter(axes.iter().map(extent)), *value),
            })?;
            all.insert(position, tensor);
        }
        Ok(all)
    }
}
