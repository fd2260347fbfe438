//! `pack-weights`: records each Eval's schedule, and replaces its constant expressions by loads from new constants
//! that hold their values in the order that the schedule reads them.

mod element;
mod panels;

use coco::expr::{Form, Load};
use coco::index::{Var, map};
use coco::schedule::Schedule;
use coco::spec::{Device, Spec};
use coco::{Backend, Bag, Eval, Expr, Function, Index, ObjectId, Op, Ranges, Result, Role, Type, Uses, Work};
use phase::Context;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::eliminate_dead;
use crate::narrow_products::short_sums;
use element::Element;
use panels::Packing;
pub use panels::row_major;

/// The packed constants so far. They are temporaries until their contents are computed.
#[derive(Default)]
struct Packer {
    objects: FxHashMap<Packing, ObjectId>,
    /// In the order of their first use.
    packings: Vec<(ObjectId, Packing)>,
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let (mut body, spec) = (std::mem::take(&mut function.body), cx.spec());
    let (mut packer, mut changed) = (Packer::default(), false);
    // Fallbacks and lookups in large tables come last, and read what the others have packed: a copy that suited them
    // would seldom be used.
    for sharing in [false, true] {
        let mut waiting = Vec::new();
        for instr in body.iter_mut().filter(|instr| !matches!(instr.work, Work::Ordered(_))) {
            let outer = instr.ranges(function);
            let is_due = |eval: &&mut Eval| {
                eval.schedule.is_none() && (eval.is_fallback() || looks_up(function, eval)) == sharing
            };
            waiting.extend(instr.evals_mut().iter_mut().filter(is_due).map(|eval| (eval, outer.clone())));
        }
        if sharing && !waiting.is_empty() {
            packer.share(function, waiting.iter_mut().map(|(eval, outer)| (&mut **eval, &*outer)));
        }
        waiting.par_iter_mut().for_each(|(eval, outer)| **eval = schedule(function, eval, outer, spec, backend));
        changed |= !waiting.is_empty();
        waiting.into_iter().for_each(|(eval, _)| packer.pack(function, eval, spec));
    }
    function.body = body;
    // A source is freed as soon as its last packing is done with it.
    let jobs: Vec<_> =
        packer.packings.into_iter().map(|(object, it)| (function[object].bag, it.detach(function))).collect();
    let uses = Uses::of(function);
    for bag in function.bag_ids().filter(|&bag| uses.readers(bag).is_empty()) {
        if function[bag].constant().is_some() {
            function[bag].role = Role::Temporary;
        }
    }
    let contents: Vec<_> =
        jobs.into_par_iter().map(|(bag, (packing, sources))| (bag, packing.contents(&sources))).collect();
    cx.count("packed-bytes", contents.iter().map(|(_, data)| data.len()).sum::<usize>());
    contents.into_iter().for_each(|(bag, data)| function[bag].role = Role::Constant(data.into()));
    Ok(changed | eliminate_dead::compact(function))
}

/// The backend's schedule, with single steps if it would overflow short sums.
fn schedule(function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec, backend: &dyn Backend) -> Eval {
    let mut eval = backend.schedule(function, eval, outer, spec);
    let takes_bytes = eval.schedule.is_some_and(|schedule| schedule.steps == 4) && eval.block_sum().is_none();
    let weights = eval.factors().into_iter().flatten().find(|it| it.ty() == Type::I32 && function.is_constant(it));
    let overflows = |weights: &Expr| !short_sums::allowed(function, &eval, weights.stored());
    if takes_bytes && backend.has_short_sums(spec) && weights.is_some_and(overflows) {
        eval.schedule = eval.schedule.map(Schedule::in_single_steps);
    }
    eval
}

impl Packer {
    /// Makes the scheduled Eval read packed constants.
    fn pack(&mut self, function: &mut Function, eval: &mut Eval, spec: &Spec) {
        // Words of weights exist only once they are packed.
        let packs = |factor: &Expr| packings(function, eval, spec).iter().any(|each| each.0 == *factor.stored());
        let factors = eval.block_sum().map(|blocks| blocks.factors).or(eval.factors());
        if eval.schedule.is_some_and(|schedule| schedule.steps > 1) && !factors.into_iter().flatten().any(packs) {
            eval.schedule = eval.schedule.map(Schedule::in_single_steps);
        }
        let mut replacements = FxHashMap::default();
        for (expr, packing) in packings(function, eval, spec) {
            let object = *self.objects.entry(packing.clone()).or_insert_with(|| {
                let shape = packing.shape().into_iter().map(Index::from).collect();
                let bag = function.add_bag(Bag::new(expr.ty(), shape, Role::Temporary));
                let object = function.add_whole(bag);
                self.packings.push((object, packing.clone()));
                object
            });
            replacements.insert(expr, packing.read(|indices| function.load(object, indices)));
        }
        eval.exprs_mut().for_each(|expr| *expr = replace(expr, &mut replacements));
    }

