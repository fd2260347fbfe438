//! The loop nests of a GPU. A block of threads runs a tile, whose locals are in shared memory. Contractions join a Group
//! only where one kernel computes the whole.

mod attention;
mod products;
mod rows;
pub mod versions;

use coco::schedule::{MOST_READS, Nest};
use coco::spec::Spec;
use coco::{Eval, Function, Group, Ranges, Uses, Work};
use lowering::nest::Chain;

use crate::attention::Attention;
use crate::{Hardware, Settings, kernel};

pub fn chains(function: &mut Function, uses: &Uses, longest: usize, spec: &Spec) -> Vec<Nest> {
    let (mut nests, mut is_taken) = (Vec::new(), vec![false; function.body.len()]);
    for start in 0..function.body.len() {
        let mut reads = 0;
        let free = (start..is_taken.len()).take(longest).take_while(|&at| {
            reads += function.body[at].reads(function).len();
            !is_taken[at] && reads <= MOST_READS
        });
        let positions = start..start + free.count();
        let fits = |nest: &Nest| nest.replaces.len() <= longest && nest.replaces.iter().all(|&at| !is_taken[at]);
        let nest = attention::nest(function, uses, start, spec).filter(fits).or_else(|| {
            let side_by_side = products::side_by_side(function, positions.clone()).map(|tiling| tiling.group(function));
            let group = side_by_side
                .filter(|group| runs_as_one(function, group, spec))
                .or_else(|| Some(rows::tiling(Chain::new(function, uses), positions, spec)?.group(function)))?;
            Some(Nest { replaces: (start..start + group.evals.len()).collect(), works: vec![Work::Group(group)] })
        });
        nest.iter().flat_map(|nest| &nest.replaces).for_each(|&at| is_taken[at] = true);
        nests.extend(nest);
    }
    nests
}

/// Whether one kernel computes the Group's contractions as well as a kernel each would.
fn runs_as_one(function: &Function, group: &Group, spec: &Spec) -> bool {
    let outer = Ranges { tiles: group.tiles.clone(), ..function.ranges() };
    let evals: Vec<Eval> = group.evals.iter().map(|eval| lowering::arrange(function, eval, &outer)).collect();
    let hardware = Hardware::new(spec, Settings::default());
    Attention::of(function, &evals, &outer).is_some_and(|found| found.plan(function, &hardware).is_some())
        || kernel::contractions(function, &evals, &outer, &hardware).is_some()
}
