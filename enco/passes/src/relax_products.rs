//! `relax-products`: with the argument `relaxed`, rounds the factors of float products to `bf16` where the backend
//! estimates that to be faster, even than Winograd's method. Sums stay `f32`.
//!
//! Weights alone are rounded where reading them sets the speed. Where an instruction multiplies `bf16` the data is too: a
//! temporary that only such products read is stored so, and any other is copied once for all of them.
//!
//! Without the argument nothing changes, but the estimates are still counted.

use std::collections::BTreeSet;

use coco::expr::{Form, Load};
use coco::spec::Spec;
use coco::{Backend, Bag, BagId, Eval, Expr, Function, Instr, Layout, Op, Result, Type, Uses, Work};
use phase::{Context, Statistics};
use rayon::prelude::*;

use crate::fit_weights::{narrow_loads, streamed};
use crate::retype::{Retyping, shuffle_component};
use crate::staging::stage;
use crate::{CachedUses, eliminate_dead, winograd};

/// A product must take less than this share of its time, to be worth the digits that it loses.
const WORTHWHILE: f64 = 0.9;

const TO_BF16: Retyping = Retyping { to: Type::Bf16, offset: 0 };

/// The counters of the estimates, without and with rounding.
const CYCLES: [&str; 2] = ["estimated-cycles", "estimated-relaxed-cycles"];

/// Which factors of a product are rounded.
#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    Weights,
    Both,
    /// The data also gets explicit padding.
    Padded,
}

/// How many times as fast the pass estimates a run to be with `relaxed`.
pub fn relaxed_gain(statistics: &Statistics) -> Option<f64> {
    let [standard, relaxed] = CYCLES.map(|name| statistics.counter(name).filter(|cycles| *cycles > 0));
    Some(standard? as f64 / relaxed? as f64)
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let (choices, cycles) = choose(function, cx.spec(), backend);
    if choices.iter().all(Option::is_none) {
        return Ok(false);
    }
    CYCLES.into_iter().zip(cycles).for_each(|(name, cycles)| cx.count(name, cycles as usize));
    if !cx.argument("relaxed")? {
        return Ok(false);
    }
    let uses = cx.analysis::<CachedUses>(function)?;
    let tables = round_weights(function, &choices);
    store_narrow(function, &uses, &choices);
    // The staging copies so far, by their basic block, value and shape.
    let mut copies: Vec<((usize, Expr, Vec<_>), _)> = Vec::new();
    for (position, mut instr) in std::mem::take(&mut function.body).into_iter().enumerate() {
        instr.evals_mut().iter_mut().for_each(|eval| narrow_loads(function, eval, &tables, false));
        if let (Some(rounding), Work::Eval(eval)) = (choices[position], &mut instr.work)
            && let Some(copy) = round_data(function, eval, rounding)
        {
            let source = function[copy.loads()[0].access.object].bag;
            let is_final = !function[source].role.is_mutable() && uses.writers(source).iter().all(|&at| at < position);
            let key = (uses.basic_block(position), copy.value.clone(), copy.extents.clone());
            match copies.iter().find(|(known, _)| *known == key) {
                Some(&(_, known)) => eval.edit_accesses(|access| {
                    access.object = if access.object == copy.store.object { known } else { access.object };
                }),
                None => {
                    copies.extend(is_final.then_some((key, copy.store.object)));
                    function.body.push(Instr { work: Work::Eval(copy), nodes: instr.nodes.clone() });
                }
            }
        }
        function.body.push(instr);
    }
    cx.count("relaxed-products", choices.iter().flatten().count());
    eliminate_dead::compact(function);
    Ok(true)
}

/// The data and the weights of a float product, if the weights would be no larger in `bf16`.
fn factors<'a>(function: &Function, eval: &'a Eval) -> Option<[&'a Expr; 2]> {
    let [a, b] = eval.factors().filter(|[a, _]| a.ty() == Type::F32 && eval.schedule.is_none())?;
    let [data, weights] = if function.is_constant(a) { [b, a] } else { [a, b] };
    (function.is_packable(&rounded(weights)) && !function.is_constant(data)).then_some([data, weights])
}

fn rounded(weights: &Expr) -> Expr {
    weights.stored().clone().cast(Type::Bf16)
}

/// The load of floats that a factor is, but for widening.
fn loaded(factor: &Expr) -> Option<&Load> {
    let narrow = if let Form::Apply(Op::Cast(_), from) = factor.form() { &from[0] } else { factor };
    narrow.as_load().filter(|load| load.lookups.is_empty() && narrow.ty().is_float())
}

fn with_factors(eval: &mut Eval, [data, weights]: [Expr; 2]) {
    eval.accumulators[0].update = Expr::acc(0, Type::F32) + data.cast(Type::F32) * weights.cast(Type::F32);
}

/// Makes the product read its data in `bf16`, and gives the copy that must run before it, if any.
fn round_data(function: &mut Function, eval: &mut Eval, rounding: Rounding) -> Option<Eval> {
    let [data, weights] = factors(function, eval).filter(|_| rounding != Rounding::Weights)?;
    let load = loaded(data).filter(|load| load.fill.ty() != Type::Bf16 || rounding == Rounding::Padded)?;
    let mut order = Vec::from_iter(0..function[load.access.object].shape.len());
    // The copy's innermost axis is the one along which the sum goes furthest.
    let depth = |&axis: &usize| {
        let reduced = eval.reduction.iter().zip(eval.extents.len()..);
        let own = reduced.filter(|(_, n)| load.access.indices[axis].uses_axis(*n));
        own.map(|(extent, _)| function.ranges().typical(extent)).max()
    };
    let innermost = order.iter().copied().max_by_key(depth)?;
    order[innermost..].rotate_left(1);
    let (copy, data) = stage(function, eval, load, (TO_BF16, rounding == Rounding::Padded), Some(Layout { order }))?;
    with_factors(eval, [data, weights.stored().clone()]);
    Some(copy)
}

