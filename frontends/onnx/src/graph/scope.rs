//! Translates the nodes of one graph or function. The stored shapes of results may be stale, so only their ranks are
//! read, and only to choose between guesses.

use std::collections::BTreeMap;

use coco::{Error, Result};
use ops::limits::{Budget, check_depth};
use ops::{Graph, ensure};

use super::declared_ranks::DeclaredRanks;
use crate::file::external::External;
use crate::file::functions::{self, Functions};
use crate::file::{constants, order, proto};
use crate::node::Node;
use crate::node::call::{Call, Enclosing};
use crate::node::unread::Reads;
use crate::node::value::Value;
use crate::operators::{self, structure};

/// What all the graphs of a model share.
pub struct Model<'a> {
    pub external: External<'a>,
    pub functions: Functions<'a>,
    pub opset: i64,
    pub rounds_activations: bool,
    pub budget: &'a Budget,
}

pub struct Scope<'a> {
    model: &'a Model<'a>,
    opset: i64,
    /// The graph that encloses this one. A function sees none.
    outer: Option<&'a Scope<'a>>,
    depth: usize,
    /// A value that could not be made is an error only if something uses it.
    values: BTreeMap<&'a str, Result<Value>>,
}

impl<'a> Scope<'a> {
    pub fn main(model: &'a Model<'a>) -> Self {
        Scope { model, opset: model.opset, outer: None, depth: 0, values: BTreeMap::new() }
    }

    fn inner(&'a self, outer: Option<&'a Scope<'a>>, opset: i64) -> Result<Self> {
        check_depth(self.depth + 1)?;
        Ok(Scope { model: self.model, opset, outer, depth: self.depth + 1, values: BTreeMap::new() })
    }

    pub fn define(&mut self, graph: &mut Graph, name: &'a str, value: Result<Value>) -> Result<()> {
        graph
            .budget
            .spend(size_of::<Value>() + name.len() + value.as_ref().map_or_else(|error| error.message.len(), |_| 0))?;
        // Only the main graph's names stand for one tensor each.
        if let (Ok(Value::Tensor(tensor)), 0) = (&value, self.depth) {
            graph.describe(tensor, name, None);
        }
        ensure!(name.is_empty() || self.values.insert(name, value).is_none(), "`{name}` is defined twice");
        Ok(())
    }

    pub fn value(&self, name: &str) -> Result<Value> {
        match (self.values.get(name), self.outer) {
            (Some(value), _) => value.clone(),
            (None, Some(outer)) => outer.value(name),
            (None, None) => Err(Error::invalid(format!("nothing defines `{name}`"))),
        }
    }

    /// As [`Scope::value`], and pays for the copy: each name that reads a sequence copies all its tensors.
    fn read(&self, graph: &Graph, name: &str) -> Result<Value> {
        graph.budget.check()?;
        self.value(name).and_then(|value| graph.budget.spend(value.footprint()).map(|()| value))
    }

    /// Translates the initializers and nodes of a graph whose inputs are defined.
    pub fn translate(&mut self, graph: &mut Graph, body: &'a proto::Graph) -> Result<()> {
        let external = &self.model.external;
        for stored in &body.initializer {
            let constant =
                graph.node("initializer", &stored.name, |graph| constants::constant(graph, stored, external));
            self.define(graph, &stored.name, constant.map(Value::Tensor))?;
        }
        for sparse in &body.sparse_initializer {
            let constant = graph.node("initializer", sparse.name(), |graph| constants::dense(graph, sparse, external));
            self.define(graph, sparse.name(), constant.map(Value::Tensor))?;
        }
        self.nodes(graph, &body.node, &DeclaredRanks::new(body, &graph.budget)?)
    }

    fn nodes(&mut self, graph: &mut Graph, nodes: &'a [proto::Node], declared: &DeclaredRanks) -> Result<()> {
        let sorted = order::sorted(nodes, &graph.budget)?;
        for (position, &proto) in sorted.iter().enumerate() {
            let squeezes = self.depth == 0 && proto.op_type == "Squeeze";
            let batched = squeezes && declared.batched(proto, &sorted[position + 1..], &graph.budget)?;
            graph.node(&proto.op_type, proto.label(), |graph| {
                let mut results = self.node(graph, proto, batched)?.into_iter();
                for (n, name) in proto.output.iter().enumerate() {
                    let lacking = || format!("output {n} of {} {} is not supported", proto.op_type, proto.label());
                    let result = results.next().unwrap_or_else(|| Err(Error::unsupported(lacking())));
                    if let (Ok(Value::Tensor(tensor)), Some(rank)) = (&result, declared.rank(name)) {
                        graph.declare_rank(tensor, rank)?;
                    }
                    self.define(graph, name, result)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn node(&self, graph: &mut Graph, proto: &proto::Node, batched: bool) -> Result<Vec<Result<Value>>> {
        let operand = |name: &String| (!name.is_empty()).then(|| self.read(graph, name)).transpose();
        let values: Vec<Option<Value>> = proto.input.iter().map(operand).collect::<Result<_>>()?;
        if let Some(function) = self.model.functions.called_by(proto) {
            return self.call(graph, function, proto, values);
        }
        let (reads, &Model { ref external, rounds_activations, .. }) = (Reads::default(), self.model);
        let mut node =
            Node { proto, opset: self.opset, external, inputs: Vec::new(), reads: &reads, batched, rounds_activations };
        let results = if let Some(translate) = structure::find(proto) {
            translate(graph, &Call { node, scope: self, values })?
        } else {
            let tensor = |value: &Option<Value>| value.as_ref().map(|value| value.tensor().cloned()).transpose();
            node.inputs = values.iter().map(tensor).collect::<Result<_>>()?;
            operators::translate(graph, &node)?.into_iter().map(Value::Tensor).collect()
        };
        reads.check(proto, self.opset)?;
        Ok(results.into_iter().map(Ok).collect())
    }

    fn call(
        &self,
        graph: &mut Graph,
        function: &proto::Function,
        call: &proto::Node,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Result<Value>>> {
        ensure!(inputs.len() <= function.input.len(), "it has more inputs than its function");
        let given = |n: usize| inputs.get(n).is_some_and(Option::is_some);
        let absent = function.input.iter().enumerate().filter(|(n, _)| !given(*n)).map(|it| it.1).collect();
        let nodes = functions::body(function, call, absent, &graph.budget)?;
        let opset = proto::standard_opset(&function.opset_import).unwrap_or(self.opset);
        let mut scope = self.inner(None, opset)?;
        for (name, input) in function.input.iter().zip(inputs) {
            input.map_or(Ok(()), |input| scope.define(graph, name, Ok(input)))?;
        }
        scope.nodes(graph, &nodes, &DeclaredRanks::default())?;
        Ok(function.output.iter().map(|name| scope.read(graph, name)).collect())
    }
}

impl Enclosing for Scope<'_> {
    fn subgraph(&self, graph: &mut Graph, body: &proto::Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let (mut scope, ports) = (self.inner(Some(self), self.opset)?, body.ports());
        graph.budget.spend(size_of::<Scope>() + size_of_val(&body.input[..]))?;
        ensure!(ports.len() == inputs.len(), "its subgraph takes {} inputs, not {}", ports.len(), inputs.len());
        for (port, input) in ports.into_iter().zip(inputs) {
            graph.budget.spend(input.footprint())?;
            scope.define(graph, &port.name, Ok(input))?;
        }
        scope.translate(graph, body)?;
        body.output.iter().map(|port| scope.read(graph, &port.name)).collect()
    }
}
