//! What a name stands for. Optionals, and sequences of a known length, exist only during import.

use coco::{Error, Result};
use ops::tensor_list::{Items, List};
use ops::{Tensor, limits};

/// An optional that holds something is that thing itself.
#[derive(Clone)]
pub enum Value {
    Tensor(Tensor),
    Sequence(Vec<Tensor>),
    /// A sequence of open length.
    List(List),
    /// In a loop's body, a carried sequence of which only the tensors that this step appends are known.
    Tail(Origin, Vec<Tensor>),
    /// An optional that holds nothing.
    Nothing,
}

/// A loop, as the number of dimensions before it, and one of its carried values.
pub type Origin = (usize, usize);

/// A value without its tensors.
#[derive(Clone, PartialEq)]
pub enum Form {
    Tensor,
    Sequence(usize),
    List(Items),
    Tail(Origin, usize),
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
            Value::List(_) | Value::Tail(..) => {
                Err(Error::unsupported("it needs a sequence whose length is known at compile time"))
            }
            _ => Err(self.misplaced("a sequence")),
        }
    }

    /// About the bytes that a copy takes.
    pub fn footprint(&self) -> usize {
        let footprint = |tensor: &Tensor| size_of_val(tensor) + limits::footprint(&tensor.shape);
        match self {
            Value::Tensor(tensor) => footprint(tensor),
            Value::Sequence(tensors) | Value::Tail(_, tensors) => tensors.iter().map(footprint).sum(),
            Value::List(list) => 2 * footprint(&list.rows) + footprint(&list.shapes),
            Value::Nothing => size_of::<Value>(),
        }
    }

    fn misplaced(&self, needed: &str) -> Error {
        let found = match self {
            Value::Tensor(_) => "a tensor",
            Value::Sequence(_) | Value::List(_) | Value::Tail(..) => "a sequence",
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
            Value::List(list) => (Form::List(list.items.clone()), &[list.rows.clone(), list.shapes.clone()][..]),
            Value::Tail(origin, tensors) => (Form::Tail(*origin, tensors.len()), &tensors[..]),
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
        Form::List(items) => {
            Some(Value::List(List { items: items.clone(), rows: tensors.next()?, shapes: tensors.next()? }))
        }
        Form::Tail(origin, length) => Some(Value::Tail(*origin, tensors.by_ref().take(*length).collect())),
        Form::Nothing => Some(Value::Nothing),
    };
    let values: Vec<Value> = forms.iter().filter_map(value).collect();
    values.into_iter().chain(tensors.map(Value::Tensor)).collect()
}
