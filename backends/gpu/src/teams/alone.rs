//! One thread's results, each from its whole reduction in order.

use coco::index::map;
use coco::{Eval, Index};
use lowering::{Builder, Facts, Spot, Values};
use mim::{Node, RegisterId, Stmt};

use super::LONGEST_WINDOW;
use crate::block::unrolled;

/// How many steps of a longer reduction share a trip of its loop.
const COPIES: i64 = 4;

struct Walk<'a, 'b> {
    eval: &'a Eval,
    facts: &'b Facts<'a>,
    /// Each spot, with its accumulators.
    cells: Vec<(&'b Spot, Vec<RegisterId>)>,
}

/// Computes and stores the Eval at these spots. If there are several, it is boxed.
pub fn alone<'a>(builder: &mut Builder, eval: &'a Eval, facts: &Facts<'a>, spots: &[Spot]) {
    // An Eval without axes has none to put its one lane along.
    let padded = [Spot::new(vec![Index::ZERO], 0, 1)];
    let finishing = if eval.extents.is_empty() { &padded } else { spots };
    let mut values = Values::new(builder, facts, &[]);
    let mut cells = Vec::new();
    for (spot, last) in spots.iter().zip(finishing) {
        let firsts: Vec<Node> = eval.accumulators.iter().map(|each| values.vector(&each.init, last, &[])).collect();
        cells.push((spot, firsts.into_iter().map(|first| values.builder.register(first)).collect()));
    }
    let walk = Walk { eval, facts, cells };
    if !eval.accumulators.is_empty() {
        walk.from(builder, &[]);
    }
    let mut values = Values::new(builder, facts, &[]);
    for ((_, registers), spot) in walk.cells.iter().zip(finishing) {
        let accs: Vec<Node> = registers.iter().map(|&register| values.builder.get(register)).collect();
        let value = values.vector(&eval.value, spot, &accs);
        values.store(eval, spot, &accs, value);
    }
}

impl Walk<'_, '_> {
    /// Runs the axes of the reduction that `outer` has not yet fixed.
    fn from(&self, builder: &mut Builder, outer: &[Index]) {
        let (origin, rest) = ([&self.cells[0].0.coordinates, outer].concat(), &self.eval.reduction[outer.len()..]);
        let at = |inner: &[Index]| [outer, inner].concat();
        match (Index::product(rest).fixed(), rest) {
            (Some(count @ ..=LONGEST_WINDOW), _) => {
                self.update(builder, (0..count).map(|step| at(&map::unflatten(&step.into(), rest))));
            }
            (_, [last]) => unrolled(builder, &last.at(&origin).greater(0), COPIES, |builder, steps| {
                self.update(builder, steps.chunks(1).map(at));
            }),
            _ => builder.repeat(&rest[0].at(&origin), 1, |builder, step| self.from(builder, &at(&[step]))),
        }
    }

    fn update(&self, builder: &mut Builder, steps: impl Iterator<Item = Vec<Index>>) {
        let mut values = Values::new(builder, self.facts, &[]);
        for step in steps {
            for (spot, registers) in &self.cells {
                let mut coordinates = [&spot.coordinates[..], &step].concat();
                coordinates.resize(coordinates.len().max(1), Index::ZERO);
                let spot = Spot { coordinates, ..**spot };
                let old: Vec<Node> = registers.iter().map(|&register| values.builder.get(register)).collect();
                let new: Vec<Node> =
                    self.eval.accumulators.iter().map(|each| values.vector(&each.update, &spot, &old)).collect();
                for (&register, value) in registers.iter().zip(new) {
                    values.builder.push(Stmt::Set { register, value });
                }
            }
        }
    }
}
