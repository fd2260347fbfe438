//! One node of a graph, as its translation sees it.

use coco::{Error, Index, Result};
use ops::{Graph, Tensor, ensure, extents, fixed};

use super::unread::Reads;
use crate::file::constants;
use crate::file::decode::required;
use crate::file::external::External;
use crate::file::proto::{self, Attribute};

pub struct Node<'a> {
    pub proto: &'a proto::Node,
    pub opset: i64,
    pub external: &'a External<'a>,
    pub inputs: Vec<Option<Tensor>>,
    pub reads: &'a Reads,
    /// For a `Squeeze` without axes: whether an open first axis may stay even where it is 1.
    pub batched: bool,
    /// Whether activations take 8 bits where a product's `accuracy_level` allows.
    pub rounds_activations: bool,
}

impl Node<'_> {
    /// The same attributes with other inputs.
    pub fn with(&self, inputs: impl IntoIterator<Item = Option<Tensor>>) -> Self {
        Node { inputs: inputs.into_iter().collect(), ..*self }
    }

    pub fn optional(&self, n: usize) -> Option<&Tensor> {
        self.inputs.get(n)?.as_ref().inspect(|_| self.note_input(n))
    }

    pub fn note_input(&self, n: usize) {
        self.reads.inputs.borrow_mut().insert(n);
    }

    pub fn input(&self, n: usize) -> Result<&Tensor> {
        self.optional(n).ok_or_else(|| Error::invalid(format!("its input {n} is missing")))
    }

    pub fn all(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len()).map(|n| self.input(n)).collect()
    }

    fn attribute(&self, name: &str, kind: i32) -> Result<Option<&Attribute>> {
        let mut all = self.proto.attribute.iter().enumerate();
        let Some((n, found)) = all.find(|(_, attribute)| attribute.name == name) else { return Ok(None) };
        ensure!(all.all(|(_, other)| other.name != name), "`{name}` is stated twice");
        // The oldest files state no kinds.
        ensure!(found.kind == kind || found.kind == 0, "`{name}` has the wrong type");
        self.reads.attributes.borrow_mut().insert(n);
        Ok(Some(found))
    }

    pub fn subgraph(&self, name: &str) -> Result<&proto::Graph> {
        required(self.attribute(name, Attribute::GRAPH)?.and_then(|found| found.g.as_deref()), name)
    }

    /// Refuses a node on which one of these integers is positive.
    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        for name in names {
            if let value @ 1.. = self.int(name, 0)? {
                return Err(Error::unsupported(format!("`{name}` = {value} is not supported")));
            }
        }
        Ok(())
    }

    pub fn stated_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, Attribute::INT)?.map(|found| found.i))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.stated_int(name)?.unwrap_or(default))
    }

    /// An integer that is 0 by default, as a boolean.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    pub fn stated_float(&self, name: &str) -> Result<Option<f32>> {
        Ok(self.attribute(name, Attribute::FLOAT)?.map(|found| found.f))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.stated_float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&[i64]>> {
        Ok(self.attribute(name, Attribute::INTS)?.map(|found| &found.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Result<Option<&[f32]>> {
        Ok(self.attribute(name, Attribute::FLOATS)?.map(|found| &found.floats[..]))
    }

    pub fn strings(&self, name: &str) -> Result<Option<Vec<String>>> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(self.attribute(name, Attribute::STRINGS)?.map(|found| found.strings.iter().map(|each| text(each)).collect()))
    }

    pub fn tensor(&self, graph: &mut Graph, name: &str) -> Result<Option<Tensor>> {
        let stored = self.attribute(name, Attribute::TENSOR)?.and_then(|found| found.t.as_ref());
        stored.map(|stored| constants::constant(graph, stored, self.external)).transpose()
    }

    /// Whether the node names its output `n`.
    pub fn wants(&self, n: usize) -> bool {
        self.proto.output.get(n).is_some_and(|name| !name.is_empty())
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.attribute(name, Attribute::STRING)?.map(|found| String::from_utf8_lossy(&found.s).into()))
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        required(self.stated_int(name)?, name)
    }

    pub fn required_float(&self, name: &str) -> Result<f32> {
        required(self.stated_float(name)?, name)
    }

    pub fn required_ints(&self, name: &str) -> Result<&[i64]> {
        required(self.ints(name)?, name)
    }

    pub fn required_text(&self, name: &str) -> Result<String> {
        required(self.text(name)?, name)
    }

    /// The axis of the first input that an attribute names.
    pub fn axis(&self, name: &str, default: i64) -> Result<usize> {
        self.input(0)?.axis(self.int(name, default)?)
    }

    /// What a string attribute stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(found) = self.attribute(name, Attribute::STRING)? else { return Ok(choices[0].1) };
        let word = String::from_utf8_lossy(&found.s);
        let chosen = choices.iter().find(|(known, _)| *known == word).map(|(_, meaning)| *meaning);
        chosen.ok_or_else(|| Error::unsupported(format!("`{name}` = `{word}` is not supported")))
    }

    /// A list that older opsets give as the attribute `name`, and newer ones as input `n`.
    pub fn indices(&self, graph: &Graph, name: &str, n: usize) -> Result<Option<Vec<Index>>> {
        match self.optional(n) {
            Some(list) => graph.indices(list, &format!("`{name}`")).map(Some),
            None => Ok(self.ints(name)?.map(extents)),
        }
    }

    /// As [`Node::indices`], for a list that cannot depend on open dimensions.
    pub fn integers(&self, graph: &Graph, name: &str, n: usize) -> Result<Option<Vec<i64>>> {
        let numbers = |list: Vec<Index>| list.iter().map(|index| fixed(index, &format!("`{name}`"))).collect();
        self.indices(graph, name, n)?.map(numbers).transpose()
    }
}
