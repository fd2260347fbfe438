//! Tells drift from a fault where a quantised kernel's instruction does not give the reference's tensor.
//!
//! A kernel may hold several of the model's nodes, and a value that one rounds the other way grows in the next. So the
//! model is evaluated as it was imported, twice. With every node given the reference's inputs, a difference from the
//! reference is the importer's. With every kernel's nodes given them, a difference from the instruction is a pass's.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{Function, Instr, Result, Role};

use crate::measure::{Difference, Finding, Scale, element};
use crate::probe::stretches;
use crate::steppers::Steppers;
use crate::tensors::{self, Named};
use crate::tolerance::{Tolerances, roundings};

pub(crate) struct Nodes<'a> {
    functions: &'a [Function],
    apart: Steppers<'a>,
    together: Steppers<'a>,
}

/// One run of an entry.
pub(crate) struct Question<'a> {
    pub entry: usize,
    pub inputs: &'a [Tensor],
    /// All of the reference's tensors, and those of them that have replaced kernels' results.
    pub expected: &'a Named,
    pub written: &'a Named,
    /// What the instructions make of the tensors that are in doubt.
    pub doubted: &'a Named,
    pub tolerances: &'a Tolerances,
}

impl<'a> Nodes<'a> {
    pub fn new(functions: &'a [Function]) -> Self {
        Self { functions, apart: Steppers::new(functions), together: Steppers::new(functions) }
    }

    /// For each tensor in doubt, the worst that is found of the nodes and the passes that lead to it.
    pub fn judge(&mut self, question: &Question) -> Result<BTreeMap<String, Finding>> {
        let function = &self.functions[question.entry];
        let (apart, together) = rayon::join(
            || walk(&mut self.apart, function, question, question.expected),
            || walk(&mut self.together, function, question, question.written),
        );
        let (mut apart, mut found) = (apart?, BTreeMap::new());
        for (name, Reached { tensor, scale, .. }) in together? {
            let difference = Difference::between(&tensors::cast(&question.doubted[&name], tensor.ty), &tensor, scale);
            let of_passes = question.tolerances.passes(tensor.ty, difference);
            found.extend(apart.remove(&name).map(|of_nodes| (name, of_nodes.worst.worse(of_passes))));
        }
        Ok(found)
    }
}

/// A tensor in doubt, as the imported model computes it.
struct Reached {
    tensor: Tensor,
    scale: Scale,
    /// Against the reference, of all the tensors since kernels' results were last replaced.
    worst: Finding,
}

/// What a bag's contents have come through.
#[derive(Clone, Default)]
struct Trail {
    /// The most roundings since a tensor that was replaced.
    roundings: usize,
    worst: Option<Finding>,
}

impl Trail {
    fn join(self, other: Self) -> Self {
        let worst = self.worst.into_iter().chain(other.worst).reduce(Finding::worse);
        Self { roundings: self.roundings.max(other.roundings), worst }
    }
}

/// Measures each of the `replacements` as soon as it is computed, and then goes on with it in place of the result.
fn walk(
    stepper: &mut Steppers,
    function: &Function,
    question: &Question,
    replacements: &Named,
) -> Result<BTreeMap<String, Reached>> {
    let (named, mut waiting) = (tensors::by_bag(function), replacements.clone());
    waiting.extend(question.doubted.keys().map(|name| (name.clone(), question.expected[name].clone())));
    let (mut trails, mut reached) = (vec![Trail::default(); function.bags.len()], BTreeMap::new());
    let has_state = function.bags.iter().any(|bag| matches!(bag.role, Role::State(_)));
    stepper.start(question.entry, question.inputs)?;
    for stretch in stretches(function) {
        if reached.len() == question.doubted.len() && !has_state {
            break;
        }
        stepper.run(stretch.positions.clone())?;
        let instrs = &function.body[stretch.positions];
        let read = instrs.iter().flat_map(|instr| instr.reads(function));
        let mut trail = read.map(|bag| trails[bag.0].clone()).fold(Trail::default(), Trail::join);
        trail.roundings += instrs.iter().flat_map(Instr::evals).map(roundings).sum::<usize>();
        for bag in instrs.iter().flat_map(|instr| instr.writes(function)) {
            trails[bag.0] = trail.clone().join(std::mem::take(&mut trails[bag.0]));
        }
        for bag in stretch.bags {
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
                let Trail { roundings, worst } = std::mem::take(&mut trails[bag.0]);
                let tolerance = question.tolerances.node(ty, roundings);
                let own = Finding { difference: Difference::between(&tensor, &theirs, scale), tolerance };
                let worst = worst.into_iter().fold(own, Finding::worse);
                trails[bag.0].worst = (!question.written.contains_key(name)).then(|| worst.clone());
                reached.extend(
                    question.doubted.contains_key(name).then(|| (name.into(), Reached { tensor, scale, worst })),
                );
            }
        }
    }
    Ok(reached)
}
