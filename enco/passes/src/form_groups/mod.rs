//! `form-groups`: runs a chain of Evals tile by tile, where each reads only its own rows of what the earlier ones
//! write. The intermediates become locals that stay in the cache, and threads meet once for the chain.
//!
//! That covers the passes of a softmax or a normalisation over its rows, attention, and a convolution with the pointwise
//! convolutions after it. On a GPU a tile is one row, a block of threads runs it, and its locals are in shared memory;
//! contractions join a Group there only if the backend has a kernel for the whole.

mod bands;
mod chain;
mod products;
mod rows;

use coco::expr::{Access, Form};
use coco::index::{Var, map};
use coco::spec::Device;
use coco::{Backend, Bag, Eval, Expr, Function, Group, Index, Instr, Result, Role, Work};
use phase::Context;

use crate::split_wide::MOST_READS;
use crate::{CachedUses, eliminate_dead};
use chain::{Chain, Shared, bag_axis};

/// How a chain becomes a Group.
struct Cut {
    evals: Vec<Eval>,
    /// The axes to cut, and how many steps of each a tile takes.
    bands: Vec<(Shared, i64)>,
    /// The Evals whose results become locals.
    locals: Vec<usize>,
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let (spec, longest) = (cx.spec(), cx.option("length")?);
    let old = std::mem::take(&mut function.body);
    let (mut start, mut groups) = (0, 0);
    while start < old.len() {
        let rest = &old[start..old.len().min(start.saturating_add(longest))];
        let group = match spec.device() {
            Device::Cpu => {
                bands::cut(Chain::new(function, &uses, start), rest, backend, spec).map(|cut| tile(function, cut))
            }
            Device::Cuda => {
                let mut reads = 0;
                let fit = rest.iter().take_while(|instr| {
                    reads += instr.reads(function).len();
                    reads <= MOST_READS
                });
                let rest = &rest[..fit.count()];
                let offers = [
                    products::chained(Chain::new(function, &uses, start), rest),
                    products::side_by_side(function, rest),
                ];
                let plain = rows::cut(Chain::new(function, &uses, start), rest, spec);
                let mut offer = |cut| Some(tile(function, cut)).filter(|it| backend.runs_as_one(function, it, spec));
                offers.into_iter().flatten().find_map(&mut offer).or_else(|| plain.map(|cut| tile(function, cut)))
            }
        };
        let Some(group) = group else {
            function.body.push(old[start].clone());
            start += 1;
            continue;
        };
        let mut nodes: Vec<String> =
            old[start..][..group.evals.len()].iter().flat_map(|instr| instr.nodes.clone()).collect();
        nodes.dedup();
        (start, groups) = (start + group.evals.len(), groups + 1);
        function.body.push(Instr { work: Work::Group(group), nodes });
    }
    cx.count("groups", groups);
    Ok(eliminate_dead::compact(function) || groups > 0)
}

fn tile(function: &mut Function, Cut { mut evals, bands, locals }: Cut) -> Group {
    let mut outer = function.ranges();
    outer.tiles = bands.iter().map(|(shared, band)| evals[0].extents[shared[0]].div_ceil(*band)).collect();
    let origin = |n: usize| Index::from(Var::Tile(n)) * bands[n].1;
    for writer in locals {
        let (store, old) = (evals[writer].store.clone(), function[evals[writer].store.object].bag);
        let mut bag = Bag { role: Role::Local, ..function[old].clone() };
        let mut shift = map::identity(bag.shape.len());
        for (n, (shared, band)) in bands.iter().enumerate() {
            let at = bag_axis(function, &store, shared[writer]).expect("a local has every shared axis");
            (bag.shape[at], shift[at]) = ((*band).into(), Index::axis(at) - origin(n));
        }
        let bag = function.add_bag(bag);
        let object = function.add_whole(bag);
        let local = |access: &Access| Access { object, indices: map::apply(&shift, &function.coordinates(access)) };
        evals[writer].store = local(&store);
        for eval in &mut evals {
            eval.replace_loads(|load| {
                let access = (function[load.access.object].bag == old).then(|| local(&load.access))?;
                Some(Expr::new(Form::Load(coco::expr::Load { access, ..load.clone() })))
            });
        }
    }
    for (member, eval) in evals.iter_mut().enumerate() {
        let (mut extents, mut axes) = (eval.extents.clone(), map::identity(eval.axes().len()));
        for (n, (shared, band)) in bands.iter().enumerate() {
            let axis = shared[member];
            extents[axis] = outer.simplify(&(&extents[axis] - origin(n)).lesser(*band));
            axes[axis] = Index::axis(axis) + origin(n);
        }
        *eval = eval.with_axes(extents, eval.reduction.clone(), &axes, &outer);
    }
    Group { tiles: outer.tiles, evals }
}
