//! Translates a subgraph into a function. The stored shapes of its results may be stale, so none is read.

use std::collections::BTreeMap;

use coco::{Error, Function, Result};
use flatbuffers::{ForwardsUOffset, Vector};
use ops::{Declared, Entry, Extent, Graph, Input, Missing, Tensor, ensure};

use crate::file::{File, item, numbers, text};
use crate::node::Node;
use crate::operators;
use crate::schema::{self, Operator, Signature, SubGraph, TensorMap};

/// The number that stands for an operand that is left out.
const ABSENT: i32 = -1;

pub struct Subgraph<'a> {
    file: &'a File<'a>,
    table: SubGraph<'a>,
    /// Empty where there is none.
    signature: Signature<'a>,
}

impl<'a> Subgraph<'a> {
    /// Subgraph 0, then those of the other signatures.
    pub fn entries(file: &'a File<'a>) -> Result<Vec<Self>> {
        let mut signatures: Vec<Signature> = file.model.signatures().iter().collect();
        let main = signatures.iter().position(|signature| signature.subgraph_index() == 0);
        let main = main.map(|main| signatures.remove(main)).unwrap_or_default();
        let subgraph = |signature: Signature<'a>| {
            Ok(Subgraph {
                file,
                table: item(file.model.subgraphs(), signature.subgraph_index(), "subgraph")?,
                signature,
            })
        };
        [main].into_iter().chain(signatures).map(subgraph).collect()
    }

    fn tensor(&self, number: i32) -> Result<schema::Tensor<'a>> {
        item(self.table.tensors(), number, "tensor")
    }

    /// Notes the operators that cannot be translated.
    pub fn survey(&self, missing: &mut Missing) -> Result<()> {
        for (number, operator) in self.table.operators().iter().enumerate() {
            let (name, custom) =
                self.file.operator_name(operator).map_err(|error| error.within(format!("operator {number}")))?;
            let tensors = operator.inputs().iter().chain(operator.outputs());
            if operators::find(&name, custom).is_none() {
                missing.add(match custom {
                    true if name.starts_with("Flex") => format!("{name}, which needs TensorFlow"),
                    true => format!("custom {name}"),
                    false => name,
                });
            } else if tensors.filter_map(|number| self.tensor(number).ok()).any(schema::Tensor::is_quantised) {
                missing.add(format!("quantised {name}"));
            }
        }
        Ok(())
    }

    /// Each port's name in the signature, or else its tensor's, or else one made of `kind` and its position.
    fn port_names(
        &self,
        ports: Vector<i32>,
        map: Vector<'a, ForwardsUOffset<TensorMap<'a>>>,
        kind: &str,
    ) -> Result<Vec<String>> {
        let mut map: Vec<TensorMap> = map.iter().collect();
        let name = |(position, number): (usize, i32)| {
            let tensor = self.tensor(number).map_err(|error| error.within(format!("{kind} {position}")))?;
            let named = map.iter().position(|port| port.tensor_index() == number as u32);
            let names = named.map(|place| map.remove(place).name()).into_iter().chain([tensor.name()]);
            Ok(names.map(text).find(|name| !name.is_empty()).unwrap_or_else(|| format!("{kind}_{position}")))
        };
        ports.iter().enumerate().map(name).collect()
    }

    pub fn entry(&self) -> Result<Entry> {
        let input = |(number, name): (i32, String)| {
            let tensor = self.tensor(number)?;
            let ty = tensor.element_type().map_err(|error| error.within(format!("input {name}")))?;
            let signature = numbers(tensor.shape_signature());
            let axis =
                |(axis, extent)| Declared { extent: Extent::Fixed(extent), free: signature.get(axis) == Some(&-1) };
            let axes = numbers(tensor.shape()).into_iter().enumerate().map(axis).collect();
            Ok(Input { name, alias: Some(text(tensor.name())), ty, axes: Some(axes) })
        };
        let names = self.port_names(self.table.inputs(), self.signature.inputs(), "input")?;
        let inputs = self.table.inputs().iter().zip(names).map(input).collect::<Result<_>>()?;
        let name = Some(text(self.signature.key())).filter(|key| !key.is_empty());
        Ok(Entry { name: name.unwrap_or_else(|| "main".into()), inputs })
    }

    pub fn translate(&self, mut graph: Graph, inputs: Vec<Tensor>) -> Result<Function> {
        let mut values = BTreeMap::new();
        for (number, input) in self.table.inputs().iter().zip(inputs) {
            ensure!(values.insert(number, input).is_none(), "tensor {number} is listed as an input twice");
        }
        for (number, operator) in self.table.operators().iter().enumerate() {
            let (name, custom) = self.file.operator_name(operator)?;
            let result = operator.outputs().iter().next().and_then(|result| self.tensor(result).ok());
            let label = result.map(|result| text(result.name())).filter(|label| !label.is_empty());
            graph.node(&name, &label.unwrap_or_else(|| format!("#{number}")), |graph| {
                let row = operators::find(&name, custom).ok_or_else(|| Error::bug("the survey missed it"))?;
                let node = self.node(graph, &mut values, operator)?;
                let results = row.translate(graph, &node)?;
                ensure!(
                    results.len() == node.results,
                    "it lists {} outputs, but makes {}",
                    node.results,
                    results.len()
                );
                for (number, result) in operator.outputs().iter().zip(results) {
                    graph.name(&result, &text(self.tensor(number)?.name()));
                    ensure!(
                        values.insert(number, result).is_none(),
                        "its output, tensor {number}, already has a value"
                    );
                }
                Ok(())
            })?;
        }
        let names = self.port_names(self.table.outputs(), self.signature.outputs(), "output")?;
        for (number, name) in self.table.outputs().iter().zip(names) {
            let value = graph.node("output", &name, |graph| self.value(graph, &mut values, number))?;
            graph.output(&name, &value)?;
        }
        Ok(graph.finish())
    }

    fn node(&self, graph: &mut Graph, values: &mut BTreeMap<i32, Tensor>, operator: Operator<'a>) -> Result<Node<'a>> {
        let operand = |number| (number != ABSENT).then(|| self.value(graph, values, number)).transpose();
        Ok(Node {
            inputs: operator.inputs().iter().map(operand).collect::<Result<_>>()?,
            options: operator,
            custom_options: self.file.custom_options(operator)?,
            results: operator.outputs().len(),
            result_type: self.tensor(item(operator.outputs(), 0, "output")?)?.element_type()?,
            updates: Default::default(),
        })
    }

    /// An input, a result of an earlier operator, or else a constant.
    fn value(&self, graph: &mut Graph, values: &mut BTreeMap<i32, Tensor>, number: i32) -> Result<Tensor> {
        if let Some(value) = values.get(&number) {
            return Ok(value.clone());
        }
        let tensor = self.tensor(number)?;
        let (name, shape) = (text(tensor.name()), numbers(tensor.shape()));
        let constant = |graph: &mut Graph| {
            let (ty, data) = (tensor.element_type()?, self.file.data(tensor)?);
            ensure!(!data.is_empty() || shape.contains(&0), "it has no data, and no earlier operator computes it");
            graph.constant(ty, &shape, data)
        };
        let value = constant(graph).map_err(|error| error.within(format!("tensor {number} `{name}`")))?;
        graph.name(&value, &name);
        values.insert(number, value.clone());
        Ok(value)
    }
}
