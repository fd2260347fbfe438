//! Choosing a CPU's tile: small enough that its locals stay in the cache, and large enough for good schedules.

use coco::spec::Spec;
use coco::{Backend, BagId, Eval, Index, Instr};
use rayon::prelude::*;

use super::Cut;
use super::chain::{Chain, Shared};

/// The bytes that move in a cycle from the level 2 cache, from the level 3 cache and from memory, beyond what hides
/// behind arithmetic.
const BYTES_PER_CYCLE: [f64; 3] = [96.0, 24.0, 8.0];

/// What it costs the threads to meet after a kernel.
const MEETING_CYCLES: f64 = 1000.0;

/// With fewer tiles the threads' shares are too uneven.
const LEAST_TILES: f64 = 8.0;

/// A band that leaves a rest is a multiple of this, which fills vectors of any width.
const RAGGED_MULTIPLE: i64 = 16;

/// Every tile reads all the chain's constants, so they must stay in the level 2 cache beside its data.
const CONSTANTS_SHARE: f64 = 0.25;

/// Extends the empty chain by the first of these instructions. `None` if they run better as they are.
pub fn cut(mut chain: Chain, instrs: &[Instr], backend: &dyn Backend, spec: &Spec) -> Option<Cut> {
    let (most_constants, mut best) = ((spec.cache_bytes(2) as f64 * CONSTANTS_SHARE) as i64, None::<Chain>);
    for instr in instrs {
        if chain.extend(instr).is_none() || chain.rows() < LEAST_TILES || chain.constants > most_constants {
            break;
        }
        // A longer chain with no more locals gains nothing.
        if chain.locals().len() > best.as_ref().map_or(0, |best| best.locals().len()) {
            best = Some(chain.clone());
        }
    }
    let chain = best?;
    Some(Cut { bands: choose(&chain, backend, spec)?, locals: chain.locals(), evals: chain.evals })
}

fn choose(chain: &Chain, backend: &dyn Backend, spec: &Spec) -> Option<Vec<(Shared, i64)>> {
    let (function, ranges) = (chain.function, chain.function.ranges());
    let bytes = |bag: BagId| ranges.typical(&function[bag].bytes()) as f64;
    let locals: Vec<BagId> = chain.locals().into_iter().map(|n| chain.written(n)).collect();
    let largest = locals.iter().map(|&bag| bytes(bag)).max_by(f64::total_cmp)?;
    let cache = spec.cache_bytes(2) as f64;
    (largest > cache / 8.0).then_some(())?;
    // The cycles for moving bytes that are part of a working set of this size.
    let moving = |bytes: f64, working: f64| {
        let level = [cache * 0.75, spec.cache_bytes(3) as f64 / 2.0].iter().filter(|&&size| working > size).count();
        bytes / BYTES_PER_CYCLE[level]
    };
    let passing = 2.0 * locals.iter().map(|&bag| bytes(bag)).sum::<f64>();
    let extent = |n: usize| &chain.evals[0].extents[chain.shared[n][0]];
    let steps = |n: usize| ranges.typical(extent(n)).max(1);

    let mut options: Vec<(usize, i64)> = Vec::new();
    for n in (0..chain.shared.len()).filter(|&n| !has_borders(chain, n)) {
        let row = (0..=n).fold(largest, |bytes, axis| bytes / steps(axis) as f64);
        for share in [32.0, 16.0, 8.0, 4.0, 2.0] {
            let wanted = ((cache / share / row) as i64).min(steps(n));
            let dividing = (1..=wanted)
                .rev()
                .find(|band| *band == 1 || extent(n).fixed().is_some_and(|extent| extent % band == 0));
            let ragged = Some(wanted - wanted % if wanted < RAGGED_MULTIPLE { 1 } else { RAGGED_MULTIPLE });
            options.extend(dividing.into_iter().chain(ragged).filter(|band| *band > 0).map(|band| (n, band)));
        }
    }
    options.sort_unstable();
    options.dedup();
    let cost = |&(n, band): &(usize, i64)| {
        let even = band == 1 || extent(n).fixed().is_some_and(|extent| extent % band == 0);
        let tiles = (0..=n).map(|axis| steps(axis) as f64).product::<f64>() / band as f64;
        let mut reread = Vec::new();
        let mut cycles = 0.0;
        for (member, eval) in chain.evals.iter().enumerate() {
            let mut eval = Eval::clone(eval);
            (0..=n).for_each(|axis| {
                eval.extents[chain.shared[axis][member]] = Index::from(if axis == n { band } else { 1 })
            });
            cycles += backend.cycles(function, &eval, &ranges, spec);
            for load in eval.loads() {
                let uses =
                    |axis: usize| load.access.indices.iter().any(|index| index.uses_axis(chain.shared[axis][member]));
                let whole = bytes(function[load.access.object].bag);
                reread
                    .extend((!uses(n)).then(|| {
                        (0..n).filter(|&axis| uses(axis)).fold(whole, |part, axis| part / steps(axis) as f64)
                    }));
            }
        }
        let (reread, own) = (reread.iter().sum::<f64>(), 3.0 * largest / tiles);
        let each = cycles + moving(reread, reread + own) + moving(passing / tiles, own);
        // A rest runs on narrower tiles, and the last tile may leave a thread idle.
        let waste = if even { 0.0 } else { 0.02 + 0.3 * band as f64 / steps(n) as f64 } + 0.25 / tiles;
        (tiles >= LEAST_TILES).then_some((each * tiles * (1.0 + waste), n, band))
    };
    let (cycles, n, band) =
        options.par_iter().filter_map(cost).collect::<Vec<_>>().into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    let apart: f64 =
        chain.evals.iter().map(|eval| backend.cycles(function, eval, &ranges, spec) + MEETING_CYCLES).sum();
    let bands = (0..=n).map(|axis| (chain.shared[axis].clone(), if axis == n { band } else { 1 }));
    (cycles < apart + moving(passing, 3.0 * largest)).then(|| bands.collect())
}

/// Whether it is the innermost shared axis and a window is padded along it. Cutting it would move the borders to run
/// time.
fn has_borders(chain: &Chain, n: usize) -> bool {
    let guarded = |(eval, &axis): (&Eval, &usize)| {
        eval.loads().iter().flat_map(|load| &load.guards).any(|guard| guard.index.uses_axis(axis))
    };
    n + 1 == chain.shared.len() && chain.evals.iter().zip(&chain.shared[n]).any(guarded)
}
