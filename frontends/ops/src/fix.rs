//! `--fix`: gives a number or an array the type and the shape of the input that it stands for.

use coco::evaluate::Tensor;
use coco::{Error, Result, Scalar, Type};

use crate::graph::fixed_inputs::{Contents, FilledAxis};
use crate::{Extent, Input};

#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    /// The flag and its text, for messages.
    pub flag: String,
    pub input: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// For every element.
    Number(Scalar),
    Array(Tensor),
}

impl Fix {
    /// `ports` has the shapes of the inputs that remain, whose named dimensions a number follows.
    pub(crate) fn contents(&self, input: &Input, shape: &[Extent], ports: &[&Vec<Extent>]) -> Result<Contents> {
        let axis = |(number, extent): (usize, &Extent)| {
            let like = |(input, shape): (usize, &&Vec<Extent>)| {
                Some(FilledAxis::Like { input, axis: shape.iter().position(|other| other == extent)? })
            };
            let found = match extent {
                Extent::Fixed(extent) => Some(FilledAxis::Fixed(*extent)),
                Extent::Open(name) => name.as_ref().and_then(|_| ports.iter().enumerate().find_map(like)),
            };
            let advice = "give it with --shape, or give an array";
            found.ok_or_else(|| self.wrong(format!("dimension {number} is open, and no other input has it; {advice}")))
        };
        Ok(match &self.value {
            Value::Number(number) => Contents::Filled(
                self.element(*number, input.ty)?,
                shape.iter().enumerate().map(axis).collect::<Result<_>>()?,
            ),
            Value::Array(array) => {
                let mut data = vec![0; array.elements().len() * input.ty.bytes()];
                for (element, place) in array.elements().zip(data.chunks_mut(input.ty.bytes())) {
                    self.element(element, input.ty)?.write(place);
                }
                Contents::Array(Tensor { ty: input.ty, shape: array.shape.clone(), data: data.into() })
            }
        })
    }

    fn element(&self, value: Scalar, ty: Type) -> Result<Scalar> {
        let fault = || self.wrong(format!("the input is {ty}, which cannot hold {}", value.to_f64()));
        Some(value.cast(ty)).filter(|held| ty.is_float() || held.to_f64() == value.to_f64()).ok_or_else(fault)
    }

    fn wrong(&self, fault: String) -> Error {
        Error::usage(format!("{}: {fault}", self.flag))
    }
}
