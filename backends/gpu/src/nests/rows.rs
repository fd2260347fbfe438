//! Choosing a GPU's tile: one row, if a block of threads finishes it in less time than further launches would take.

use std::ops::Range;

use coco::Index;
use coco::spec::Spec;
use lowering::nest::{Chain, Tiling, bag_axis};

/// The most steps of one Eval in a row. Past it, spreading the Eval over the whole GPU wins the launch back.
const MOST_STEPS: f64 = 8192.0;

/// Shorter rows leave most of a warp idle, which matters only if there are more than `FEW_ROWS`.
const LEAST_STEPS: f64 = 16.0;
const FEW_ROWS: f64 = 2048.0;

/// With more, too few rows would share a multiprocessor.
const MOST_LOCAL_BYTES: i64 = 32 << 10;

/// Extends the empty chain by the first of these instructions. `None` if they run better as they are.
pub fn tiling(mut chain: Chain, positions: Range<usize>, spec: &Spec) -> Option<Tiling> {
    let (function, mut best) = (chain.function, None);
    let ranges = function.ranges();
    for position in positions {
        let evals = function.body[position].evals();
        if chain.extend(position).is_none() || evals.iter().any(|eval| eval.is_contraction() || !eval.is_rectangular())
        {
            break;
        }
        let steps = chain.evals.iter().map(|eval| ranges.typical(&Index::product(&eval.axes())) as f64 / chain.rows());
        let steps = steps.fold(0.0, f64::max);
        if steps > MOST_STEPS {
            break;
        }
        if chain.evals.len() > 1 && (steps >= LEAST_STEPS || chain.rows() <= FEW_ROWS) {
            best = Some(chain.clone());
        }
    }
    let (chain, mut room) = (best?, MOST_LOCAL_BYTES.min(i64::from(spec.shared_bytes()) / 2));
    // What does not fit in shared memory stays where it is.
    let fits = |&n: &usize| {
        let (mut row, store) = (function[chain.written(n)].clone(), &chain.evals[n].store);
        chain
            .shared
            .iter()
            .filter_map(|shared| bag_axis(function, store, shared.axes[n]))
            .for_each(|at| row.shape[at] = Index::ONE);
        let bytes = ranges.bounds(&row.bytes()).1;
        (bytes <= room).then(|| room -= bytes).is_some()
    };
    let locals = chain.locals().into_iter().filter(fits).collect();
    chain.tiling(chain.shared.len(), None, locals)
}
