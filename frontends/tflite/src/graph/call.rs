//! Translates the operators of a subgraph, in place wherever it is called. The stored shapes of results may be stale,
//! so one is read only where nothing else gives the shape.

use std::collections::BTreeMap;

use coco::{Error, Result, Type};
use ops::{Graph, Tensor, Variable, ensure};

use super::precheck;
use crate::file::schema::{self, Operator};
use crate::file::subgraph::{Part, Subgraph};
use crate::file::{text, unknown_fields};
use crate::node::Node;
use crate::operators::complex;
use crate::state::{Key, State};

/// The number that stands for an operand that is left out.
const ABSENT: i32 = -1;

/// A subgraph's outputs for these inputs.
pub fn run(subgraph: Subgraph, graph: &mut Graph, state: &State, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    run_part(subgraph, &subgraph.whole(), graph, state, inputs)
}

pub fn run_part(
    subgraph: Subgraph,
    part: &Part,
    graph: &mut Graph,
    state: &State,
    inputs: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let (ports, given) = (&part.inputs, inputs.len());
    ensure!(ports.len() == given, "subgraph {} takes {} inputs, but is given {given}", subgraph.number, ports.len());
    graph.budget.spend(size_of::<Tensor>() * (1 + given))?;
    let mut call = Call { subgraph, state, values: BTreeMap::new() };
    for (&number, input) in ports.iter().zip(inputs) {
        ensure!(call.values.insert(number, input).is_none(), "tensor {number} is listed as an input twice");
    }
    for &number in &part.operators {
        call.operator(graph, number, subgraph.table.operators().get(number))?;
    }
    let output = |(position, number): (usize, i32)| {
        graph.node("output", &format!("#{position}"), |graph| call.value(graph, number))
    };
    part.outputs.iter().copied().enumerate().map(output).collect()
}

/// One translation of a subgraph.
struct Call<'a> {
    subgraph: Subgraph<'a>,
    state: &'a State<'a>,
    values: BTreeMap<i32, Tensor>,
}

impl<'a> Call<'a> {
    fn operator(&mut self, graph: &mut Graph, number: usize, operator: Operator<'a>) -> Result<()> {
        let subgraph = self.subgraph;
        let (name, custom) = subgraph.file.operator_name(operator)?;
        let row = precheck::row(subgraph.table, operator, &name, custom)
            .ok_or_else(|| Error::bug("the precheck missed it"))?;
        let first = operator.outputs().iter().next().and_then(|result| subgraph.tensor(result).ok());
        let label = first.map(|result| text(result.name())).filter(|label| !label.is_empty());
        let label = label.unwrap_or_else(|| format!("#{number}"));
        graph.budget.spend(size_of::<Tensor>() * (operator.inputs().len() + operator.outputs().len()))?;
        let is_complex = |number| subgraph.tensor(number).is_ok_and(schema::Tensor::is_complex);
        let inputs: Vec<bool> = operator.inputs().iter().map(is_complex).collect();
        let complex_results = operator.outputs().iter().any(is_complex);

        // The operands come first, so that one which turns out to hold sizes can become dimensions.
        let node = graph.node(&name, &label, |graph| {
            unknown_fields::check(subgraph.file, subgraph.table, operator)?;
            self.node(graph, number, operator)
        })?;
        graph.node(&name, &label, |graph| {
            let results = if complex_results || inputs.contains(&true) {
                complex::translate(graph, row, &node, &inputs, complex_results)?
            } else {
                row.translate(graph, &node)?
            };
            node.check_inputs()?;
            ensure!(results.len() == node.results, "it lists {} outputs, but makes {}", node.results, results.len());
            for (position, value) in node.updates.take() {
                let variable = self.variable(graph, operator.inputs().get(position))?;
                let variable =
                    variable.ok_or_else(|| Error::invalid(format!("its input {position} is no variable")))?;
                graph.assign(&variable, &value)?;
            }
            for (number, result) in operator.outputs().iter().zip(results) {
                graph.describe(&result, &subgraph.name(number)?, subgraph.tensor(number)?.description()?);
                ensure!(
                    self.values.insert(number, result).is_none(),
                    "its output, tensor {number}, already has a value"
                );
            }
            Ok(())
        })
    }

    fn node(&mut self, graph: &mut Graph, number: usize, operator: Operator<'a>) -> Result<Node<'a>> {
        let (subgraph, state) = (self.subgraph, self.state);
        let operand = |number| (number != ABSENT).then(|| self.value(graph, number)).transpose();
        let first = operator.outputs().iter().next();
        Ok(Node {
            inputs: operator.inputs().iter().map(operand).collect::<Result<_>>()?,
            options: operator,
            custom_options: subgraph.file.custom_options(operator)?,
            results: operator.outputs().len(),
            result_type: first.map_or(Ok(Type::F32), |first| subgraph.tensor(first)?.element_type())?,
            updates: Default::default(),
            asked: Default::default(),
            subgraph,
            number,
            state,
            run,
        })
    }

    /// Where the tensor is kept, if it is marked `is_variable`.
    fn variable(&self, graph: &mut Graph, number: i32) -> Result<Option<Variable>> {
        let (tensor, key) = (self.subgraph.tensor(number)?, Key::Tensor { subgraph: self.subgraph.number, number });
        let variable = || {
            // Only signed bytes start at their zero point.
            let (ty, own) = (tensor.element_type()?, tensor.description()?);
            let fill = own.filter(|_| ty == Type::I8).map_or(0, |own| own.zero_points[0] as u8);
            self.state.variable(graph, key, (ty, &tensor.stored_shape()), fill)
        };
        tensor.is_variable().then(variable).transpose()
    }

    /// An input, a result of an earlier operator, what a variable holds now, or else a constant.
    fn value(&mut self, graph: &mut Graph, number: i32) -> Result<Tensor> {
        if let Some(value) = self.values.get(&number) {
            return Ok(value.clone());
        }
        let tensor = self.subgraph.tensor(number)?;
        let name = text(tensor.name());
        let within = |error: Error| error.within(format!("tensor {number} `{name}`"));
        if let Some(variable) = self.variable(graph, number).map_err(within)? {
            return graph.current(&variable);
        }
        let value = self.subgraph.constant(graph, tensor).map_err(within)?;
        graph.describe(&value, &name, tensor.description()?);
        self.values.insert(number, value.clone());
        Ok(value)
    }
}
