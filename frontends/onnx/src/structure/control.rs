//! If and Loop.

use coco::{Dim, Error, Index, Result, Type};
use ops::control::{self, Step, Trips};
use ops::{Graph, Tensor, ensure, shape, slicing};

use super::{Call, Translate};
use crate::value::{self, Value};

pub const ROWS: &[(&str, Translate)] = &[("If", branch), ("Loop", repeat)];

/// The most steps that are written out one by one.
const UNROLL_LIMIT: i64 = 1024;

fn branch(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let condition = graph.truth(call.value(0)?.tensor()?)?;
    let mut forms = None;
    let results = control::branch(graph, &condition, |graph, taken| {
        let body = call.subgraph(if taken { "then_branch" } else { "else_branch" })?;
        let (own, tensors) = value::flatten(&call.scope.subgraph(graph, body, Vec::new())?);
        if forms.get_or_insert_with(|| own.clone()).iter().zip(&own).any(|(a, b)| a != b) {
            return Err(unknown_structure("must be the same in both branches"));
        }
        Ok(tensors)
    })?;
    Ok(value::unflatten(&forms.unwrap_or_default(), results))
}

fn unknown_structure(rule: &str) -> Error {
    Error::unsupported(format!("the length of a sequence, and whether an optional is empty, {rule}"))
}

/// What one step of a Loop gives.
struct Trip {
    proceed: Index,
    carried: Vec<Value>,
    stacked: Vec<Tensor>,
}

fn trip(graph: &mut Graph, call: &Call, number: &Index, carried: Vec<Value>) -> Result<Trip> {
    let (body, count) = (call.subgraph("body")?, carried.len());
    // The body says whether it takes these two as scalars or as lists of one.
    let shape = |n: usize| {
        let stated = body.input.get(n).and_then(|port| port.ty.as_ref()?.tensor.as_ref()?.shape.as_ref());
        vec![1; stated.map_or(0, |shape| shape.dim.len())]
    };
    let number = shape::list(graph, Type::I64, std::slice::from_ref(number))?;
    let number = shape::reshape(graph, &number, &ops::extents(&shape(0)))?;
    let going = graph.list(Type::Bool, &shape(1), [true.into()])?;
    let inputs = [Value::Tensor(number), Value::Tensor(going)].into_iter().chain(carried).collect();
    let results = call.scope.subgraph(graph, body, inputs)?;
    ensure!(results.len() > count, "its body gives {} results for a condition and {count} values", results.len());
    Ok(Trip {
        proceed: graph.truth(results[0].tensor()?)?,
        carried: results[1..=count].to_vec(),
        stacked: value::tensors(&results[count + 1..])?,
    })
}

fn repeat(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let limit = call.tensor(0)?.map(|limit| graph.clamped(limit, 0, Dim::LIMIT)).transpose()?;
    let enter = call.tensor(1)?.map_or(Ok(Index::ONE), |condition| graph.truth(condition))?;
    let initial = call.from(2)?;
    let count = limit.as_ref().and_then(Index::fixed).filter(|count| (1..=UNROLL_LIMIT).contains(count));
    if let Some(count) = count.filter(|_| enter.is(1) && value::tensors(&initial).is_err()) {
        return unroll(graph, call, count, initial);
    }
    let (forms, tensors) = value::flatten(&initial);
    let results = control::repeat(graph, &Trips { limit, enter }, &tensors, |graph, number, carried| {
        let Trip { proceed, carried, stacked } = trip(graph, call, number, value::unflatten(&forms, carried))?;
        let (next, carried) = value::flatten(&carried);
        if next != forms {
            return Err(unknown_structure(&format!("change only in loops of a fixed 1 to {UNROLL_LIMIT} steps")));
        }
        Ok(Step { proceed, carried, stacked })
    })?;
    Ok(value::unflatten(&forms, results))
}

/// Writes the steps out, so that each knows its number and the length of its sequences.
fn unroll(graph: &mut Graph, call: &Call, count: i64, mut carried: Vec<Value>) -> Result<Vec<Value>> {
    let mut stacks: Vec<Vec<Tensor>> = Vec::new();
    for number in 0..count {
        let trip = trip(graph, call, &number.into(), carried)?;
        carried = trip.carried;
        stacks.resize(trip.stacked.len(), Vec::new());
        stacks.iter_mut().zip(trip.stacked).for_each(|(stack, row)| stack.push(row));
        match trip.proceed.fixed() {
            Some(0) => break,
            None if number + 1 < count => return Err(unknown_structure("cannot depend on when a loop ends")),
            _ => {}
        }
    }
    for rows in stacks {
        carried.push(Value::Tensor(slicing::stack(graph, &rows, 0)?));
    }
    Ok(carried)
}
