//! A model's own functions, whose bodies take the place of the nodes that call them.

use std::collections::BTreeMap;

use crate::operators;
use crate::proto::{self, Attribute};

pub struct Functions<'a>(BTreeMap<(&'a str, &'a str, &'a str), &'a proto::Function>);

fn domain(name: &str) -> &str {
    if operators::is_standard(name) { "" } else { name }
}

impl<'a> Functions<'a> {
    pub fn new(functions: &'a [proto::Function]) -> Self {
        Functions(functions.iter().map(|each| ((domain(&each.domain), &*each.name, &*each.overload), each)).collect())
    }

    pub fn called_by(&self, node: &proto::Node) -> Option<&'a proto::Function> {
        let functions: &BTreeMap<(&str, &str, &str), &'a proto::Function> = &self.0;
        functions.get(&(domain(&node.domain), &node.op_type, &node.overload)).copied()
    }
}

/// The function's nodes, with the call's attributes in place of the references to them, and without the inputs that
/// the call leaves out.
pub fn body(function: &proto::Function, call: &proto::Node, absent: &[&String]) -> Vec<proto::Node> {
    let mut nodes = function.node.clone();
    bind(&mut nodes, &call.attribute.iter().chain(&function.defaults).collect::<Vec<_>>(), absent);
    nodes
}

fn bind(nodes: &mut [proto::Node], given: &[&Attribute], absent: &[&String]) {
    for node in nodes {
        node.input.iter_mut().filter(|name| absent.contains(&&**name)).for_each(String::clear);
        node.attribute.retain_mut(|attribute| {
            if attribute.reference.is_empty() {
                attribute.g.iter_mut().for_each(|graph| bind(&mut graph.node, given, absent));
                return true;
            }
            let Some(&found) = given.iter().find(|each| each.name == attribute.reference) else { return false };
            *attribute = Attribute { name: std::mem::take(&mut attribute.name), ..found.clone() };
            true
        });
    }
}
