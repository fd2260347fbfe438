//! `widen-operands`: keeps a 16-bit float temporary as `f32` where a reduction reads each element many times.
//!
//! Its writers still round to the narrow type, so no value changes. They convert once for each element, in place of
//! the readers at every step.

use coco::expr::{Form, Load};
use coco::{BagId, Eval, Expr, Function, Index, Op, Result, Role, Type, Work};
use phase::Context;

use crate::CachedUses;

/// How many times each element must be read before the conversions outweigh twice the memory.
const LEAST_READS: i64 = 4;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let (ranges, mut widened) = (function.ranges(), 0);
    for bag in function.bag_ids() {
        let narrow = function[bag].ty.computed() != function[bag].ty;
        if !narrow || function[bag].role != Role::Temporary || function[bag].placement.is_some() {
            continue;
        }
        let mut users = [uses.updaters(bag), uses.readers(bag)].concat();
        users.sort_unstable();
        users.dedup();
        let reuses = |eval: &Eval| {
            eval.update_loads().iter().any(|load| function[load.access.object].bag == bag)
                && ranges.typical(&Index::product(&eval.axes())) / LEAST_READS
                    >= ranges.typical(&function[bag].elements())
        };
        let all_evals = users.iter().all(|&user| matches!(function.body[user].work, Work::Eval(_)));
        if all_evals && users.iter().any(|&user| function.body[user].evals().iter().any(reuses)) {
            for user in users {
                function.body[user].work = Work::Eval(widen(function, function.body[user].evals()[0].clone(), bag));
            }
            function[bag].ty = Type::F32;
            widened += 1;
        }
    }
    cx.count("widened-bags", widened);
    Ok(widened > 0)
}

fn widen(function: &Function, mut eval: Eval, bag: BagId) -> Eval {
    let wide = |load: &Load| function[load.access.object].bag == bag;
    eval.rewrite(&mut |part| match part.form() {
        Form::Load(load) if wide(load) => {
            Expr::new(Form::Load(Load { fill: load.fill.cast(Type::F32), ..load.clone() })).cast(part.ty())
        }
        // The element is already rounded, so narrowing it and widening it again does nothing.
        Form::Apply(Op::Cast(Type::F32), operands) => match operands[0].form() {
            Form::Apply(Op::Cast(ty), inner) if *ty == function[bag].ty && inner[0].as_load().is_some_and(wide) => {
                inner[0].clone()
            }
            _ => part,
        },
        _ => part,
    });
    if function[eval.store.object].bag == bag {
        eval.value = eval.value.cast(Type::F32);
    }
    Eval { schedule: None, ..eval }
}
