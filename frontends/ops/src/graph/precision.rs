//! Keeps the results of arithmetic on 16-bit floats in `F32`, so that the next step sees neither their rounding nor
//! their overflow.
//!
//! They are still rounded where the model casts, in ports and variables, and where they are a product's factors, which
//! matrix units take narrow.

use std::collections::BTreeSet;

use coco::expr::{Form, Load};
use coco::index::map;
use coco::{BagId, Eval, Expr, Function, Op, Role, Type, Uses, Work};

/// `casts` are the bags that must hold rounded values.
pub(super) fn keep_wide(function: &mut Function, casts: &BTreeSet<BagId>) {
    let wide = choose(function, casts);
    if wide.is_empty() {
        return;
    }
    wide.iter().for_each(|&bag| function[bag].ty = Type::F32);
    let mut body = std::mem::take(&mut function.body);
    for instr in &mut body {
        if let Work::Copy { from, into } = instr.work
            && function.bag_of(from).ty != function.bag_of(into).ty
        {
            let value = function.load(from, map::identity(function[from].shape.len()));
            instr.work = Work::Eval(Eval::new(function, into, value.cast(function.bag_of(into).ty)));
            continue;
        }
        for eval in instr.evals_mut() {
            let loaded = |load: &Load| Expr::new(Form::Load(Load { fill: load.fill.cast(Type::F32), ..load.clone() }));
            let mut roundings = Vec::new();
            eval.rewrite(&mut |part| match part.form() {
                Form::Load(load) if wide.contains(&function[load.access.object].bag) => {
                    roundings.push(loaded(load).cast(part.ty()));
                    roundings[roundings.len() - 1].clone()
                }
                Form::Apply(Op::Cast(to), from) if to.is_float() && roundings.contains(&from[0]) => {
                    unrounded(&from[0]).cast(*to)
                }
                _ => part,
            });
            if wide.contains(&function[eval.store.object].bag) {
                eval.value = unrounded(&eval.value);
            }
        }
    }
    function.body = body;
}

/// A 16-bit float as `F32`, without the rounding that made it.
fn unrounded(value: &Expr) -> Expr {
    match value.form() {
        Form::Apply(Op::Cast(_), from) if from[0].ty() == Type::F32 => from[0].clone(),
        Form::Apply(Op::Select, parts) => {
            Expr::apply(Op::Select, [parts[0].clone(), unrounded(&parts[1]), unrounded(&parts[2])])
        }
        _ => value.clone().cast(Type::F32),
    }
}

/// The bags that have more bits to keep, and a reader that would use them.
fn choose(function: &Function, casts: &BTreeSet<BagId>) -> BTreeSet<BagId> {
    let is_narrow = |bag: BagId| function[bag].ty.computed() != function[bag].ty;
    let mut wide = BTreeSet::new();
    if !function.bag_ids().any(|bag| is_narrow(bag) && function[bag].role == Role::Temporary) {
        return wide;
    }
    // From the end, so that each bag learns what becomes of its copies.
    let (mut computed, mut multiplied) = (BTreeSet::new(), BTreeSet::new());
    for instr in function.body.iter().rev() {
        if let Work::Copy { from, into } = instr.work {
            for set in [&mut computed, &mut multiplied] {
                set.extend(set.contains(&function[into].bag).then_some(function[from].bag));
            }
        }
        for eval in instr.evals() {
            let bags =
                |loads: Vec<&Load>| loads.iter().map(|load| function[load.access.object].bag).collect::<Vec<_>>();
            computed.extend(bags(eval.loads()));
            multiplied.extend(bags(eval.update_loads()).into_iter().filter(|_| eval.is_contraction()));
        }
    }
    let uses = Uses::of(function);
    for bag in function.body.iter().flat_map(|instr| instr.writes(function)) {
        let has_more = |&writer: &usize| match &function.body[writer].work {
            Work::Copy { from, .. } => wide.contains(&function[*from].bag),
            Work::Eval(eval) => has_more_bits(function, &eval.value, &wide),
            _ => false,
        };
        let may_widen = is_narrow(bag) && function[bag].role == Role::Temporary && !casts.contains(&bag);
        let gains = computed.contains(&bag) && !multiplied.contains(&bag);
        if may_widen && gains && uses.writers(bag).iter().all(has_more) {
            wide.insert(bag);
        }
    }
    wide
}

fn has_more_bits(function: &Function, value: &Expr, wide: &BTreeSet<BagId>) -> bool {
    match value.form() {
        Form::Apply(Op::Cast(_), from) => from[0].ty() == Type::F32,
        Form::Apply(Op::Select, parts) => parts[1..].iter().any(|part| has_more_bits(function, part, wide)),
        Form::Load(load) => wide.contains(&function[load.access.object].bag),
        _ => false,
    }
}