    /// Makes the Evals read constants in the packed forms that they already have.
    fn share<'a>(&'a self, function: &Function, evals: impl Iterator<Item = (&'a mut Eval, &'a Ranges)>) {
        let form = |(object, packing): &'a (ObjectId, Packing)| {
            packing.rearranges(function).map(|(stored, axes)| (stored, (*object, packing, axes)))
        };
        let forms: FxHashMap<_, _> = self.packings.iter().filter_map(form).collect();
        for (eval, outer) in evals {
            let ranges = eval.ranges(outer);
            let shared = |part: &Expr| {
                let Element { stored, load, number } = Element::of(function, part)?;
                let (object, packing, axes) =
                    forms.get(&stored).filter(|_| eval.is_fallback() || is_table(function, load))?;
                // The simplifier knows the ranges of axes, so each lookup stands as one for now.
                let (first, extents) = (ranges.axes.len(), load.lookups.iter().map(|lookup| lookup.extent.clone()));
                let ranges = outer.with_axes(&Vec::from_iter(ranges.axes.iter().cloned().chain(extents)));
                let as_axis = |var| if let Var::Lookup(n) = var { Some(Index::axis(first + n)) } else { None };
                let back =
                    |var| if let Var::Axis(n) = var { Some(Var::Lookup(n.checked_sub(first)?).into()) } else { None };
                let axes = ranges.simplify_all(&map::apply(axes, &[ranges.simplify(&number.substitute(&as_axis))]));
                let read = packing.read(|indices| function.load(*object, indices));
                let read = read.map_indices(&|index| ranges.simplify(&index.at(&axes)).substitute(&back));
                let looked_up = |it: &Load| Load { lookups: load.lookups.clone(), ..it.clone() }.into();
                let is_placed = read.as_field().is_none_or(|field| !field.index.uses(Var::Lookup(0)));
                is_placed.then(|| (part.clone(), read.rewrite(&mut |it| it.as_load().map_or(it.clone(), looked_up))))
            };
            let mut replacements = Expr::parts_of(eval.exprs()).into_iter().filter_map(shared).collect();
            eval.exprs_mut().for_each(|expr| *expr = replace(expr, &mut replacements));
        }
    }
}

fn is_table(function: &Function, load: &Load) -> bool {
    let bag = function.bag_of(load.access.object);
    !load.lookups.is_empty() && bag.constant().is_some() && bag.elements().fixed() > Some(Bag::FEW_ELEMENTS)
}

/// Whether it only takes rows from a large table, as an embedding does.
fn looks_up(function: &Function, eval: &Eval) -> bool {
    eval.factors().is_none() && eval.loads().into_iter().any(|load| is_table(function, load))
}

/// The largest constant parts of the Eval that are worth packing.
fn packings(function: &Function, eval: &Eval, spec: &Spec) -> Vec<(Expr, Packing)> {
    let mut open: Vec<&Expr> = eval.exprs().collect();
    let mut found = Vec::new();
    // An instruction that takes several steps takes its factors as they are stored.
    let factors = eval.factors().filter(|_| eval.schedule.is_some_and(|schedule| schedule.steps > 1));
    let in_words: Vec<&Expr> =
        factors.filter(|both| both.iter().all(|it| it.stored() != *it)).into_iter().flatten().collect();
    // Each part comes after its own parts, so this meets it after all that hold it.
    for part in Expr::parts_of(eval.exprs()).into_iter().rev() {
        if !open.contains(&part) {
            continue;
        }
        let sources =
            part.parts().into_iter().filter_map(Expr::as_load).map(|load| function.bag_of(load.access.object));
        let largest = sources.filter_map(|bag| Some((bag.elements().fixed()?, bag.bytes().fixed()?))).max();
        // A GPU multiplies halves as they are, or widens them in less time than twice the bytes would take to load.
        let widens = matches!(part.form(), Form::Apply(Op::Cast(Type::F32), narrow) if narrow[0].ty().bits() == 16);
        let stays = widens && spec.device() == Device::Cuda || in_words.contains(&part);
        let room = largest.filter(|_| function.is_packable(part) && !stays).map(|(elements, bytes)| {
            match spec.optimises_size() {
                true if spec.unpacks_weights() && has_spare_half(part) => 2 * bytes / part.ty().bytes() as i64,
                true => bytes / part.ty().bytes() as i64,
                // Past this, the room outweighs the gain.
                false => Bag::FEW_ELEMENTS.max(2 * elements),
            }
        });
        match room.and_then(|room| Packing::new(function, eval, part, room, spec)) {
            Some(packing) => found.push((part.clone(), packing)),
            None => open.extend(part.children()),
        }
    }
    found
}

/// See [`Spec::unpacks_weights`].
pub fn has_spare_half(weights: &Expr) -> bool {
    match weights.form() {
        Form::Apply(Op::Cast(Type::F32), narrow) => narrow[0].ty() == Type::F16,
        _ => weights.ty() == Type::I16 && matches!(weights.limits(&|_| None), (least, most) if most - least < 256),
    }
}

/// Replaces from the top down, remembering what it has rebuilt.
fn replace(expr: &Expr, done: &mut FxHashMap<Expr, Expr>) -> Expr {
    if let Some(replacement) = done.get(expr) {
        return replacement.clone();
    }
    let rebuilt = expr.with_children(expr.children().into_iter().map(|child| replace(child, done)).collect());
    done.insert(expr.clone(), rebuilt.clone());
    rebuilt
}
