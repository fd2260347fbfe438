//! Looks over every subgraph that the entries reach, before any is translated. Afterwards every operator is known to
//! have a row, and no subgraph calls itself.

use std::collections::BTreeSet;

use coco::{Error, Result};
use ops::{Missing, ensure};

use crate::file::{File, item, numbers, text};
use crate::operators::{self, Row, quantised};
use crate::schema::{Operator, SubGraph, Tensor};

/// Subgraphs are translated in place, so these bound the stack and the time that a small file can take.
const DEPTH_LIMIT: usize = 32;
const OPERATOR_LIMIT: usize = 1 << 20;

/// A resource variable's container and shared name.
pub type Resource = (String, String);

#[derive(Default)]
pub struct Survey {
    /// A handle is a position in this list.
    pub resources: Vec<Resource>,
    /// The subgraphs that `CALL_ONCE` names.
    pub initialisers: Vec<i64>,
    /// The resources that are assigned other than by those. `None` is one whose handle is an argument.
    assigned: BTreeSet<Option<Resource>>,
    missing: Missing,
    operators: usize,
}

pub fn resource(handle: Operator) -> Resource {
    (text(handle.var_handle().container()), text(handle.var_handle().shared_name()))
}

/// The subgraphs that an operator runs.
fn callees(name: &str, operator: Operator) -> Vec<i64> {
    match name {
        "IF" => vec![operator.branches().then_subgraph().into(), operator.branches().else_subgraph().into()],
        "WHILE" => vec![operator.repeat().condition().into(), operator.repeat().body().into()],
        "CALL_ONCE" => vec![operator.call_once().subgraph().into()],
        "STABLEHLO_COMPOSITE" => vec![operator.composite().decomposition().into()],
        "STABLEHLO_CASE" => numbers(operator.hlo_case().branches()),
        _ => Vec::new(),
    }
}

impl Survey {
    pub fn of(file: &File, entries: impl IntoIterator<Item = i64>) -> Result<Survey> {
        let mut survey = Survey::default();
        entries.into_iter().try_for_each(|entry| survey.visit(file, &[entry], false))?;
        std::mem::take(&mut survey.missing).check()?;
        Ok(survey)
    }

    /// Whether a run may change the resource with this handle.
    pub fn is_assigned(&self, handle: usize) -> bool {
        self.assigned.iter().any(|each| each.as_ref().is_none_or(|each| *each == self.resources[handle]))
    }

    /// Visits the last of a chain of calls.
    fn visit(&mut self, file: &File, chain: &[i64], initialising: bool) -> Result<()> {
        let table = item(file.model.subgraphs(), chain[chain.len() - 1], "subgraph")?;
        self.operators += table.operators().len() + 1;
        if chain.len() > DEPTH_LIMIT || self.operators > OPERATOR_LIMIT {
            let limits = format!("{DEPTH_LIMIT} levels and {OPERATOR_LIMIT} operators");
            return Err(Error::unsupported(format!("its subgraphs call each other past the limits of {limits}")));
        }
        for (number, operator) in table.operators().iter().enumerate() {
            let (name, custom) =
                file.operator_name(operator).map_err(|error| error.within(format!("operator {number}")))?;
            if let Some(lack) = lack(table, operator, &name, custom) {
                self.missing.add(lack);
                continue;
            }
            match &name[..] {
                "VAR_HANDLE" if !self.resources.contains(&resource(operator)) => {
                    self.resources.push(resource(operator))
                }
                "ASSIGN_VARIABLE" if !initialising => {
                    let handle = operator.inputs().iter().next();
                    let maker = table.operators().iter().find(|other| other.outputs().iter().next() == handle);
                    let maker = maker.filter(|&maker| file.operator_name(maker).is_ok_and(|own| own.0 == "VAR_HANDLE"));
                    self.assigned.insert(maker.map(resource));
                }
                _ => {}
            }
            for callee in callees(&name, operator) {
                ensure!(!chain.contains(&callee), "{name} makes subgraph {callee} call itself");
                let once = name == "CALL_ONCE";
                self.visit(file, &[chain, &[callee]].concat(), initialising || once)?;
                if once && !self.initialisers.contains(&callee) {
                    self.initialisers.push(callee);
                }
            }
        }
        Ok(())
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
fn lack(table: SubGraph, operator: Operator, name: &str, custom: bool) -> Option<String> {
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
