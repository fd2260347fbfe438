//! Cuts the entries down to what `--keep` names.

use coco::Result;
use ops::keep::{self, Flow};

use super::precheck;
use crate::file::entry::Entry;
use crate::file::schema::Tensor;

/// A tensor's number, or `None` for all the resource variables together.
type Key = Option<i32>;

/// One for each operator of the subgraph.
fn flows(entry: &Entry) -> Result<Vec<Flow<Key>>> {
    let (subgraph, mut flows) = (entry.subgraph, Vec::new());
    let is_handle = |tensor: Tensor| tensor.type_name() == "RESOURCE";
    let has_resources = subgraph.file.model.subgraphs().iter().any(|table| table.tensors().iter().any(is_handle));
    for operator in subgraph.table.operators() {
        let (name, _) = subgraph.file.operator_name(operator)?;
        let is_stateful = name.starts_with("VAR_") || name.ends_with("_VARIABLE");
        let state = (is_stateful || has_resources && !precheck::callees(&name, operator).is_empty()).then_some(None);
        let inputs = || operator.inputs().iter().filter(|&number| number >= 0);
        let updated = inputs().filter(|&number| subgraph.tensor(number).is_ok_and(Tensor::is_variable));
        flows.push(Flow {
            reads: inputs().map(Some).chain(state).collect(),
            writes: operator.outputs().iter().chain(updated).map(Some).chain(state).collect(),
        });
    }
    Ok(flows)
}

/// The ports, and then the operators' results.
fn named(entry: &Entry) -> Result<Vec<(String, i32)>> {
    let results = entry.subgraph.table.operators().iter().flat_map(|operator| operator.outputs());
    let results = results.map(|number| Ok((entry.subgraph.name(number)?, number))).collect::<Result<_>>()?;
    Ok([entry.outputs()?, entry.inputs()?, results].concat())
}

/// An entry that has none of the names is dropped.
pub fn cut<'a>(entries: Vec<Entry<'a>>, kept: &[String]) -> Result<Vec<Entry<'a>>> {
    let tensors: Vec<_> = entries.iter().map(named).collect::<Result<_>>()?;
    keep::check(kept, tensors.iter().flatten().map(|(name, _)| name))?;
    let mut left = Vec::new();
    for (mut entry, tensors) in entries.into_iter().zip(tensors) {
        let find = |name: &String| tensors.iter().find(|tensor| tensor.0 == *name).cloned();
        let (names, outputs): (Vec<String>, Vec<i32>) = kept.iter().filter_map(find).unzip();
        let (flows, keys) = (flows(&entry)?, Vec::from_iter(outputs.iter().copied().map(Some)));
        let (values, operators) = keep::needed(&flows, &keys);
        entry.part.operators.retain(|&number| operators[number]);
        entry.part.inputs.retain(|&number| values.contains(&Some(number)));
        (entry.part.outputs, entry.kept) = (outputs, names);
        left.extend((!entry.kept.is_empty()).then_some(entry));
    }
    Ok(left)
}

/// What to keep, in order to do without these operators.
pub fn before(entry: &Entry, lacking: &[usize]) -> Result<Vec<String>> {
    let [inputs, outputs] =
        [&entry.part.inputs, &entry.part.outputs].map(|it| Vec::from_iter(it.iter().copied().map(Some)));
    let (flows, tensors) = (flows(entry)?, named(entry)?);
    let name = |key: &Key| tensors.iter().find(|tensor| Some(tensor.1) == *key).map(|tensor| tensor.0.clone());
    Ok(keep::frontier(&flows, lacking, [&inputs, &outputs]).into_iter().filter_map(name).collect())
}
