//! Chains in bands: small enough that their locals stay in the cache, and large enough for good register tiles.
//!
//! Every run of instructions that forms a chain is costed in several bands, and the runs that save most together win.

use std::sync::Mutex;

use coco::schedule::Nest;
use coco::spec::Spec;
use coco::{BagId, Eval, Function, Index, Ranges, Uses, Work};
use lowering::nest::{Chain, Span, Tiling};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::plan::machine::{Machine, overlapped, shared_out};
use crate::plan::schedule;

/// With fewer tiles the threads' shares are too uneven.
const LEAST_TILES: f64 = 6.0;

/// Tensors below this share of the level 2 cache gain too little from bands to be worth the search.
const LEAST_SHARE: f64 = 0.125;

/// A band that leaves a rest is at least this, which fills vectors of any width.
const LEAST_RAGGED: i64 = 16;

/// The share of time that a band's rest loses in its narrower tiles, and in finding their number as it runs.
const RAGGED_SHARE: f64 = 0.015;

/// The cycles that an Eval of a Group takes to find its place and start its loops.
const MEMBER_CYCLES: f64 = 30.0;

/// A nest must take less than this share of the time of its Evals apart, which have simpler code.
const WORTHWHILE: f64 = 0.995;

struct Planner<'a> {
    function: &'a Function,
    uses: &'a Uses,
    spec: &'a Spec,
    machine: Machine,
    ranges: Ranges,
    /// The arithmetic's cycles for the instruction at a position, over these extents.
    known: Mutex<FxHashMap<(usize, Vec<Index>), f64>>,
}

pub fn nests(function: &mut Function, uses: &Uses, longest: usize, spec: &Spec) -> Vec<Nest> {
    let (machine, ranges, length) = (Machine::new(spec), function.ranges(), function.body.len());
    let planner = Planner { function, uses, spec, machine, ranges, known: Mutex::default() };
    let mut options: Vec<Vec<(f64, Tiling)>> =
        (0..length).into_par_iter().map(|start| planner.options(start, longest)).collect();
    // The most that the instructions from each position on can save, and the option there that does so.
    let mut best: Vec<(f64, Option<usize>)> = vec![(0.0, None); length + 1];
    for start in (0..length).rev() {
        let total =
            |(n, (saving, tiling)): (usize, &(f64, Tiling))| (saving + best[start + tiling.evals.len()].0, Some(n));
        let totals = options[start].iter().enumerate().map(total).chain([(best[start + 1].0, None)]);
        best[start] = totals.max_by(|a, b| a.0.total_cmp(&b.0)).expect("an instruction may stay as it is");
    }
    let (mut nests, mut start) = (Vec::new(), 0);
    while start < length {
        let tiling = best[start].1.map(|n| options[start].swap_remove(n).1);
        start += tiling.as_ref().map_or(1, |tiling| tiling.evals.len());
        nests.extend(tiling.map(|it| Nest { works: vec![Work::Group(it.group(function))], replaces: it.positions }));
    }
    nests
}

