//! Checks the main graph and all that it calls, before any of it is translated. Afterwards every operator is known to
//! have a row, no function calls itself, and the calls expand to no more nodes than the limit.

use std::collections::BTreeMap;

use coco::{Error, Result};
use ops::MissingOperators;
use ops::limits::{Budget, check_depth, check_nodes};

use super::{catalogue, keep};
use crate::file::functions::Functions;
use crate::file::proto;
use crate::operators::{self, structure};

/// The error for operators that cannot be translated lists them all.
pub fn check(main: &proto::Graph, functions: &Functions, budget: &Budget) -> Result<()> {
    let mut walk = Walk { functions, missing: MissingOperators::default(), met: 0, sizes: BTreeMap::new() };
    let (mut count, mut lacking) = (0, Vec::new());
    for (number, node) in main.node.iter().enumerate() {
        let met = walk.met;
        count += walk.nodes(std::slice::from_ref(node), 0)?;
        check_nodes(count)?;
        lacking.extend((walk.met > met).then_some(number));
    }
    walk.missing.check(|| keep::before(main, &lacking, budget))
}

struct Walk<'a> {
    functions: &'a Functions<'a>,
    missing: MissingOperators,
    /// Rises at each missing operator, and at each call of a function that has one.
    met: usize,
    /// How many nodes each function expands to, and whether any is missing. `None` while it is being visited.
    sizes: BTreeMap<*const proto::Function, Option<(usize, bool)>>,
}

impl Walk<'_> {
    /// How many nodes these expand to.
    fn nodes(&mut self, nodes: &[proto::Node], depth: usize) -> Result<usize> {
        check_depth(depth)?;
        let mut count = 0;
        for node in nodes {
            count += 1 + self.graphs(&node.attribute, depth + 1)?;
            match self.functions.called_by(node) {
                Some(function) => count += self.function(function, depth + 1)?,
                None if structure::find(node).is_some() || operators::find(node).is_some() => {}
                None => {
                    self.missing.add(catalogue::describe_missing(node));
                    self.met += 1;
                }
            }
            check_nodes(count)?;
        }
        Ok(count)
    }

    fn graphs(&mut self, attributes: &[proto::Attribute], depth: usize) -> Result<usize> {
        attributes.iter().flat_map(|attribute| &attribute.g).map(|graph| self.nodes(&graph.node, depth)).sum()
    }

    fn function(&mut self, function: &proto::Function, depth: usize) -> Result<usize> {
        let key = std::ptr::from_ref(function);
        if let Some(size) = self.sizes.get(&key) {
            let (size, lacks) =
                size.ok_or_else(|| Error::invalid(format!("the function `{}` calls itself", function.name)))?;
            self.met += usize::from(lacks);
            return Ok(size);
        }
        let met = self.met;
        self.sizes.insert(key, None);
        let size = self.nodes(&function.node, depth)? + self.graphs(&function.defaults, depth)?;
        self.sizes.insert(key, Some((size, self.met > met)));
        Ok(size)
    }
}
