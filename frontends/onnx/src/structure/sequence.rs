//! Sequences and optionals, which are taken apart during import.

use coco::{Error, Index, Result, Type};
use ops::{Graph, Tensor, ensure, fixed, shape, slicing};

use super::{Call, Translate};
use crate::node::required;
use crate::value::{self, Value};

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
    ("SequenceLength", |g, c| one(g.list(Type::I64, &[], [(c.value(0)?.sequence()?.len() as i64).into()])?)),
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

/// The position that input `n` gives, or else the last of the `places` that there are.
fn position(graph: &Graph, call: &Call, n: usize, places: usize) -> Result<usize> {
    let length = call.value(0)?.sequence()?.len() as i64;
    let given = call.tensor(n)?.map(|position| graph.integer(position, "the position")).transpose()?;
    let position = given.map_or(places as i64 - 1, |given| if given < 0 { given + length } else { given });
    ensure!((0..places as i64).contains(&position), "the position lies outside a sequence of {length}");
    Ok(position as usize)
}

fn at(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let (tensors, given) = (call.value(0)?.sequence()?, call.value(1)?.tensor()?);
    let alike = tensors.iter().all(|each| each.shape == tensors[0].shape);
    if alike && graph.numbers(given, "the position").is_err() {
        let (all, given) = (slicing::stack(graph, tensors, 0)?, shape::reshape(graph, given, &[])?);
        return one(slicing::gather(graph, &all, 0, &given, 0, true)?);
    }
    one(tensors[position(graph, call, 1, tensors.len())?].clone())
}

fn insert(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let mut tensors = call.value(0)?.sequence()?.to_vec();
    tensors.insert(position(graph, call, 2, tensors.len() + 1)?, call.value(1)?.tensor()?.clone());
    sequence(tensors)
}

fn erase(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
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
    let sizes = match given {
        Some(sizes) if sizes.rank() > 0 => graph.indices(sizes, "`split`")?,
        _ => {
            let size = given.map_or(Ok(1), |size| graph.integer(size, "`split`"))?;
            ensure!(size > 0, "the pieces have size {size}");
            let extent = fixed(&x.shape[axis], "the length of a sequence")?;
            if extent / size > LENGTH_LIMIT {
                return Err(Error::unsupported(format!("a sequence has more than {LENGTH_LIMIT} tensors")));
            }
            (0..extent).step_by(size as usize).map(|start| Index::from(size.min(extent - start))).collect()
        }
    };
    let pieces = slicing::split(graph, x, axis, &sizes)?;
    if given.is_some() || call.node.int("keepdims", 1)? != 0 {
        return sequence(pieces);
    }
    sequence(pieces.iter().map(|piece| shape::squeeze(graph, piece, Some(&[axis as i64]))).collect::<Result<_>>()?)
}

fn concat(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let (tensors, axis) = (call.value(0)?.sequence()?, required(call.node.stated_int("axis")?, "axis")?);
    if call.node.flag("new_axis")? {
        return one(slicing::stack(graph, tensors, axis)?);
    }
    one(slicing::concat(graph, &tensors.iter().collect::<Vec<_>>(), axis)?)
}