impl Planner<'_> {
    fn bytes(&self, bag: BagId) -> f64 {
        self.ranges.typical(&self.function[bag].bytes()) as f64
    }

    /// The best tiling of each chain that starts here and pays, with the cycles that it saves.
    fn options(&self, start: usize, longest: usize) -> Vec<(f64, Tiling)> {
        let (mut chain, mut options, mut local_count) = (Chain::new(self.function, self.uses), Vec::new(), 0);
        chain.has_windows = true;
        for position in (start..).take(longest) {
            if chain.extend(position).is_none() || chain.rows() < LEAST_TILES {
                break;
            }
            let locals = chain.locals();
            let largest = locals.iter().map(|&n| self.bytes(chain.written(n))).fold(0.0, f64::max);
            // A longer chain with no more locals gains nothing.
            if std::mem::replace(&mut local_count, locals.len()) >= locals.len()
                || largest <= self.machine.caches[1] * LEAST_SHARE
            {
                continue;
            }
            let costed = self.bands(&chain, largest).filter_map(|(axis, band)| {
                let tiling = chain.tiling(axis, Some(band), locals.clone())?;
                Some((self.together(&chain, &tiling)?, tiling))
            });
            if let Some((cycles, tiling)) = costed.min_by(|a, b| a.0.total_cmp(&b.0)) {
                let apart: f64 = chain.positions.iter().map(|&position| self.apart(position)).sum();
                options.extend((cycles < apart * WORTHWHILE).then_some((apart - cycles, tiling)));
            }
        }
        options
    }

    /// The shared axes that may be cut, each with the bands whose part of the largest local suits the caches.
    fn bands(&self, chain: &Chain, largest: f64) -> impl Iterator<Item = (usize, i64)> {
        let (mut bands, mut step_bytes) = (Vec::new(), largest);
        for axis in (0..chain.shared.len()).filter(|&axis| !has_borders(chain, axis)) {
            let (extent, steps) = (chain.extent(axis), self.ranges.typical(chain.extent(axis)).max(1));
            step_bytes /= steps as f64;
            let [small, large, _] = self.machine.caches;
            for wanted in (0..=steps.ilog2()).map(|power| 1 << power) {
                let bytes = step_bytes * wanted as f64;
                if bytes <= large / 2.0 && (bytes >= small / 4.0 || wanted as f64 * 2.0 * LEAST_TILES > steps as f64) {
                    let divides = |band: &i64| *band == 1 || extent.fixed().is_some_and(|extent| extent % band == 0);
                    let dividing = (wanted / 2 + 1..=wanted).rev().find(divides);
                    let ragged = (wanted >= LEAST_RAGGED || dividing.is_none()).then_some(wanted);
                    bands.extend(dividing.into_iter().chain(ragged).map(|band| (axis, band)));
                }
            }
        }
        bands.dedup();
        bands.into_iter()
    }

    fn arithmetic(&self, position: usize, extents: Vec<Index>) -> f64 {
        let key = (position, extents);
        let known = self.known.lock().expect("no holder panics").get(&key).copied();
        known.unwrap_or_else(|| {
            let eval = Eval { extents: key.1.clone(), ..self.function.body[position].evals()[0].clone() };
            let cycles = schedule(self.function, &eval, &self.ranges, self.spec).1;
            self.known.lock().expect("no holder panics").insert(key, cycles);
            cycles
        })
    }

    /// The tensors that an instruction reads or writes, and its constants, with the bytes of each that it can reach.
    fn touched(&self, position: usize) -> (Vec<(BagId, f64)>, f64) {
        let (function, instr) = (self.function, &self.function.body[position]);
        let points = self.ranges.typical(&Index::product(&instr.evals()[0].axes())) as f64;
        let bags = instr.reads(function).into_iter().chain(instr.writes(function));
        let bytes = |bag: BagId| (bag, self.bytes(bag).min(points * function[bag].ty.bytes() as f64));
        let (constants, tensors): (Vec<_>, _) =
            bags.map(bytes).partition(|(bag, _)| function[*bag].constant().is_some());
        (tensors, constants.iter().map(|(_, bytes)| bytes).sum())
    }

    fn apart(&self, position: usize) -> f64 {
        let (tensors, constants) = self.touched(position);
        let bytes: f64 = tensors.iter().map(|(_, bytes)| bytes).sum();
        let arithmetic = self.arithmetic(position, self.function.body[position].evals()[0].extents.clone());
        shared_out(overlapped(arithmetic, self.machine.transfer(bytes, bytes + constants)), f64::INFINITY)
    }

    fn together(&self, chain: &Chain, tiling: &Tiling) -> Option<f64> {
        let (function, machine) = (self.function, &self.machine);
        let tiles: f64 = tiling.cuts.iter().map(|cut| self.ranges.typical(&cut.tiles) as f64).product();
        (tiles >= LEAST_TILES).then_some(())?;
        let last = tiling.cuts.last()?;
        let local = |bag: BagId| tiling.locals.iter().find(|&&n| chain.written(n) == bag).map(|&n| last.spans[n]);
        let held = |span: Span| span.height() as f64 / span.step as f64;
        // For each Eval: the bytes that pass through locals, that stream by, and that every tile reads again.
        let (mut members, mut streams, mut resident) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for (member, &position) in tiling.positions.iter().enumerate() {
            let (eval, (tensors, constants)) = (chain.evals[member], self.touched(position));
            let (mut passing, mut streaming, mut again) = (0.0, 0.0, constants);
            for (bag, bytes) in tensors {
                let accesses = eval.loads().into_iter().map(|load| &load.access).chain([&eval.store]);
                let indices: Vec<_> =
                    accesses.filter(|it| function[it.object].bag == bag).flat_map(|it| &it.indices).collect();
                let follows = |axis: usize| indices.iter().any(|index| index.uses_axis(axis));
                let cuts = tiling.cuts.iter().filter(|cut| follows(cut.axes[member]));
                let part = cuts.fold(bytes, |bytes, cut| bytes / self.ranges.typical(&cut.tiles).max(1) as f64);
                resident.insert(bag, part * local(bag).map_or(1.0, held));
                match local(bag) {
                    Some(_) => passing += bytes,
                    None if !follows(last.axes[member]) => again += part,
                    None if streams.insert(bag, bytes).is_some() => passing += bytes,
                    None => streaming += bytes,
                }
            }
            members.push((passing, streaming, again, constants));
        }
        let constants: f64 = members.iter().map(|member| member.3).sum();
        let (working, streamed) = (resident.values().sum::<f64>() + constants, streams.values().sum::<f64>());
        let mut cycles = 0.0;
        for (member, (passing, streaming, again, constants)) in members.into_iter().enumerate() {
            let (eval, span, axis) = (chain.evals[member], last.spans[member], last.axes[member]);
            let mut extents = eval.extents.clone();
            tiling.cuts.iter().for_each(|cut| extents[cut.axes[member]] = Index::ONE);
            let steps = self.ranges.typical(&eval.extents[axis]).max(1) as f64;
            let outer_tiles = tiles / self.ranges.typical(&last.tiles) as f64;
            // A thread that starts afresh computes a halo again.
            let (height, repeats) = match span.is_band() {
                true => (span.step, steps / span.step as f64),
                false => (1, steps + span.halo() as f64),
            };
            extents[axis] = height.into();
            let is_even = height == 1 || eval.extents[axis].fixed().is_some_and(|extent| extent % height == 0);
            let each = self.arithmetic(tiling.positions[member], extents) + MEMBER_CYCLES;
            let arithmetic = each * repeats * outer_tiles * if is_even { 1.0 } else { 1.0 + RAGGED_SHARE };
            let near = machine.misses(1, passing + streaming, (passing + streaming) / tiles + constants);
            let far = machine.distant(passing + again * (tiles - 1.0), working)
                + machine.distant(streaming, streamed + working);
            cycles += overlapped(arithmetic, near + far);
        }
        // Weights that stay in the cache are not prefetched, so the first tile waits for them.
        let waiting = if machine.keeps(constants) { machine.cold(constants) } else { 0.0 };
        Some(shared_out(cycles + waiting, tiles))
    }
}

/// Whether it is the innermost shared axis and a window is padded along it. Cutting it would move the borders to run
/// time.
fn has_borders(chain: &Chain, shared: usize) -> bool {
    let is_guarded = |(eval, &axis): (&&Eval, &usize)| {
        eval.loads().iter().flat_map(|load| &load.guards).any(|guard| guard.index.uses_axis(axis))
    };
    shared + 1 == chain.shared.len() && chain.evals.iter().zip(&chain.shared[shared].axes).any(is_guarded)
}
