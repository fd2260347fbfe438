//! Attention in blocks of keys, which are read where they lie. A block that a mask hides is skipped.
//!
//! Many queries run through the blocks with a `running` softmax. A few have the blocks `split` among the threads.

mod running;

use coco::schedule::Nest;
use coco::spec::Spec;
use coco::{Function, Index, Uses};
use lowering::nest::at_least;
use lowering::nest::attention::pattern::{Attention, SCORES};
use lowering::nest::attention::split::Split;

use crate::plan::machine::Machine;

/// The queries in a band. Each key is read from a distant cache once for so many products.
const BAND: i64 = 64;
/// The share of the level 2 cache for a block's scores. Its keys and values take about as much each.
const SCORES_SHARE: f64 = 1.0 / 16.0;
/// The most keys in a block where a mask may hide it. Smaller blocks follow a causal mask's diagonal more closely.
const MOST_MASKED: i64 = 128;
/// The most heads that share a block of keys. More would not fit one register tile.
const MOST_SHARING: i64 = 16;

pub fn nests(function: &mut Function, uses: &Uses, spec: &Spec) -> Vec<Nest> {
    let found: Vec<_> = (0..function.body.len()).filter_map(|at| Attention::at(function, uses, at)).collect();
    let (lanes, mut nests) = (i64::from(spec.vector_bits() / 32), Vec::<Nest>::new());
    let fitting = ((Machine::new(spec).caches[1] * SCORES_SHARE) as i64 / 4 / BAND).max(4);
    // Fewer queries would leave most lanes idle.
    let least = lanes / 2;
    for attention in found {
        let (Attention { tiling, queries, .. }, count) = (&attention, attention.query_count());
        let (fewest, most) = function.ranges().bounds(&count);
        let is_taken = |nest: &Nest| nest.replaces.iter().any(|position| tiling.positions.contains(position));
        // Where one block holds all the keys, a chain keeps the scores as near, and needs no transposing.
        let keys = tiling.evals[SCORES].extents[attention.key_axis].fixed();
        let is_short = (fewest == most || most < least) && keys.is_some_and(|keys| keys <= fitting);
        if is_short || nests.iter().any(is_taken) {
            continue;
        }
        let (is_many, mut works) = ((fewest < least && most >= least).then(|| at_least(&count, least)), Vec::new());
        if let Some(cut) = queries.filter(|_| most >= least) {
            works.extend(running::write(function, &attention, (cut, lanes), is_many.clone(), fitting));
        }
        if fewest < least {
            let few = is_many.map(|is_many| (Index::ONE - is_many, least - 1));
            let split = Split { keys: fitting.min(MOST_MASKED), most_sharing: MOST_SHARING, prepares: true };
            works.extend(split.write(function, &attention, few));
        }
        nests.push(Nest { replaces: tiling.positions.clone(), works });
    }
    nests
}
