//! `assign-layouts`: gives each temporary the axis order that its writers and readers together run fastest with.
//!
//! The backend offers candidate schedules for each Eval, each of which wants certain axes innermost. The search is
//! coordinate descent: each Eval in turn takes its cheapest candidate given the others' choices, until none changes. A
//! reader that does not get its order reads a transposing Copy, if that is cheaper than strided reads.

use std::collections::BTreeMap;

use coco::expr::Load;
use coco::schedule::{Candidate, Want};
use coco::{Backend, Bag, BagId, Function, Instr, Layout, Object, Result, Role, Uses, Work};
use phase::Context;
use rayon::prelude::*;

use crate::CachedUses;

/// What a Copy between two orders costs for each element.
const COPY_CYCLES: f64 = 1.5;

/// The search converges in two or three sweeps. The limit only guards against oscillation between ties.
const MOST_SWEEPS: usize = 8;

/// An Eval's candidates, and the one that it has now.
struct EvalChoice {
    position: usize,
    candidates: Vec<Candidate>,
    choice: Option<usize>,
}

struct AxisCosts<'a> {
    function: &'a Function,
    /// For each bag and axis, the cycles that the current choices lose if that axis is not innermost.
    penalties: Vec<Vec<f64>>,
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut choices = choices(function, cx, backend);
    let mut costs =
        AxisCosts { function, penalties: function.bags.iter().map(|bag| vec![0.0; bag.shape.len()]).collect() };
    // Evals with a strong preference choose first, so that those with a weak one adapt to them.
    let mut order: Vec<&mut EvalChoice> = choices.iter_mut().collect();
    order.sort_by(|a, b| regret(b).total_cmp(&regret(a)));
    for _ in 0..MOST_SWEEPS {
        if order.iter_mut().filter_map(|eval| costs.choose(eval)).count() == 0 {
            break;
        }
    }
    let innermost: Vec<Option<usize>> = function.bag_ids().map(|bag| costs.innermost(bag)).collect();
    let mut changed = false;
    for (bag, axis) in function.bags.iter_mut().zip(&innermost).filter(|(bag, _)| is_free(bag)) {
        bag.layout = Some(layout(bag, *axis));
        changed = true;
    }
    let mut copies: BTreeMap<(usize, BagId, usize), BagId> = BTreeMap::new();
    let mut inserted: Vec<(usize, Instr)> = Vec::new();
    for eval in &choices {
        for want in eval.choice.iter().flat_map(|&choice| &eval.candidates[choice].wants) {
            if innermost[want.bag.0] != Some(want.axis) && worth_a_copy(function, &uses, eval.position, want) {
                let copy = *copies.entry((uses.basic_block(eval.position), want.bag, want.axis)).or_insert_with(|| {
                    let (bag, instr) = copy_of(function, want, eval.position);
                    inserted.push((eval.position, instr));
                    bag
                });
                read_from(function, eval.position, want.bag, copy);
            }
        }
    }
    cx.count("layout-copies", inserted.len());
    // The sort is stable, so each Copy stays before its reader.
    inserted.extend(std::mem::take(&mut function.body).into_iter().enumerate());
    inserted.sort_by_key(|(position, _)| *position);
    function.body = inserted.into_iter().map(|(_, instr)| instr).collect();
    Ok(changed || !copies.is_empty())
}

fn choices(function: &Function, cx: &Context, backend: &dyn Backend) -> Vec<EvalChoice> {
    let (mut with_objects, spec) = (function.clone(), cx.spec());
    let mut evals = Vec::new();
    for (position, instr) in function.body.iter().enumerate() {
        evals.extend(with_objects.as_evals(instr).into_iter().map(|eval| (position, eval)));
    }
    let choice = |(position, eval)| {
        let outer = Instr::ranges(&function.body[position], function);
        EvalChoice { position, candidates: backend.candidates(&with_objects, &eval, &outer, spec), choice: None }
    };
    evals.into_par_iter().map(choice).collect()
}

/// How much slower the Eval's second-best candidate is than its best.
fn regret(eval: &EvalChoice) -> f64 {
    let mut cycles: Vec<f64> = eval.candidates.iter().map(|candidate| candidate.cycles).collect();
    cycles.sort_by(f64::total_cmp);
    if let [best, next, ..] = cycles[..] { next - best } else { f64::INFINITY }
}

