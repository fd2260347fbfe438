//! If and Loop.

use coco::{Dim, Error, Index, Result, Type};
use ops::control::{self, Step, Trips};
use ops::tensor_list::{Items, List};
use ops::{Graph, Tensor, ensure, shape, slicing};

use super::open_sequences;
use crate::node::call::{Call, Translate};
use crate::node::value::{self, Value};

pub const ROWS: &[(&str, Translate)] = &[("If", branch), ("Loop", repeat)];

/// The most steps that are written out one by one.
const UNROLL_LIMIT: i64 = 1024;

fn branch(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let condition = graph.define_condition(call.value(0)?.tensor()?)?;
    open_sequences::to_fixed_point(graph, |graph, open| {
        let mut first = None;
        let results = control::branch(graph, &condition, |graph, taken| {
            let body = call.subgraph(if taken { "then_branch" } else { "else_branch" })?;
            let values = call.scope.subgraph(graph, body, Vec::new())?;
            let values = open.conform(graph, values)?;
            open.compare(first.get_or_insert_with(|| values.clone()), &values)?;
            Ok(value::flatten(&values).1)
        })?;
        Ok(value::unflatten(&value::flatten(&first.unwrap_or_default()).0, results))
    })
}

/// What one step of a Loop gives.
struct Trip {
    proceed: Index,
    carried: Vec<Value>,
    stacked: Vec<Tensor>,
}

fn trip(graph: &mut Graph, call: &Call, number: &Index, carried: Vec<Value>) -> Result<Trip> {
    let (body, count) = (call.subgraph("body")?, carried.len());
    // The body declares whether it takes the step's number and the condition as scalars or as lists of one.
    let shape = |n: usize| vec![1; body.input.get(n).and_then(|port| port.rank()).unwrap_or(0)];
    let number = shape::list(graph, Type::I64, std::slice::from_ref(number))?;
    let number = shape::reshape(graph, &number, &ops::extents(&shape(0)))?;
    let going = graph.list(Type::Bool, &shape(1), [true.into()])?;
    let inputs = [Value::Tensor(number), Value::Tensor(going)].into_iter().chain(carried).collect();
    let results = call.scope.subgraph(graph, body, inputs)?;
    ensure!(results.len() > count, "its body gives {} results for a condition and {count} values", results.len());
    Ok(Trip {
        proceed: graph.define_condition(results[0].tensor()?)?,
        carried: results[1..=count].to_vec(),
        stacked: value::tensors(&results[count + 1..])?,
    })
}

fn repeat(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let limit = call.tensor(0)?.map(|limit| graph.define_clamped(limit, 0, Dim::LIMIT)).transpose()?;
    let enter = call.tensor(1)?.map_or(Ok(Index::ONE), |condition| graph.define_condition(condition))?;
    let initial = call.from(2)?;
    let count = limit.as_ref().and_then(Index::fixed).filter(|count| (1..=UNROLL_LIMIT).contains(count));
    if let Some(count) = count.filter(|_| enter.is(1) && value::tensors(&initial).is_err())
        && let Some(results) = unroll(graph, call, count, initial.clone())?
    {
        return Ok(results);
    }
    let trips = Trips { limit, enter };
    if initial.iter().any(|value| matches!(value, Value::Sequence(_)))
        && let Ok(results) = append(graph, call, &trips, &initial)
    {
        return Ok(results);
    }
    open_sequences::to_fixed_point(graph, |graph, open| {
        let initial = open.conform(graph, initial.clone())?;
        let (forms, tensors) = value::flatten(&initial);
        let results = control::repeat(graph, &trips, &tensors, |graph, number, carried| {
            let Trip { proceed, carried, stacked } = trip(graph, call, number, value::unflatten(&forms, carried))?;
            let carried = open.conform(graph, carried)?;
            open.compare(&initial, &carried)?;
            Ok(Step { proceed, carried: value::flatten(&carried).1, stacked })
        })?;
        Ok(value::unflatten(&forms, results))
    })
}

/// Translates a loop that appends one tensor to each of its sequences at each step, and does nothing else with them.
/// Those are stacked results, which need no copy of the earlier ones. It fails for any other loop.
fn append(graph: &mut Graph, call: &Call, trips: &Trips, initial: &[Value]) -> Result<Vec<Value>> {
    let outer = graph.dimensions();
    let unknown = |(n, value): (usize, &Value)| match value {
        Value::Sequence(_) => Value::Tail((outer, n), Vec::new()),
        other => other.clone(),
    };
    let (forms, tensors) = value::flatten(&initial.iter().enumerate().map(unknown).collect::<Vec<_>>());
    let mut results = control::repeat(graph, trips, &tensors, |graph, number, carried| {
        let Trip { proceed, mut carried, mut stacked } = trip(graph, call, number, value::unflatten(&forms, carried))?;
        let mut regular = true;
        for (value, _) in carried.iter_mut().zip(initial).filter(|(_, first)| matches!(first, Value::Sequence(_))) {
            let row = if let Value::Tail(_, rows) = value { rows.pop() } else { None };
            regular &= row.as_ref().map(Items::of).is_some_and(|items| items.clone().outside(outer) == items);
            stacked.extend(row);
        }
        let (next, carried) = value::flatten(&carried);
        if regular && next == forms {
            Ok(Step { proceed, carried, stacked })
        } else {
            Err(Error::unsupported("it does more"))
        }
    })?;
    let starts: Vec<_> = initial.iter().enumerate().filter(|(_, value)| matches!(value, Value::Sequence(_))).collect();
    let stacks = results.split_off(results.len() - starts.len());
    let mut values = value::unflatten(&forms, results);
    for ((n, start), rows) in starts.into_iter().zip(stacks) {
        let list = List::of_rows(graph, &rows)?;
        let list = start.sequence()?.iter().rev().try_fold(list, |list, x| list.insert(graph, &Index::ZERO, x))?;
        values[n] = Value::List(list);
    }
    Ok(values)
}

/// Writes the steps out, so that each knows its number and the length of its sequences, unless data may end the loop.
fn unroll(graph: &mut Graph, call: &Call, count: i64, mut carried: Vec<Value>) -> Result<Option<Vec<Value>>> {
    let mut stacks: Vec<Vec<Tensor>> = Vec::new();
    for number in 0..count {
        let trip = trip(graph, call, &number.into(), carried)?;
        carried = trip.carried;
        stacks.resize(trip.stacked.len(), Vec::new());
        stacks.iter_mut().zip(trip.stacked).for_each(|(stack, row)| stack.push(row));
        match trip.proceed.fixed() {
            Some(0) => break,
            None if number + 1 < count => return Ok(None),
            _ => {}
        }
    }
    for rows in stacks {
        carried.push(Value::Tensor(slicing::stack(graph, &rows, 0)?));
    }
    Ok(Some(carried))
}
