//! The Groups of a GPU. A tile is one row, a block of threads runs it, and its locals are in shared memory.
//! Contractions join a Group only where one kernel computes the whole.

mod products;
mod rows;

use coco::schedule::Nest;
use coco::spec::Spec;
use coco::{Eval, Function, Group, Ranges, Uses, Work};
use lowering::nest::Chain;

use crate::attention::Attention;
use crate::{Hardware, Settings, kernel};

pub fn nests(function: &mut Function, uses: &Uses, longest: usize, spec: &Spec) -> Vec<Nest> {
    let (mut nests, mut start) = (Vec::new(), 0);
    while start < function.body.len() {
        let mut reads = 0;
        let fit = function.body[start..].iter().take(longest).take_while(|instr| {
            reads += instr.reads(function).len();
            reads <= coco::schedule::MOST_READS
        });
        let positions = start..start + fit.count();
        let offers = [
            products::chained(Chain::new(function, uses), positions.clone()),
            products::side_by_side(function, positions.clone()),
        ];
        let plain = rows::tiling(Chain::new(function, uses), positions, spec);
        let whole = offers
            .iter()
            .flatten()
            .find_map(|tiling| Some(tiling.group(function)).filter(|group| runs_as_one(function, group, spec)));
        let group = whole.or_else(|| plain.map(|tiling| tiling.group(function)));
        let end = start + group.as_ref().map_or(1, |group| group.evals.len());
        nests.extend(group.map(|group| Nest { replaces: (start..end).collect(), works: vec![Work::Group(group)] }));
        start = end;
    }
    nests
}

/// Whether one kernel computes the Group's contractions as well as a kernel each would.
fn runs_as_one(function: &Function, group: &Group, spec: &Spec) -> bool {
    let outer = Ranges { tiles: group.tiles.clone(), ..function.ranges() };
    let evals: Vec<Eval> = group.evals.iter().map(|eval| lowering::arrange(function, eval, &outer)).collect();
    let hardware = Hardware::new(spec, Settings::default());
    Attention::of(function, &evals, &outer).is_some_and(|found| found.plan(function, &hardware).is_some())
        || kernel::side_by_side(function, &evals, &outer, &hardware).is_some()
}
