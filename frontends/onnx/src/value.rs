//! What a name stands for. Sequences and optionals exist only during import, so their structure must be known then.

use coco::{Error, Result};
use ops::{Tensor, limits};

/// An optional that holds something is that thing itself.
#[derive(Clone)]
pub enum Value {
    Tensor(Tensor),
    Sequence(Vec<Tensor>),
    /// An optional that holds nothing.
    Nothing,
}

/// A value without its tensors.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Tensor,
    Sequence(usize),
    Nothing,
}

impl Value {
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            _ => Err(self.misplaced("a tensor")),
        }
    }

    pub fn sequence(&self) -> Result<&[Tensor]> {
        match self {
            Value::Sequence(tensors) => Ok(tensors),
            _ => Err(self.misplaced("a sequence")),
        }
    }

    /// About the bytes that a copy takes.
    pub fn weight(&self) -> usize {
        let weight = |tensor: &Tensor| size_of_val(tensor) + limits::weight(&tensor.shape);
        match self {
            Value::Tensor(tensor) => weight(tensor),
            Value::Sequence(tensors) => tensors.iter().map(weight).sum(),
            Value::Nothing => size_of::<Value>(),
        }
    }

    fn misplaced(&self, needed: &str) -> Error {
        let found = match self {
            Value::Tensor(_) => "a tensor",
            Value::Sequence(_) => "a sequence",
            Value::Nothing => "an empty optional",
        };
        Error::invalid(format!("it needs {needed}, and is given {found}"))
    }
}

pub fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(|value| value.tensor().cloned()).collect()
}

/// The values' forms, and all their tensors in one list.
pub fn flatten(values: &[Value]) -> (Vec<Form>, Vec<Tensor>) {
    let mut all = Vec::new();
    let form = |value: &Value| {
        let (form, tensors) = match value {
            Value::Tensor(tensor) => (Form::Tensor, std::slice::from_ref(tensor)),
            Value::Sequence(tensors) => (Form::Sequence(tensors.len()), &tensors[..]),
            Value::Nothing => (Form::Nothing, &[][..]),
        };
        all.extend_from_slice(tensors);
        form
    };
    (values.iter().map(form).collect(), all)
}

/// Undoes [`flatten`]. Tensors past those of the forms stay tensors.
pub fn unflatten(forms: &[Form], tensors: Vec<Tensor>) -> Vec<Value> {
    let mut tensors = tensors.into_iter();
    let value = |form: &Form| match form {
        Form::Tensor => tensors.next().map(Value::Tensor),
        Form::Sequence(length) => Some(Value::Sequence(tensors.by_ref().take(*length).collect())),
        Form::Nothing => Some(Value::Nothing),
    };
    let values: Vec<Value> = forms.iter().filter_map(value).collect();
    values.into_iter().chain(tensors.map(Value::Tensor)).collect()
}
