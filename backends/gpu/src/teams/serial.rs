//! Code for results that one thread computes by itself, running their reductions in order.

use coco::index::map;
use coco::{Eval, Index};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Node, RegisterId, Stmt};

use super::LONGEST_WINDOW;
use crate::block::unrolled;

/// The unroll factor of a reduction that is too long to unroll fully.
const COPIES: i64 = 4;

struct ReductionLoop<'a, 'b> {
    eval: &'a Eval,
    analysis: &'b EvalAnalysis<'a>,
    /// Each ramp, with its accumulators.
    cells: Vec<(&'b Ramp, Vec<RegisterId>)>,
}

/// Computes and stores the Eval at these ramps. Several ramps need a rectangular Eval.
pub fn serial<'a>(builder: &mut Builder, eval: &'a Eval, analysis: &EvalAnalysis<'a>, ramps: &[Ramp]) {
    // A ramp needs an axis, so a scalar Eval gets a dummy one.
    let padded = [Ramp::new(vec![Index::ZERO], 0, 1)];
    let finishing = if eval.extents.is_empty() { &padded } else { ramps };
    let mut values = Values::new(builder, analysis, &[]);
    let mut cells = Vec::new();
    for (ramp, last) in ramps.iter().zip(finishing) {
        let firsts: Vec<Node> = eval.accumulators.iter().map(|each| values.vector(&each.init, last, &[])).collect();
        cells.push((ramp, firsts.into_iter().map(|first| values.builder.register(first)).collect()));
    }
    let reduction = ReductionLoop { eval, analysis, cells };
    if !eval.accumulators.is_empty() {
        reduction.write(builder, &[]);
    }
    let mut values = Values::new(builder, analysis, &[]);
    for ((_, registers), ramp) in reduction.cells.iter().zip(finishing) {
        let accs: Vec<Node> = registers.iter().map(|&register| values.builder.get(register)).collect();
        let value = values.vector(&eval.value, ramp, &accs);
        values.store(eval, ramp, &accs, value);
    }
}

impl ReductionLoop<'_, '_> {
    /// Emits the loops over the reduction axes that follow those given in `outer`.
    fn write(&self, builder: &mut Builder, outer: &[Index]) {
        let (origin, rest) = ([&self.cells[0].0.coordinates, outer].concat(), &self.eval.reduction[outer.len()..]);
        let at = |inner: &[Index]| [outer, inner].concat();
        match (Index::product(rest).fixed(), rest) {
            (Some(count @ ..=LONGEST_WINDOW), _) => {
                self.update(builder, (0..count).map(|step| at(&map::unflatten(&step.into(), rest))));
            }
            (_, [last]) => unrolled(builder, &last.at(&origin).greater(0), COPIES, |builder, steps| {
                self.update(builder, steps.chunks(1).map(at));
            }),
            _ => builder.repeat(&rest[0].at(&origin), 1, |builder, step| self.write(builder, &at(&[step]))),
        }
    }

    fn update(&self, builder: &mut Builder, steps: impl Iterator<Item = Vec<Index>>) {
        let mut values = Values::new(builder, self.analysis, &[]);
        for step in steps {
            for (ramp, registers) in &self.cells {
                let mut coordinates = [&ramp.coordinates[..], &step].concat();
                coordinates.resize(coordinates.len().max(1), Index::ZERO);
                let ramp = Ramp { coordinates, ..**ramp };
                let old: Vec<Node> = registers.iter().map(|&register| values.builder.get(register)).collect();
                let new: Vec<Node> =
                    self.eval.accumulators.iter().map(|each| values.vector(&each.update, &ramp, &old)).collect();
                for (&register, value) in registers.iter().zip(new) {
                    values.builder.push(Stmt::Set { register, value });
                }
            }
        }
    }
}
