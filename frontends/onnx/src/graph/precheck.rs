//! Checks the main graph and all that it calls, before any of it is translated. Afterwards every operator is known to
//! have a row, no function calls itself, and the calls expand to no more nodes than the limit.

use std::collections::BTreeMap;

use coco::{Error, Result};
use ops::MissingOperators;
use ops::limits::{check_depth, check_nodes};

use super::catalogue;
use crate::file::functions::Functions;
use crate::file::proto;
use crate::operators::{self, structure};

/// The error for operators that cannot be translated lists them all.
pub fn check(main: &proto::Graph, functions: &Functions) -> Result<()> {
    let mut walk = Walk { functions, missing: MissingOperators::default(), sizes: BTreeMap::new() };
    walk.nodes(&main.node, 0)?;
    walk.missing.check()
}

struct Walk<'a> {
    functions: &'a Functions<'a>,
    missing: MissingOperators,
    /// How many nodes each function expands to. `None` while it is being visited.
    sizes: BTreeMap<*const proto::Function, Option<usize>>,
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
                None => self.missing.add(catalogue::describe_missing(node)),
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
            return size.ok_or_else(|| Error::invalid(format!("the function `{}` calls itself", function.name)));
        }
        self.sizes.insert(key, None);
        let size = self.nodes(&function.node, depth)? + self.graphs(&function.defaults, depth)?;
        self.sizes.insert(key, Some(size));
        Ok(size)
    }
}
