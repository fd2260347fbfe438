//! Checks every subgraph that the entries reach, before any is translated. Afterwards every operator is known to have a
//! row, and no subgraph calls itself.

use std::collections::{BTreeMap, BTreeSet};

use coco::Result;
use ops::limits::{check_depth, check_nodes};
use ops::{MissingOperators, ensure};

use super::keep;
use crate::file::entry::Entry;
use crate::file::schema::{Operator, SubGraph, Tensor};
use crate::file::subgraph::Subgraph;
use crate::file::{File, item, numbers};
use crate::node::Row;
use crate::operators::{self, quantised};
use crate::state::{Resources, resource};

/// Also gives the resource variables that it finds. The error for operators that cannot be translated lists them all.
pub fn check(file: &File, entries: &[Entry]) -> Result<Resources> {
    let (mut walk, mut lacking) = (Walk::default(), Vec::new());
    for entry in entries {
        lacking.push(walk.visit(file, &[entry.subgraph.number], &entry.part.operators, false)?);
    }
    let before = || {
        let each = entries.iter().zip(&lacking).map(|(entry, lacking)| keep::before(entry, lacking));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    };
    walk.missing.check(before).map(|()| walk.found)
}

#[derive(Default)]
struct Walk {
    found: Resources,
    initialised: BTreeSet<i64>,
    missing: MissingOperators,
    operators: usize,
}

/// The subgraphs that an operator runs.
pub fn callees(name: &str, operator: Operator) -> Vec<i64> {
    match name {
        "IF" => vec![operator.branches().then_subgraph().into(), operator.branches().else_subgraph().into()],
        "WHILE" => vec![operator.repeat().condition().into(), operator.repeat().body().into()],
        "CALL_ONCE" => vec![operator.call_once().subgraph().into()],
        "STABLEHLO_COMPOSITE" => vec![operator.composite().decomposition().into()],
        "STABLEHLO_CASE" => numbers(operator.hlo_case().branches()),
        _ => Vec::new(),
    }
}

impl Walk {
    /// Visits these operators of the last of a chain of calls. Gives those that cannot be translated.
    fn visit(&mut self, file: &File, chain: &[i64], numbers: &[usize], initialising: bool) -> Result<Vec<usize>> {
        let table = item(file.model.subgraphs(), chain[chain.len() - 1], "subgraph")?;
        self.operators += numbers.len().max(1);
        check_nodes(self.operators)?;
        check_depth(chain.len() - 1)?;
        // The handles that this subgraph makes, by their tensors.
        let (mut made, mut lacking) = (BTreeMap::new(), Vec::new());
        for &number in numbers {
            let operator = table.operators().get(number);
            let (name, custom) =
                file.operator_name(operator).map_err(|error| error.within(format!("operator {number}")))?;
            file.budget.spend(size_of::<String>() * (operator.inputs().len() + operator.outputs().len()))?;
            if let Some(describe_missing) = describe_missing(table, operator, &name, custom) {
                self.missing.add(describe_missing);
                lacking.push(number);
                continue;
            }
            match &name[..] {
                "VAR_HANDLE" => {
                    let own = resource(operator);
                    file.budget.spend(own.0.len() + own.1.len())?;
                    let handle = *self.found.handles.entry(own).or_insert_with_key(|own| {
                        self.found.names.push(own.clone());
                        self.found.names.len() - 1
                    });
                    made.insert(operator.outputs().iter().next(), handle);
                }
                "ASSIGN_VARIABLE" if !initialising => {
                    self.found.assigned.insert(made.get(&operator.inputs().iter().next()).copied());
                }
                _ => {}
            }
            for callee in callees(&name, operator) {
                ensure!(!chain.contains(&callee), "{name} makes subgraph {callee} call itself");
                let once = name == "CALL_ONCE";
                let all = Subgraph::new(file, callee)?.whole().operators;
                let inner = self.visit(file, &[chain, &[callee]].concat(), &all, initialising || once)?;
                lacking.extend(inner.first().map(|_| number));
                if once && self.initialised.insert(callee) {
                    self.found.initialisers.push(callee);
                }
            }
        }
        Ok(lacking)
    }
}

fn tensors<'a>(table: SubGraph<'a>, operator: Operator<'a>) -> impl Iterator<Item = Tensor<'a>> {
    let numbers = operator.inputs().iter().chain(operator.outputs());
    numbers.filter_map(move |number| item(table.tensors(), number, "tensor").ok())
}

/// The operator's row, which depends on whether any of its operands or results is quantised.
pub fn row(table: SubGraph, operator: Operator, name: &str, custom: bool) -> Option<&'static Row> {
    let (ordinary, first) = (operators::find(name, custom)?, tensors(table, operator).next());
    match tensors(table, operator).any(Tensor::is_quantised) {
        true => quantised::find(ordinary, first.is_some_and(|first| first.type_name().contains("FLOAT"))),
        false => Some(ordinary),
    }
}

/// How to list the operator, if it cannot be translated.
fn describe_missing(table: SubGraph, operator: Operator, name: &str, custom: bool) -> Option<String> {
    let known = operators::find(name, custom).is_some();
    let packed = |number| item(table.tensors(), number, "tensor").is_ok_and(|own| own.packed_bits().is_some());
    Some(match () {
        _ if custom && name.starts_with("Flex") => format!("{name}, which needs TensorFlow"),
        _ if custom && !known => format!("custom {name}"),
        _ if tensors(table, operator).any(|tensor| tensor.type_name() == "STRING") => format!("{name} on strings"),
        _ if !known => name.into(),
        _ if row(table, operator, name, custom).is_none() => format!("quantised {name}"),
        _ if name.ends_with("CAST") && operator.outputs().iter().any(packed) => format!("{name} to fewer than 8 bits"),
        _ => return None,
    })
}
