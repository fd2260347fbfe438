//! The loop nests of a GPU. A block of threads runs a tile, whose locals are in shared memory. Contractions join a Group
//! only where one kernel computes the whole.

mod attention;
mod products;
mod rows;
mod split;
pub mod versions;

use std::ops::Range;

use coco::schedule::{MOST_READS, Nest};
use coco::spec::Spec;
use coco::{Eval, Function, Group, Ranges, Uses, Work};
use lowering::nest::Chain;

use crate::attention::Attention;
use crate::contraction::Contraction;
use crate::{Hardware, kernel};
use split::Splitter;

pub fn chains(function: &mut Function, uses: &Uses, longest: usize, spec: &Spec, hardware: &Hardware) -> Vec<Nest> {
    let (mut nests, mut is_taken) = (Vec::new(), vec![false; function.body.len()]);
    let mut splitter = Splitter::new(hardware);
    for start in 0..function.body.len() {
        let mut reads = 0;
        let free = (start..is_taken.len()).take(longest).take_while(|&at| {
            reads += function.body[at].reads(function).len();
            !is_taken[at] && reads <= MOST_READS
        });
        let positions = start..start + free.count();
        let fits = |nest: &Nest| nest.replaces.len() <= longest && nest.replaces.iter().all(|&at| !is_taken[at]);
        let nest = attention::nest(function, uses, start, hardware).filter(fits).or_else(|| {
            let side_by_side = products::side_by_side(function, positions.clone()).map(|tiling| tiling.group(function));
            match side_by_side.filter(|group| runs_as_one(function, group, hardware)) {
                Some(group) => Some(in_place_of(start, None, group)),
                None => from_reduction(function, uses, positions, spec, &mut splitter),
            }
        });
        nest.iter().flat_map(|nest| &nest.replaces).for_each(|&at| is_taken[at] = true);
        nests.extend(nest);
    }
    nests
}

/// The Group in place of as many instructions, after the work that it needs first.
fn in_place_of(start: usize, before: Option<Work>, group: Group) -> Nest {
    Nest {
        replaces: (start..start + group.evals.len()).collect(),
        works: before.into_iter().chain([Work::Group(group)]).collect(),
    }
}

/// A chain of rows. If its first Eval is split between blocks, the chain starts by combining their results.
fn from_reduction(
    function: &mut Function,
    uses: &Uses,
    positions: Range<usize>,
    spec: &Spec,
    splitter: &mut Splitter,
) -> Option<Nest> {
    let rows = |function: &Function, positions| rows::tiling(Chain::new(function, uses), positions, spec);
    let start = positions.clone().next()?;
    let Work::Eval(eval) = function.body[start].work.clone() else { return None };
    let joins_next = eval.is_contraction() && rows(function, start + 1..positions.end).is_some();
    let Some(split) = splitter.choose(function, &eval, joins_next) else {
        return Some(in_place_of(start, None, rows(function, positions)?.group(function)));
    };
    let (partial, combining) = split.write(function, &eval);
    function.body[start].work = Work::Eval(combining.clone());
    Some(match rows(function, positions) {
        Some(tiling) => in_place_of(start, Some(partial), tiling.group(function)),
        None => Nest { replaces: vec![start], works: vec![partial, Work::Eval(combining)] },
    })
}

/// Whether one kernel computes the Group's products as well as a kernel each would.
fn runs_as_one(function: &Function, group: &Group, hardware: &Hardware) -> bool {
    let outer = Ranges { tiles: group.tiles.clone(), ..function.ranges() };
    let evals: Vec<Eval> = group.evals.iter().map(|eval| lowering::arrange(function, eval, &outer)).collect();
    let tiled = evals.iter().filter(|eval| Contraction::of(function, eval, &outer, hardware).is_some()).count();
    Attention::of(function, &evals, &outer).is_some_and(|found| found.plan(function, hardware).is_some())
        || kernel::are_side_by_side(function, &evals, &outer) && [0, evals.len()].contains(&tiled)
}