/// Whether this pass may choose the bag's layout.
fn is_free(bag: &Bag) -> bool {
    matches!(bag.role, Role::Temporary | Role::Local) && bag.layout.is_none() && bag.placement.is_none()
}

/// The bag's present order with one axis moved last.
fn layout(bag: &Bag, innermost: Option<usize>) -> Layout {
    Layout { order: bag.order().into_iter().filter(|axis| Some(*axis) != innermost).chain(innermost).collect() }
}

fn copy_cycles(function: &Function, bag: BagId) -> f64 {
    COPY_CYCLES * function.ranges().typical(&function[bag].elements()) as f64
}

impl AxisCosts<'_> {
    fn innermost(&self, bag: BagId) -> Option<usize> {
        let long = self.function[bag].order().into_iter().filter(|&axis| !self.function[bag].shape[axis].is(1));
        let penalties = |axis: &usize| if is_free(&self.function[bag]) { self.penalties[bag.0][*axis] } else { 0.0 };
        long.max_by(|a, b| penalties(a).total_cmp(&penalties(b)))
    }

    /// The penalty of an unmet want, capped at the cost of the Copy that would meet it.
    fn weight(&self, want: &Want) -> f64 {
        want.penalty.min(copy_cycles(self.function, want.bag))
    }

    /// Adds the candidate's wants to the penalties, or with a negative sign withdraws them.
    fn record(&mut self, candidate: &Candidate, sign: f64) {
        for want in &candidate.wants {
            self.penalties[want.bag.0][want.axis] += sign * self.weight(want);
        }
    }

    /// The cost of adding a want: its own penalty if it stays unmet, or the net loss to the others if it changes the
    /// axis.
    fn loss(&self, want: &Want) -> f64 {
        match self.innermost(want.bag) {
            Some(axis) if axis == want.axis => 0.0,
            Some(axis) if is_free(&self.function[want.bag]) => {
                self.weight(want).min(self.penalties[want.bag.0][axis] - self.penalties[want.bag.0][want.axis])
            }
            _ => self.weight(want),
        }
    }

    /// Picks the Eval's cheapest candidate again. Returns it if the choice changed.
    fn choose(&mut self, eval: &mut EvalChoice) -> Option<usize> {
        eval.choice.iter().for_each(|&choice| self.record(&eval.candidates[choice], -1.0));
        let cost = |n: &usize| {
            eval.candidates[*n].cycles + eval.candidates[*n].wants.iter().map(|want| self.loss(want)).sum::<f64>()
        };
        let best = (0..eval.candidates.len()).min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        self.record(&eval.candidates[best], 1.0);
        (eval.choice.replace(best) != Some(best)).then_some(best)
    }
}

/// Whether a Copy is cheaper than the unmet want, and safe: the bag must be immutable and fully written by then.
fn worth_a_copy(function: &Function, uses: &Uses, position: usize, want: &Want) -> bool {
    let Work::Eval(eval) = &function.body[position].work else { return false };
    let looks_up = |load: &Load| !load.lookups.is_empty() && function[load.access.object].bag == want.bag;
    // Where data says how many elements are looked up, the penalty is a guess, and most of the bag may go unread.
    want.penalty > copy_cycles(function, want.bag)
        && !(function.is_data_dependent(&eval.axes()) && eval.loads().into_iter().any(looks_up))
        && !function[want.bag].role.is_mutable()
        && uses.writers(want.bag).last().is_none_or(|&last| last < position)
}

fn copy_of(function: &mut Function, want: &Want, reader: usize) -> (BagId, Instr) {
    let mut bag = Bag::new(function[want.bag].ty, function[want.bag].shape.clone(), Role::Temporary);
    bag.layout = Some(layout(&bag, Some(want.axis)));
    let bag = function.add_bag(bag);
    let work = Work::Copy { from: function.add_whole(want.bag), into: function.add_whole(bag) };
    (bag, Instr { work, nodes: function.body[reader].nodes.clone() })
}

fn read_from(function: &mut Function, position: usize, old: BagId, new: BagId) {
    let mut eval = function.body[position].evals()[0].clone();
    eval.edit_accesses(|access| {
        if function[access.object].bag == old {
            access.object = function.add_object(Object { bag: new, ..function[access.object].clone() });
        }
    });
    function.body[position].work = Work::Eval(eval);
}
