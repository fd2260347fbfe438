//! `--keep`: finds the part of a graph that some of its tensors need, and the tensors at which a graph could be cut.

use std::collections::{BTreeMap, BTreeSet};

use coco::{Error, Result};

use crate::input_shapes::listed;

/// The values that one node reads and writes, by the keys of its format.
pub struct Flow<K> {
    pub reads: Vec<K>,
    pub writes: Vec<K>,
}

/// The values that can be reached from `start`, and for each node whether it is passed. `sides` gives the side at which
/// a node is entered, and then its other.
fn reach<'a, K: Ord>(
    flows: &'a [Flow<K>],
    start: impl IntoIterator<Item = &'a K>,
    sides: fn(&Flow<K>) -> [&Vec<K>; 2],
) -> (BTreeSet<&'a K>, Vec<bool>) {
    let mut entered = BTreeMap::<&K, Vec<usize>>::new();
    for (number, flow) in flows.iter().enumerate() {
        sides(flow)[0].iter().for_each(|value| entered.entry(value).or_default().push(number));
    }
    let (mut open, mut values, mut passed) = (Vec::from_iter(start), BTreeSet::new(), vec![false; flows.len()]);
    while let Some(value) = open.pop() {
        values.insert(value);
        for node in entered.remove(value).into_iter().flatten() {
            if !std::mem::replace(&mut passed[node], true) {
                open.extend(sides(&flows[node])[1]);
            }
        }
    }
    (values, passed)
}

/// The values and the nodes that the kept values need.
pub fn needed<'a, K: Ord>(flows: &'a [Flow<K>], kept: &'a [K]) -> (BTreeSet<&'a K>, Vec<bool>) {
    reach(flows, kept, |flow| [&flow.writes, &flow.reads])
}

/// The last values that are computed from the inputs without any of the `lacking` nodes.
pub fn frontier<'a, K: Ord>(flows: &'a [Flow<K>], lacking: &[usize], [inputs, outputs]: [&'a [K]; 2]) -> Vec<&'a K> {
    let forwards: fn(&Flow<K>) -> [&Vec<K>; 2] = |flow| [&flow.reads, &flow.writes];
    let (varying, _) = reach(flows, inputs, forwards);
    let (mut closed, mut past) = reach(flows, lacking.iter().flat_map(|&node| &flows[node].writes), forwards);
    lacking.iter().for_each(|&node| past[node] = true);
    closed.extend(inputs);
    let read = flows.iter().zip(past).filter(|(_, past)| *past).flat_map(|(flow, _)| &flow.reads);
    read.chain(outputs).filter(|value| varying.contains(value) && closed.insert(value)).collect()
}

/// Succeeds if each name is that of one of the `tensors`, and is given once.
pub fn check<'a>(kept: &[String], tensors: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    /// Enough to recognise the one that is meant.
    const MOST_ALIKE: usize = 8;
    for (number, name) in kept.iter().enumerate() {
        if kept[..number].contains(name) {
            return Err(Error::usage(format!("--keep {name} is given twice")));
        }
        if name.is_empty() || !tensors.clone().any(|tensor| tensor == name) {
            let alike = listed(tensors.filter(|tensor| tensor.contains(name)).take(MOST_ALIKE));
            return Err(Error::usage(format!(
                "--keep {name}: no tensor has that name, and these hold it: {alike}; `modelc inspect --dot` draws them all"
            )));
        }
    }
    Ok(())
}
