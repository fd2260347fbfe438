//! `merge-projections`: products of the same few rows that differ only in their constants become one, whose columns are
//! theirs side by side. The threads then meet once, and have more tiles to share.

use coco::expr::Access;
use coco::index::map;
use coco::{Bag, Eval, Expr, Function, Index, Instr, ObjectId, Result, Role, Uses, Work};
use phase::Context;
use rustc_hash::FxHashMap;

use crate::pack_weights::row_major;
use crate::{CachedUses, rebind, remove};

/// With more rows the threads' meeting is a small share of a product, and attention loses more, 1 to 6% on an EPYC, by
/// reading keys and values that lie further apart.
const MOST_ROWS: i64 = 16;

struct Projection {
    position: usize,
    columns: i64,
    /// The largest constant parts, in the order of the template's holes.
    constants: Vec<Expr>,
}

/// What projections that merge have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Template {
    /// Without its store and its number of columns. Accumulators from 1 on stand for its constants.
    eval: Eval,
    /// The axis of the columns.
    axis: usize,
    basic_block: usize,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut families: FxHashMap<Template, Vec<Projection>> = FxHashMap::default();
    for (template, own) in (0..function.body.len()).filter_map(|position| projection(function, &uses, position)) {
        families.entry(template).or_default().push(own);
    }
    let mut families: Vec<_> = families.into_iter().filter(|(_, family)| family.len() > 1).collect();
    families.sort_by_key(|(_, family)| family[0].position);
    let (objects, mut merged) = (rebind::objects_by_bag(function), vec![false; function.body.len()]);
    for (template, family) in families {
        let Some(eval) = join(function, &template, &family) else { continue };
        let (bag, mut place, mut nodes) = (function[eval.store.object].bag, eval.store.indices.clone(), Vec::new());
        for Projection { position, columns, .. } in &family {
            let old = function[function.body[*position].evals()[0].store.object].bag;
            objects[old.0].iter().for_each(|&object| function[object] = rebind::moved(function, object, bag, &place));
            place[template.axis] = &place[template.axis] + *columns;
            nodes.append(&mut function.body[*position].nodes);
            merged[*position] = *position != family[0].position;
        }
        function.body[family[0].position] = Instr { work: Work::Eval(eval), nodes };
    }
    Ok(remove(function, &merged, "merged-projections", cx))
}

fn projection(function: &Function, uses: &Uses, position: usize) -> Option<(Template, Projection)> {
    let Work::Eval(eval @ Eval { schedule: None, .. }) = &function.body[position].work else { return None };
    let ([a, b], bag) = (eval.factors()?, function[eval.store.object].bag);
    let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
    let axis = (0..eval.extents.len()).rfind(|&axis| weights.uses_axis(axis) && !data.uses_axis(axis))?;
    let ranges = eval.ranges(&function.ranges());
    let is_whole = ranges.simplify_all(&function.coordinates(&eval.store))
        == ranges.simplify_all(&map::identity(eval.extents.len()))
        && function[bag].shape == eval.extents
        && function[bag].layout.is_none();
    // A result that is only moved is better written straight to its place.
    let is_computed_with = uses.readers(bag).iter().all(|&reader| matches!(function.body[reader].work, Work::Eval(_)));
    let is_steady = function.body[position].reads(function).iter().all(|&read| !function[read].role.is_mutable());
    (function.is_constant(weights) && eval.reduction.len() == 1 && eval.is_rectangular()).then_some(())?;
    (function[bag].is_unplaced_temporary() && is_whole && is_computed_with && is_steady).then_some(())?;

    let (mut eval, mut constants, mut done) = (eval.clone(), Vec::new(), FxHashMap::default());
    eval.exprs_mut().for_each(|expr| *expr = with_holes(function, expr, &mut constants, &mut done));
    eval.exprs().all(|expr| !expr.uses_axis(axis)).then_some(())?;
    let columns = std::mem::replace(&mut eval.extents[axis], Index::ZERO).fixed()?;
    let rows = eval.extents.iter().enumerate().filter(|&(other, _)| other != axis).map(|(_, extent)| extent.clone());
    (ranges.typical(&Index::product(&rows.collect::<Vec<_>>())) <= MOST_ROWS).then_some(())?;
    eval.store = Access { object: ObjectId(0), indices: Vec::new() };
    let template = Template { eval, axis, basic_block: uses.basic_block(position) };
    Some((template, Projection { position, columns, constants }))
}

fn with_holes(function: &Function, expr: &Expr, constants: &mut Vec<Expr>, done: &mut FxHashMap<Expr, Expr>) -> Expr {
    if !done.contains_key(expr) {
        let own = if function.is_packable(expr) {
            constants.push(expr.clone());
            Expr::acc(constants.len(), expr.ty())
        } else {
            expr.with_children(expr.children().iter().map(|it| with_holes(function, it, constants, done)).collect())
        };
        done.insert(expr.clone(), own);
    }
    done[expr].clone()
}

/// The one Eval for the family, which stores to a new bag.
fn join(function: &mut Function, Template { eval, axis, .. }: &Template, family: &[Projection]) -> Option<Eval> {
    let mut eval = eval.clone();
    eval.extents[*axis] = family.iter().map(|each| each.columns).sum::<i64>().into();
    let mut fillings = FxHashMap::default();
    for (hole, first) in family[0].constants.iter().enumerate() {
        let is_common = !first.uses_axis(*axis) && family.iter().all(|each| each.constants[hole] == *first);
        let filling = if is_common { first.clone() } else { side_by_side(function, &eval, *axis, family, hole)? };
        fillings.insert(Expr::acc(hole + 1, first.ty()), filling);
    }
    eval.rewrite(&mut |part| fillings.get(&part).cloned().unwrap_or(part));
    let bag = function.add_bag(Bag::new(eval.value.ty(), eval.extents.clone(), Role::Temporary));
    eval.store = Access { object: function.add_whole(bag), indices: map::identity(eval.extents.len()) };
    Some(eval)
}

/// A load from a new constant that holds one constant of each projection, unless that would be larger than they are.
fn side_by_side(function: &mut Function, eval: &Eval, axis: usize, family: &[Projection], hole: usize) -> Option<Expr> {
    let extents = eval.axes();
    let is_used = |&other: &usize| other != axis && family.iter().any(|each| each.constants[hole].uses_axis(other));
    let axes = [axis].into_iter().chain((0..extents.len()).filter(is_used));
    let axes: Vec<(usize, i64)> = axes.map(|axis| Some((axis, extents[axis].fixed()?))).collect::<Option<_>>()?;
    let mut data = Vec::new();
    for Projection { columns, constants, .. } in family {
        let (expr, own) = (&constants[hole], [&[(axis, *columns)], &axes[1..]].concat());
        let loads = expr.parts().into_iter().filter_map(Expr::as_load);
        let stored = loads.filter_map(|load| function.bag_of(load.access.object).bytes().fixed()).max().unwrap_or(0);
        let bytes = own.iter().fold(expr.ty().bytes() as i64, |bytes, (_, extent)| bytes.saturating_mul(*extent));
        (bytes > 0 && (own.len() == 1 || bytes <= stored)).then_some(())?;
        data.extend(row_major(function, expr, own)?);
    }
    let (ty, shape) = (family[0].constants[hole].ty(), axes.iter().map(|(_, extent)| Index::from(*extent)).collect());
    let bag = function.add_bag(Bag::new(ty, shape, Role::Constant(data.into())));
    let object = function.add_whole(bag);
    Some(function.load(object, axes.iter().map(|(axis, _)| Index::axis(*axis)).collect()))
}
