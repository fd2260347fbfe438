//! Runs a function a few instructions at a time, so that a caller can inspect and change its bags in between.

use std::ops::Range;

use super::memory::Memory;
use super::{Tensor, control, start_run};
use crate::index::{Var, map};
use crate::{BagId, Function, ObjectId, Result, Role};

/// It keeps the function's state from one run to the next.
pub struct Stepper<'a>(Memory<'a>);

impl<'a> Stepper<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut memory = Memory::new(function, Vec::new());
        for bag in function.bag_ids() {
            if let Role::State(data) = &function[bag].role {
                memory.give(bag, data.clone());
            }
        }
        Stepper(memory)
    }

    /// Begins a run.
    pub fn start(&mut self, inputs: &[Tensor]) -> Result<()> {
        let function = self.0.function;
        let mut memory = start_run(function, inputs)?;
        for bag in function.bag_ids().filter(|&bag| matches!(function[bag].role, Role::State(_))) {
            memory.put(self.0.take(bag)?);
        }
        self.0 = memory;
        Ok(())
    }

    /// Runs the instructions at these positions, which must not cut through a branch or a loop.
    pub fn run(&mut self, positions: Range<usize>) -> Result<()> {
        control::walk(&mut self.0, positions)
    }

    /// The bag's contents, and the numbers of the elements that are written.
    pub fn bag(&mut self, bag: BagId) -> Result<(Tensor, Vec<usize>)> {
        let (ty, shape, contents) = (self.0.function[bag].ty, self.0.shape(bag)?, self.0.get(bag)?);
        let written = (0..contents.bytes().len() / ty.bytes()).filter(|&n| contents.is_written(n)).collect();
        Ok((Tensor { ty, shape, data: contents.bytes().to_vec().into() }, written))
    }

    /// The object's shape, and each of its elements' numbers in the bag. `None` unless all are written.
    pub fn object(&mut self, object: ObjectId) -> Result<Option<(Vec<i64>, Vec<usize>)>> {
        let (function, memory) = (self.0.function, &mut self.0);
        let object = &function[object];
        let shape: Vec<i64> = memory.bind_all(&object.shape)?.iter().map(|extent| extent.constant()).collect();
        let number = memory.bind(&map::flatten(&object.map, &function[object.bag].shape))?;
        let mut point = vec![0; shape.len()];
        let next = |_| {
            let found = number.evaluate(&|var| if let Var::Axis(axis) = var { point[axis] } else { 0 });
            for (coordinate, extent) in point.iter_mut().zip(&shape).rev() {
                *coordinate = (*coordinate + 1) % extent;
                if *coordinate != 0 {
                    break;
                }
            }
            found as usize
        };
        let numbers: Vec<usize> = (0..shape.iter().product::<i64>()).map(next).collect();
        let contents = memory.get(object.bag)?;
        let size = contents.bytes().len() / contents.width;
        Ok(numbers.iter().all(|&n| n < size && contents.is_written(n)).then_some((shape, numbers)))
    }

    /// The bag's elements, row-major. Changing one does not mark it as written.
    pub fn bytes_mut(&mut self, bag: BagId) -> Result<&mut [u8]> {
        Ok(self.0.get(bag)?.bytes_mut())
    }
}
