//! Puts a graph's nodes in an order in which they can be translated.

use std::collections::{BTreeMap, BTreeSet};

use coco::{Error, Result};
use ops::limits::Budget;

use super::proto;

/// The nodes in the file's order, except that each comes after those whose results it or its subgraphs read.
pub fn sorted<'a>(nodes: &'a [proto::Node], budget: &Budget) -> Result<Vec<&'a proto::Node>> {
    let results = nodes.iter().enumerate().flat_map(|(n, node)| node.output.iter().map(move |name| (name, n)));
    let makers: BTreeMap<&String, usize> = results.filter(|(name, _)| !name.is_empty()).collect();
    let (mut waiting, mut readers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (reader, node) in nodes.iter().enumerate() {
        for &maker in reads(node, budget)?.into_iter().filter_map(|name| makers.get(name)) {
            waiting[reader] += 1;
            readers[maker].push(reader);
        }
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&n| waiting[n] == 0).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_first() {
        order.push(&nodes[next]);
        for &reader in &readers[next] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    match nodes.iter().zip(waiting).find(|(_, waiting)| *waiting > 0) {
        Some((node, _)) => {
            Err(Error::invalid(format!("{} {}: its inputs come from a cycle", node.op_type, node.label())))
        }
        None => Ok(order),
    }
}

/// Its inputs, and the names that its subgraphs take from outside.
pub fn reads<'a>(node: &'a proto::Node, budget: &Budget) -> Result<Vec<&'a String>> {
    let mut names: Vec<&String> = node.input.iter().collect();
    let mut visited = 1 + node.input.len() + node.output.len() + node.attribute.len();
    for graph in node.graphs() {
        let given = graph.input.iter().map(|port| &port.name).chain(graph.initializer.iter().map(|each| &each.name));
        let own: BTreeSet<&String> = given.chain(graph.node.iter().flat_map(|node| &node.output)).collect();
        for inner in &graph.node {
            names.extend(reads(inner, budget)?.into_iter().filter(|name| !own.contains(name)));
        }
        names.extend(graph.output.iter().map(|port| &port.name).filter(|name| !own.contains(name)));
        visited += graph.input.len() + graph.initializer.len() + graph.output.len();
    }
    // A subgraph that is never translated is still visited each time that the graph around it is.
    budget.spend(visited * size_of::<String>())?;
    Ok(names)
}
