//! A model's own functions, whose bodies take the place of the nodes that call them.

use std::collections::{BTreeMap, BTreeSet};

use coco::Result;
use ops::limits::{Budget, check_depth};
use prost::Message;

use super::proto::{self, Attribute, domain};

pub struct Functions<'a>(BTreeMap<(&'a str, &'a str, &'a str), &'a proto::Function>);

impl<'a> Functions<'a> {
    pub fn new(functions: &'a [proto::Function]) -> Self {
        Functions(functions.iter().map(|each| ((domain(&each.domain), &*each.name, &*each.overload), each)).collect())
    }

    pub fn called_by(&self, node: &proto::Node) -> Option<&'a proto::Function> {
        let functions: &BTreeMap<(&str, &str, &str), &'a proto::Function> = &self.0;
        functions.get(&(domain(&node.domain), &node.op_type, &node.overload)).copied()
    }
}

/// The function's nodes for one call: with the call's attributes in place of the references to them, and without the
/// inputs that the call leaves out.
pub fn body(
    function: &proto::Function,
    call: &proto::Node,
    absent: BTreeSet<&String>,
    budget: &Budget,
) -> Result<Vec<proto::Node>> {
    let given = call.attribute.iter().chain(&function.defaults).rev().map(|each| (&each.name, each)).collect();
    budget.spend(NAME_BYTES * (function.input.len() + function.output.len() + function.defaults.len()))?;
    budget.spend(nodes_footprint(&function.node, 0)?)?;
    let mut nodes = function.node.clone();
    Binding { given, absent, budget }.apply(&mut nodes)?;
    Ok(nodes)
}

struct Binding<'a> {
    given: BTreeMap<&'a String, &'a Attribute>,
    absent: BTreeSet<&'a String>,
    budget: &'a Budget,
}

impl Binding<'_> {
    fn apply(&self, nodes: &mut [proto::Node]) -> Result<()> {
        for node in nodes {
            node.input.iter_mut().filter(|name| self.absent.contains(&**name)).for_each(String::clear);
            node.attribute.retain(|each| each.reference.is_empty() || self.given.contains_key(&each.reference));
            for attribute in &mut node.attribute {
                if !attribute.reference.is_empty() {
                    let found = self.given[&attribute.reference];
                    self.budget.spend(attribute_footprint(found, 0)?)?;
                    *attribute = Attribute { name: std::mem::take(&mut attribute.name), ..found.clone() };
                } else if let Some(graph) = &mut attribute.g {
                    self.apply(&mut graph.node)?;
                }
            }
        }
        Ok(())
    }
}

/// About what a name takes in memory besides its letters, or a port besides its encoding.
const NAME_BYTES: usize = 48;

/// About the bytes that a copy takes. A graph that is handed from function to function may grow wider and deeper at
/// each.
fn nodes_footprint(nodes: &[proto::Node], depth: usize) -> Result<usize> {
    check_depth(depth)?;
    let footprint = |node: &proto::Node| {
        let names =
            node.input.iter().chain(&node.output).chain([&node.name, &node.op_type, &node.domain, &node.overload]);
        let attributes = node.attribute.iter().map(|each| attribute_footprint(each, depth)).sum::<Result<usize>>()?;
        Ok(names.map(|name| NAME_BYTES + name.len()).sum::<usize>() + attributes)
    };
    nodes.iter().map(footprint).sum()
}

fn attribute_footprint(attribute: &Attribute, depth: usize) -> Result<usize> {
    // Raw data is shared, and one byte of the rest may stand for eight.
    let tensor = |each: &proto::Tensor| size_of_val(each) + 8 * (each.encoded_len() - each.raw_data.len());
    let Attribute { name, reference, floats, ints, strings, t, g, .. } = attribute;
    let lists = size_of_val(&floats[..]) + size_of_val(&ints[..]) + size_of_val(&strings[..]);
    let own = size_of::<Attribute>() + name.len() + reference.len() + lists + t.as_deref().map_or(0, tensor);
    let Some(graph) = g else { return Ok(own) };
    let ports = graph.input.iter().chain(&graph.output).map(|port| NAME_BYTES + 16 * port.encoded_len());
    let sparse = graph.sparse_initializer.iter().map(|each| size_of_val(each) + 8 * each.encoded_len());
    let stored = graph.initializer.iter().map(tensor).chain(sparse);
    Ok(own + ports.chain(stored).sum::<usize>() + nodes_footprint(&graph.node, depth + 1)?)
}
