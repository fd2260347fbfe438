//! Scan: a loop over slices of its inputs.

use coco::{Error, Index, Result};
use ops::control::{self, Step, Trips};
use ops::{Graph, Tensor, ensure, shape, slicing};

use crate::file::decode::required;
use crate::node::call::{Call, Translate};
use crate::node::value::{self, Value};

pub const ROWS: &[(&str, Translate)] = &[("Scan", scan)];

fn scan(graph: &mut Graph, call: &Call) -> Result<Vec<Value>> {
    let results = if call.node.opset >= 9 {
        sweep(graph, call, &value::tensors(&call.from(0)?)?, "scan_input_directions")?
    } else if call.optional(0).is_some() {
        return Err(Error::unsupported("`sequence_lens` is not supported; convert the model to opset 9 or later"));
    } else {
        // In opset 8 every operand has a batch axis first.
        let operands = value::tensors(&call.from(1)?)?;
        let batches: Vec<_> = operands.iter().map(|x| Ok((x, x.axis(0)?, false))).collect::<Result<_>>()?;
        over_slices(graph, &[], &batches, |graph, slices| sweep(graph, call, &slices, "directions"))?
    };
    Ok(results.into_iter().map(Value::Tensor).collect())
}

fn sweep(graph: &mut Graph, call: &Call, operands: &[Tensor], directions: &str) -> Result<Vec<Tensor>> {
    let scanned = call.node.required_int("num_scan_inputs")?;
    ensure!((1..=operands.len() as i64).contains(&scanned), "it cannot scan {scanned} of {} inputs", operands.len());
    let (states, inputs) = operands.split_at(operands.len() - scanned as usize);
    let setting = |name: &str, n: usize| match call.node.ints(name)? {
        Some(list) => list.get(n).copied().ok_or_else(|| Error::invalid(format!("`{name}` is too short"))),
        None => Ok(0),
    };
    let input = |(n, x)| Ok((x, Tensor::axis(x, setting("scan_input_axes", n)?)?, setting(directions, n)? != 0));
    let inputs: Vec<_> = inputs.iter().enumerate().map(input).collect::<Result<_>>()?;
    let mut results = over_slices(graph, states, &inputs, |graph, operands| {
        let operands = operands.into_iter().map(Value::Tensor).collect();
        value::tensors(&call.scope.subgraph(graph, call.subgraph("body")?, operands)?)
    })?;
    for (n, result) in results[states.len()..].iter_mut().enumerate() {
        if setting("scan_output_directions", n)? != 0 {
            *result = slicing::reverse(graph, result, &[0])?;
        }
        *result = shape::move_axis(graph, result, 0, result.axis(setting("scan_output_axes", n)?)?)?;
    }
    Ok(results)
}

/// Each input comes with the axis to walk, and whether to do so backwards. `body` takes the states and the slices,
/// and gives the new states and the rows to stack.
fn over_slices(
    graph: &mut Graph,
    states: &[Tensor],
    inputs: &[(&Tensor, usize, bool)],
    mut body: impl FnMut(&mut Graph, Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let length = required(inputs.first(), "an input to scan").map(|(x, axis, _)| x.shape[*axis].clone())?;
    for (x, axis, _) in inputs {
        graph.require_equal(&x.shape[*axis], &length, "the scanned inputs differ in length")?;
    }
    control::repeat(graph, &Trips::at_most(&length), states, |graph, step, mut operands| {
        for &(x, axis, backwards) in inputs {
            let position = if backwards { &length - step - 1 } else { step.clone() };
            operands.push(slicing::pick(graph, x, axis, position)?);
        }
        let mut carried = body(graph, operands)?;
        ensure!(carried.len() >= states.len(), "its body gives {} results for {} states", carried.len(), states.len());
        Ok(Step { proceed: Index::ONE, stacked: carried.split_off(states.len()), carried })
    })
}