/// The fastest rounding for each instruction, and the function's cycles without and with them.
fn choose(function: &Function, spec: &Spec, backend: &dyn Backend) -> (Vec<Option<Rounding>>, [f64; 2]) {
    // The ways to run each instruction, as Evals over bags that only this copy has.
    let mut trial = function.clone();
    let mut ways = |instr: &Instr| {
        let Work::Eval(eval) = &instr.work else { return None };
        let [data, weights] = factors(function, eval)?;
        let mut narrow = eval.clone();
        with_factors(&mut narrow, [data.clone(), rounded(weights)]);
        let is_large = |load: &Load| function.bag_of(load.access.object).elements().fixed() > Some(Bag::FEW_ELEMENTS);
        let shrinks = loaded(weights).is_none_or(|load| load.fill.ty() == Type::F32) && weights.stored() == weights;
        let shrinks = shrinks && weights.parts().into_iter().filter_map(Expr::as_load).any(is_large);
        let mut ways = Vec::from_iter(shrinks.then(|| (Rounding::Weights, vec![narrow.clone()])));
        let load = loaded(data).filter(|_| backend.multiplies_bf16(spec));
        let padded = load.filter(|load| spec.has_matrix_unit() && !load.guards.is_empty()).map(|_| Rounding::Padded);
        for rounding in load.map(|_| Rounding::Both).into_iter().chain(padded) {
            let mut eval = narrow.clone();
            let copy = round_data(&mut trial, &mut eval, rounding);
            ways.push((rounding, copy.into_iter().chain([eval]).collect()));
        }
        Some(ways)
    };
    let ways: Vec<_> = function.body.iter().map(|instr| ways(instr).unwrap_or_default()).collect();
    if ways.iter().all(Vec::is_empty) {
        return Default::default();
    }
    let alone = |eval: Eval| backend.cycles(&trial, &Instr { work: Work::Eval(eval), nodes: Vec::new() }, spec);
    let best = |(instr, ways): (&Instr, Vec<(Rounding, Vec<Eval>)>)| {
        let saving =
            if let Work::Eval(eval) = &instr.work { winograd::saving(function, eval, spec, backend) } else { 0.0 };
        let standard = backend.cycles(function, instr, spec) - saving;
        // A model that carries its state runs a row at a time, whatever extents are typical.
        let is_stepped =
            |eval: &Eval| !function.carries.is_empty() && !streamed(function, eval, &function.ranges()).is_empty();
        // A copy may also gain by its layout alone, which is no reason to round.
        let has_leaf =
            |eval: &Eval| backend.schedule(&trial, eval, &trial.ranges(), spec).schedule.is_some_and(|it| it.steps > 1);
        let ways = ways
            .into_iter()
            .filter(|(rounding, evals)| *rounding == Rounding::Weights || evals.last().is_some_and(has_leaf));
        let costed = ways.map(|(rounding, evals)| (Some(rounding), evals.into_iter().map(alone).sum::<f64>()));
        let pays = |&(rounding, cycles): &(_, f64)| {
            cycles < WORTHWHILE * standard || rounding == Some(Rounding::Weights) && is_stepped(&instr.evals()[0])
        };
        let (rounding, relaxed) = costed.filter(pays).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((None, standard));
        (rounding, [standard, relaxed])
    };
    let (choices, cycles): (Vec<_>, Vec<[f64; 2]>) = function.body.par_iter().zip(ways).map(best).unzip();
    (choices, [0, 1].map(|n| cycles.iter().map(|each| each[n]).sum()))
}

/// Rounds the weights of the chosen products, and gives the constants that those are as they stand.
fn round_weights(function: &mut Function, choices: &[Option<Rounding>]) -> BTreeSet<BagId> {
    let mut constants = BTreeSet::new();
    for position in (0..choices.len()).filter(|&position| choices[position].is_some()) {
        let [data, weights] = factors(function, &function.body[position].evals()[0]).expect("it is a product");
        constants.extend(weights.as_load().map(|load| function[load.access.object].bag));
        let factors = [data.clone(), rounded(weights)];
        with_factors(&mut function.body[position].evals_mut()[0], factors);
    }
    constants
}

/// Retypes each temporary that is only read as the data of products which round it.
fn store_narrow(function: &mut Function, uses: &Uses, choices: &[Option<Rounding>]) {
    for bag in function.bag_ids() {
        let rounds = |bags: &[BagId], reader: usize| {
            let Work::Eval(eval) = &function.body[reader].work else { return true };
            let data = factors(function, eval).and_then(|[data, _]| loaded(data));
            let once = eval.accumulators.iter().map(|it| &it.init).chain([&eval.value]);
            let mut others = Expr::parts_of(once).into_iter().filter_map(Expr::as_load);
            choices[reader].is_some_and(|rounding| rounding != Rounding::Weights)
                && data.is_some_and(|load| bags.contains(&function[load.access.object].bag))
                && !others.any(|load| bags.contains(&function[load.access.object].bag))
        };
        let is_wide = matches!(function[bag].ty, Type::F32 | Type::F16);
        if is_wide
            && uses.readers(bag).iter().any(|&reader| choices[reader].is_some())
            && let Some(bags) = shuffle_component(function, uses, bag)
            && bags.iter().flat_map(|&bag| uses.readers(bag)).all(|&reader| rounds(&bags, reader))
        {
            TO_BF16.apply(function, uses, &bags);
        }
    }
}
