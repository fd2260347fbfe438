//! Tells drift from a fault where a quantised kernel's instruction does not give the reference's tensor.
//!
//! A kernel may hold several of the model's nodes, and a value that one rounds the other way grows in the next. So the
//! model is evaluated as it was imported, twice. With every node given the reference's inputs, a difference from the
//! reference is the importer's. With every kernel's nodes given them, a difference from the instruction is a pass's.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{Function, Instr, Result, Role};
use compare::{Difference, Scale, element};

use crate::module_stepper::ModuleStepper;
use crate::probe::segments;
use crate::tensors::{self, Named};
use crate::tolerance::{Finding, Tolerances, roundings};

pub(crate) struct NodeChecker<'a> {
    functions: &'a [Function],
    /// Every node gets the reference's tensors as its inputs.
    by_node: ModuleStepper<'a>,
    /// Only the first nodes of each kernel do.
    by_kernel: ModuleStepper<'a>,
}

/// What the comparison of the layers has gathered in one run of an entry.
pub(crate) struct Evidence<'a> {
    pub entry: usize,
    pub inputs: &'a [Tensor],
    /// All of the reference's tensors.
    pub expected: &'a Named,
    /// Those of them that have replaced an instruction's result.
    pub written: &'a Named,
    /// The instructions' results that are past the tolerance from the reference's.
    pub suspects: &'a Named,
    pub tolerances: &'a Tolerances,
}

impl<'a> NodeChecker<'a> {
    pub fn new(functions: &'a [Function]) -> Self {
        Self { functions, by_node: ModuleStepper::new(functions), by_kernel: ModuleStepper::new(functions) }
    }

    /// For each suspect tensor, the worst that is found of the nodes and the passes that lead to it.
    pub fn judge(&mut self, evidence: &Evidence) -> Result<BTreeMap<String, Finding>> {
        let function = &self.functions[evidence.entry];
        let (by_node, by_kernel) = rayon::join(
            || walk(&mut self.by_node, function, evidence, evidence.expected),
            || walk(&mut self.by_kernel, function, evidence, evidence.written),
        );
        let (mut by_node, mut found) = (by_node?, BTreeMap::new());
        for (name, Suspect { tensor, scale, .. }) in by_kernel? {
            let difference = Difference::between(&tensors::cast(&evidence.suspects[&name], tensor.ty), &tensor, scale);
            let of_passes = evidence.tolerances.passes(tensor.ty, difference);
            found.extend(by_node.remove(&name).map(|of_nodes| (name, of_nodes.worst.worse(of_passes))));
        }
        Ok(found)
    }
}

/// A suspect tensor, as the imported model computes it.
struct Suspect {
    tensor: Tensor,
    scale: Scale,
    /// Against the reference, of all the tensors since kernels' results were last replaced.
    worst: Finding,
}

/// The roundings and errors of the nodes that a bag's contents derive from.
#[derive(Clone, Default)]
struct Lineage {
    /// The most roundings since a tensor that was replaced.
    roundings: usize,
    worst: Option<Finding>,
}

impl Lineage {
    fn join(self, other: Self) -> Self {
        let worst = self.worst.into_iter().chain(other.worst).reduce(Finding::worse);
        Self { roundings: self.roundings.max(other.roundings), worst }
    }
}

/// Measures each of the `replacements` as soon as it is computed, and then goes on with it in place of the result.
fn walk(
    stepper: &mut ModuleStepper,
    function: &Function,
    evidence: &Evidence,
    replacements: &Named,
) -> Result<BTreeMap<String, Suspect>> {
    let (named, mut waiting) = (tensors::by_bag(function), replacements.clone());
    waiting.extend(evidence.suspects.keys().map(|name| (name.clone(), evidence.expected[name].clone())));
    let (mut lineages, mut reached) = (vec![Lineage::default(); function.bags.len()], BTreeMap::new());
    let has_state = function.bags.iter().any(|bag| matches!(bag.role, Role::State(_)));
    stepper.start(evidence.entry, evidence.inputs)?;
    for segment in segments(function) {
        if reached.len() == evidence.suspects.len() && !has_state {
            break;
        }
        stepper.run(segment.positions.clone())?;
        let instrs = &function.body[segment.positions];
        let read = instrs.iter().flat_map(|instr| instr.reads(function));
        let mut lineage = read.map(|bag| lineages[bag.0].clone()).fold(Lineage::default(), Lineage::join);
        lineage.roundings += instrs.iter().flat_map(Instr::evals).map(roundings).sum::<usize>();
        for bag in instrs.iter().flat_map(|instr| instr.writes(function)) {
            lineages[bag.0] = lineage.clone().join(std::mem::take(&mut lineages[bag.0]));
        }
        for bag in segment.bags {
            for &(name, object) in &named[bag.0] {
                let Some(theirs) = waiting.get(name) else { continue };
                let Some((shape, numbers)) = stepper.object(object)? else { continue };
                let (ours, theirs) = (stepper.bag(bag)?.0, theirs.clone());
                waiting.remove(name);
                if !tensors::is_alike(&theirs, ours.ty, &shape) {
                    continue;
                }
                let (ty, scale) = (ours.ty, tensors::in_steps(&function[object]));
                let tensor = tensors::collect(ty, shape, numbers.iter().map(|&number| element(&ours, number)));
                let theirs = tensors::cast(&theirs, ty);
                if replacements.contains_key(name) {
                    tensors::scatter(&theirs, &numbers, stepper.bytes_mut(bag)?);
                }
                let Lineage { roundings, worst } = std::mem::take(&mut lineages[bag.0]);
                let tolerance = evidence.tolerances.node(ty, roundings);
                let own = Finding { difference: Difference::between(&tensor, &theirs, scale), tolerance };
                let worst = worst.into_iter().fold(own, Finding::worse);
                lineages[bag.0].worst = (!evidence.written.contains_key(name)).then(|| worst.clone());
                reached.extend(
                    evidence.suspects.contains_key(name).then(|| (name.into(), Suspect { tensor, scale, worst })),
                );
            }
        }
    }
    Ok(reached)
}
