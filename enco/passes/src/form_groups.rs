//! `form-groups`: runs a chain of Evals tile by tile, where each reads only its own rows of what the earlier ones
//! write. The intermediates become locals that stay in the cache, and threads meet once for the chain.
//!
//! That covers the passes of a softmax or a normalisation over its rows, and a convolution with the pointwise
//! convolutions after it.

use coco::expr::{Access, Form};
use coco::index::{Var, map};
use coco::{Bag, BagId, Eval, Expr, Function, Group, Index, Instr, Result, Role, Uses, Work};
use phase::Context;

use crate::{CachedUses, eliminate_dead};

/// Every tile reads all the chain's constants, so they must stay in the level 2 cache beside its data.
const CONSTANTS_SHARE: f64 = 0.25;

/// With fewer tiles the threads' shares are too uneven.
const LEAST_TILES: i64 = 8;

/// An axis that all the Evals of a chain have: its number in each.
type Shared = Vec<usize>;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let cache = cx.spec().cache_bytes(2) as f64;
    let tile_bytes = (cache * cx.option::<f64>("cache-share")?) as i64;
    let old = std::mem::take(&mut function.body);
    let (mut start, mut groups) = (0, 0);
    while start < old.len() {
        let mut chain = Chain { function, uses: &uses, start, evals: Vec::new(), shared: Vec::new(), constants: 0 };
        let mut best = None;
        for instr in &old[start..] {
            if chain.extend(instr).is_none() || chain.constants as f64 > cache * CONSTANTS_SHARE {
                break;
            }
            best = chain.bands(tile_bytes).map(|bands| (chain.evals.clone(), bands, chain.locals())).or(best);
        }
        let Some((evals, bands, locals)) = best else {
            function.body.push(old[start].clone());
            start += 1;
            continue;
        };
        let mut nodes: Vec<String> = old[start..][..evals.len()].iter().flat_map(|instr| instr.nodes.clone()).collect();
        nodes.dedup();
        (start, groups) = (start + evals.len(), groups + 1);
        let group = tile(function, evals, &bands, &locals);
        function.body.push(Instr { work: Work::Group(group), nodes });
    }
    cx.count("groups", groups);
    Ok(eliminate_dead::compact(function) || groups > 0)
}

struct Chain<'a> {
    function: &'a Function,
    uses: &'a Uses,
    start: usize,
    evals: Vec<Eval>,
    /// From the outermost in memory.
    shared: Vec<Shared>,
    constants: i64,
}

/// The axis of the bag whose coordinate is exactly this axis of the Eval.
fn bag_axis(function: &Function, access: &Access, axis: usize) -> Option<usize> {
    function.coordinates(access).iter().position(|index| index.as_var() == Some(Var::Axis(axis)))
}

impl Chain<'_> {
    fn written(&self, n: usize) -> BagId {
        self.function[self.evals[n].store.object].bag
    }

    /// Adds the instruction, keeping the axes that it shares too.
    fn extend(&mut self, instr: &Instr) -> Option<()> {
        let function = self.function;
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        let (reads, bag) = (instr.reads(function), function.bag_of(eval.store.object));
        (!bag.role.is_mutable() && bag.placement.is_none() && !function.is_late(&bag.shape)).then_some(())?;
        self.constants +=
            reads.iter().filter_map(|&read| function[read].constant()).map(|data| data.len() as i64).sum::<i64>();
        let loads = eval.loads();
        let constant = |access: &Access| function.bag_of(access.object).constant().is_some();
        // Constants are packed for whole axes.
        let tileable = |axis: &usize| {
            let mut constants = loads.iter().filter(|load| constant(&load.access));
            !eval.extents[*axis].is(1)
                && constants.all(|load| !load.access.indices.iter().any(|index| index.uses_axis(*axis)))
        };
        if self.evals.is_empty() {
            let axis =
                |at: usize| (0..eval.extents.len()).find(|&axis| bag_axis(function, &eval.store, axis) == Some(at));
            self.shared = bag.order().into_iter().filter_map(axis).filter(tileable).map(|axis| vec![axis]).collect();
        } else {
            let mut links = Vec::new();
            for (n, load) in (0..self.evals.len()).flat_map(|n| loads.iter().map(move |load| (n, load))) {
                links.extend((function[load.access.object].bag == self.written(n)).then_some((n, *load)));
            }
            let follow = |shared: &Shared| {
                let follows = |axis: &usize| {
                    links.iter().all(|(n, load)| {
                        let (writer, own) = (&self.evals[*n], shared[*n]);
                        let at = bag_axis(function, &writer.store, own);
                        at.is_some()
                            && at == bag_axis(function, &load.access, *axis)
                            && writer.extents[own] == eval.extents[*axis]
                    })
                };
                Some([&shared[..], &[(0..eval.extents.len()).filter(tileable).find(follows)?]].concat())
            };
            (!links.is_empty()).then_some(())?;
            self.shared = self.shared.iter().filter_map(follow).collect();
        }
        self.evals.push(eval.clone());
        (!self.shared.is_empty()).then_some(())
    }

    /// The Evals whose results nothing else uses, and that have every shared axis as an axis of their bag.
    fn locals(&self) -> Vec<usize> {
        let inside = self.start..self.start + self.evals.len();
        let local = |&n: &usize| {
            let bag = self.written(n);
            self.function[bag].role == Role::Temporary
                && self.uses.updaters(bag).len() == 1
                && self.uses.readers(bag).iter().all(|reader| inside.contains(reader))
                && self.shared.iter().all(|shared| bag_axis(self.function, &self.evals[n].store, shared[n]).is_some())
        };
        (0..self.evals.len()).filter(local).collect()
    }

    /// The axes to cut and how many steps of each a tile takes, if that brings its locals near `tile_bytes`.
    fn bands(&self, tile_bytes: i64) -> Option<Vec<(Shared, i64)>> {
        let ranges = self.function.ranges();
        let whole = self.locals().into_iter().map(|n| ranges.typical(&self.function[self.written(n)].bytes())).max()?;
        (self.evals.len() > 1 && whole > tile_bytes).then_some(())?;
        let (mut bytes, goal, mut bands) = (whole, tile_bytes.min(whole / LEAST_TILES), Vec::new());
        for (n, shared) in self.shared.iter().enumerate() {
            let extent = &self.evals[0].extents[shared[0]];
            let steps = ranges.typical(extent).max(1);
            let wanted = (goal.saturating_mul(steps) / bytes).max(1);
            // Bands that divide the extent keep every size fixed. A whole row of a picture is short enough, and
            // cutting it would move its borders to run time.
            let dividing = (1..=wanted).rev().find(|band| extent.fixed().is_some_and(|extent| extent % band == 0));
            let band = dividing.filter(|band| 4 * band > wanted || n + 1 < self.shared.len()).unwrap_or(wanted);
            if bytes <= goal || n > 0 && n + 1 == self.shared.len() && bytes <= 4 * tile_bytes {
                break;
            }
            bytes = (bytes / steps * band).max(1);
            bands.push((shared.clone(), band));
            if band > 1 {
                break;
            }
        }
        (bytes <= 4 * tile_bytes && !bands.is_empty()).then_some(bands)
    }
}

fn tile(function: &mut Function, mut evals: Vec<Eval>, bands: &[(Shared, i64)], locals: &[usize]) -> Group {
    let mut outer = function.ranges();
    outer.tiles = bands.iter().map(|(shared, band)| evals[0].extents[shared[0]].div_ceil(*band)).collect();
    let origin = |n: usize| Index::from(Var::Tile(n)) * bands[n].1;
    for &writer in locals {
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
