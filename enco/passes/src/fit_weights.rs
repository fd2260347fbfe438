//! `fit-weights`: chooses how wide a product's float weights are stored, without changing any value.
//!
//! Where a few rows may read them, their bytes set the speed, so `f32` weights that `bf16` holds exactly are narrowed.
//! Checkpoints are often trained in `bf16` and exported in `f32`. Narrow weights that many rows read are widened ahead of
//! time if they are small, since widening them in registers takes issue slots from the products.

use std::collections::BTreeSet;

use coco::spec::Spec;
use coco::{Bag, BagId, Eval, Expr, Function, Index, Ranges, Result, Role, Type, Work};
use phase::Context;

use crate::pack_weights::{has_spare_half, row_major};

/// With more rows than this, a product is bound by arithmetic.
const FEW_ROWS: i64 = 32;
/// The most weights that are widened. Larger layers hold most of a model's weights, and gain from reading fewer bytes.
const MOST_WIDENED: i64 = 64 << 10;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let (ranges, mut body, mut widened) = (function.ranges(), std::mem::take(&mut function.body), 0);
    let [_, mut room] = crate::room(function, cx)?;
    let mut evals: Vec<&mut Eval> = body
        .iter_mut()
        .filter_map(|instr| {
            if let Work::Eval(eval @ Eval { schedule: None, .. }) = &mut instr.work { Some(eval) } else { None }
        })
        .collect();
    let mut exact: BTreeSet<BagId> = evals.iter().flat_map(|eval| streamed(function, eval, &ranges)).collect();
    exact.retain(|&bag| function[bag].constant().is_some_and(|data| data.chunks(4).all(|it| it[..2] == [0, 0])));
    for eval in &mut evals {
        widened += widen(function, eval, &ranges, cx.spec(), &mut room).map_or(0, |()| 1);
        if !exact.is_empty() {
            let is_streamed = !streamed(function, eval, &ranges).is_empty();
            narrow_loads(function, eval, &exact, is_streamed);
        }
    }
    function.body = body;
    cx.count("narrowed-weights", exact.len());
    cx.count("widened-weights", widened);
    Ok(widened + exact.len() > 0)
}

/// Makes the Eval look these `f32` constants up in `bf16`, so that a table shares the panels of a product with it. With
/// `is_streamed` its other loads of them are narrowed too.
pub fn narrow_loads(function: &Function, eval: &mut Eval, bags: &BTreeSet<BagId>, is_streamed: bool) {
    eval.replace_loads(|load| {
        let is_narrowed = bags.contains(&function[load.access.object].bag) && load.guards.is_empty();
        (is_narrowed && (is_streamed || !load.lookups.is_empty()))
            .then(|| Expr::from(load.clone()).cast(Type::Bf16).cast(Type::F32))
    });
}

/// The extent of the output axes that share the value.
fn rows(eval: &Eval, value: &Expr) -> Index {
    Index::product((0..eval.extents.len()).filter(|&axis| !value.uses_axis(axis)).map(|axis| &eval.extents[axis]))
}

/// The large `f32` constants of a sum of products that a run may read for only a few rows.
pub fn streamed(function: &Function, eval: &Eval, ranges: &Ranges) -> Vec<BagId> {
    let parts = Expr::parts_of(eval.factors().into_iter().flatten());
    let loads = parts.into_iter().filter(|part| part.ty() == Type::F32 && function.is_packable(part));
    let few = loads.filter(|part| ranges.bounds(&rows(eval, part)).0 <= FEW_ROWS).filter_map(Expr::as_load);
    let bags = few.map(|load| function[load.access.object].bag);
    bags.filter(|&bag| function[bag].elements().fixed() > Some(Bag::FEW_ELEMENTS)).collect()
}

fn widen(function: &mut Function, eval: &mut Eval, ranges: &Ranges, spec: &Spec, room: &mut i64) -> Option<()> {
    let is_narrow = |factor: &&Expr| function.is_constant(factor) && !function.is_packable(factor);
    let weights = eval.factors()?.into_iter().find(is_narrow).filter(|it| it.ty() == Type::F32)?.clone();
    let used = eval.axes().into_iter().enumerate().filter(|(axis, _)| weights.uses_axis(*axis));
    let axes: Vec<(usize, i64)> = used.map(|(axis, extent)| Some((axis, extent.fixed()?))).collect::<Option<_>>()?;
    let shape: Vec<Index> = axes.iter().map(|(_, extent)| Index::from(*extent)).collect();
    let count = Index::product(&shape).fixed()?;
    let (wide, narrow) = (count.saturating_mul(4), function.constant_bytes(std::slice::from_ref(eval)) as i64);
    let is_small = (1..=MOST_WIDENED).contains(&count) && (wide - narrow).max(1) <= *room;
    let pays = is_small && ranges.typical(&rows(eval, &weights)) > 2 * FEW_ROWS;
    // WebAssembly has no instruction that widens halves.
    let is_free = spec.unpacks_weights() && has_spare_half(&weights);
    let has_fields = weights.parts().into_iter().any(|part| part.as_field().is_some());
    ((pays || is_free) && !has_fields).then_some(())?;
    let (indices, data) =
        (axes.iter().map(|(axis, _)| Index::axis(*axis)).collect(), row_major(function, &weights, axes)?);
    *room -= (wide - narrow).max(0);
    let bag = function.add_bag(Bag::new(Type::F32, shape, Role::Constant(data.into())));
    let object = function.add_whole(bag);
    eval.rewrite(&mut |part| if part == weights { function.load(object, Vec::clone(&indices)) } else { part });
    Some(())
}
