//! Sequences and optionals. They are taken apart during import, unless a length is open.

use coco::{Error, Index, Result, Type};
use ops::tensor_list::List;
use ops::{Graph, Tensor, ensure, fixed, shape, slicing, unsupported_if};

use crate::file::decode::required;
use crate::node::call::{Call, Translate};
use crate::node::value::{self, Value};

pub const ROWS: &[(&str, Translate)] = &[
    ("Identity", |_, c| Ok(vec![c.value(0)?.clone()])),
    ("Optional", |_, c| Ok(vec![c.optional(0).cloned().unwrap_or(Value::Nothing)])),
    ("OptionalHasElement", |g, c| {
        let filled = !matches!(c.optional(0), None | Some(Value::Nothing));
        one(g.list(Type::Bool, &[], [filled.into()])?)
    }),
    ("OptionalGetElement", |_, c| {
        ensure!(!matches!(c.value(0)?, Value::Nothing), "the optional is empty");
        Ok(vec![c.value(0)?.clone()])
    }),
    ("SequenceEmpty", |_, _| sequence(Vec::new())),
    ("SequenceConstruct", |_, c| sequence(value::tensors(&c.from(0)?)?)),
    ("SequenceLength", length),
    ("SequenceAt", at),
    ("SequenceInsert", insert),
    ("SequenceErase", erase),
    ("SequenceMap", map),
    ("SplitToSequence", split),
    ("ConcatFromSequence", concat),
];

/// The most pieces of a split.
const LENGTH_LIMIT: i64 = 1 << 16;

fn one(tensor: Tensor) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(tensor)])
}

fn sequence(tensors: Vec<Tensor>) -> Result<Vec<Value>> {
    ensure!(tensors.iter().all(|each| each.ty == tensors[0].ty), "a sequence mixes element types");
    Ok(vec![Value::Sequence(tensors)])
}

fn length(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let length = match call.value(0)? {
        Value::List(list) => list.length().clone(),
        other => (other.sequence()?.len() as i64).into(),
    };
    let length = shape::list(graph, Type::I64, &[length])?;
    one(shape::reshape(graph, &length, &[])?)
}

/// The position in a list that input `n` gives, if any.
fn place(graph: &Graph, call: &Call, n: usize) -> Result<Option<Index>> {
    call.tensor(n)?.map(|position| graph.index(position, "the position")).transpose()
}

/// The position that input `n` gives, or else the last of the `places` that there are.
fn position(graph: &Graph, call: &Call, n: usize, places: usize) -> Result<usize> {
    let length = call.value(0)?.sequence()?.len() as i64;
    let given = call.tensor(n)?.map(|position| graph.integer(position, "the position")).transpose()?;
    let position = given.map_or(places as i64 - 1, |given| if given < 0 { given + length } else { given });
    ensure!((0..places as i64).contains(&position), "the position lies outside a sequence of {length}");
    Ok(position as usize)
}

fn at(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    if let Value::List(list) = call.value(0)? {
        return one(list.at(graph, &required(place(graph, call, 1)?, "position")?)?);
    }
    let (tensors, given) = (call.value(0)?.sequence()?, call.value(1)?.tensor()?);
    let alike = tensors.iter().all(|each| each.shape == tensors[0].shape);
    if alike && graph.numbers(given, "the position").is_err() {
        let (all, given) = (slicing::stack(graph, tensors, 0)?, shape::reshape(graph, given, &[])?);
        return one(slicing::gather(graph, &all, 0, &given, 0, true)?);
    }
    one(tensors[position(graph, call, 1, tensors.len())?].clone())
}

fn insert(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    if let (Value::Tail(origin, tensors), None) = (call.value(0)?, call.optional(2)) {
        return Ok(vec![Value::Tail(*origin, tensors.iter().chain([call.value(1)?.tensor()?]).cloned().collect())]);
    }
    if let Value::List(list) = call.value(0)? {
        let position = place(graph, call, 2)?.unwrap_or_else(|| list.length().clone());
        return Ok(vec![Value::List(list.insert(graph, &position, call.value(1)?.tensor()?)?)]);
    }
    let mut tensors = call.value(0)?.sequence()?.to_vec();
    tensors.insert(position(graph, call, 2, tensors.len() + 1)?, call.value(1)?.tensor()?.clone());
    sequence(tensors)
}

fn erase(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    if let Value::List(list) = call.value(0)? {
        return Ok(vec![Value::List(list.erase(graph, &place(graph, call, 1)?.unwrap_or((-1).into()))?)]);
    }
    let mut tensors = call.value(0)?.sequence()?.to_vec();
    tensors.remove(position(graph, call, 1, tensors.len())?);
    sequence(tensors)
}

fn map(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let (body, length) = (call.subgraph("body")?, call.value(0)?.sequence()?.len());
    let (given, mut results) = (call.from(0)?, vec![Vec::new(); body.output.len()]);
    for n in 0..length {
        let operand = |value: &Value| match value {
            Value::Sequence(tensors) if tensors.len() == length => Ok(Value::Tensor(tensors[n].clone())),
            Value::Sequence(_) => Err(Error::invalid("its sequences differ in length")),
            other => Ok(other.clone()),
        };
        let operands = given.iter().map(operand).collect::<Result<_>>()?;
        let tensors = value::tensors(&call.scope.subgraph(graph, body, operands)?)?;
        results.iter_mut().zip(tensors).for_each(|(result, tensor)| result.push(tensor));
    }
    Ok(results.into_iter().map(Value::Sequence).collect())
}

fn split(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let (x, given) = (call.value(0)?.tensor()?, call.tensor(1)?);
    let axis = x.axis(call.node.int("axis", 0)?)?;
    let keeps = call.node.int("keepdims", 1)? != 0 || given.is_some();
    let singly =
        given.is_none_or(|size| size.rank() == 0 && graph.integer(size, "`split`").is_ok_and(|size| size == 1));
    if singly && x.shape[axis].fixed().is_none() {
        let x = if keeps { &shape::unsqueeze(graph, x, &[axis as i64 + 1])? } else { x };
        let rows = shape::move_axis(graph, x, axis, 0)?;
        return Ok(vec![Value::List(List::of_rows(graph, &rows)?)]);
    }
    let sizes = match given {
        Some(sizes) if sizes.rank() > 0 => graph.indices(sizes, "`split`")?,
        _ => {
            let size = given.map_or(Ok(1), |size| graph.integer(size, "`split`"))?;
            ensure!(size > 0, "the pieces have size {size}");
            let extent = fixed(&x.shape[axis], "the length of a sequence")?;
            unsupported_if!(extent / size > LENGTH_LIMIT, "a sequence has more than {LENGTH_LIMIT} tensors");
            (0..extent).step_by(size as usize).map(|start| Index::from(size.min(extent - start))).collect()
        }
    };
    let pieces = slicing::split(graph, x, axis, &sizes)?;
    if keeps {
        return sequence(pieces);
    }
    sequence(pieces.iter().map(|piece| shape::squeeze(graph, piece, Some(&[axis as i64]))).collect::<Result<_>>()?)
}

fn concat(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let axis = call.node.required_int("axis")?;
    one(match (call.value(0)?, call.node.flag("new_axis")?) {
        (Value::List(list), true) => list.stack(graph, axis),
        (Value::List(list), false) => list.concat(graph, axis),
        (other, true) => slicing::stack(graph, other.sequence()?, axis),
        (other, false) => slicing::concat(graph, &other.sequence()?.iter().collect::<Vec<_>>(), axis),
    }?)
}
