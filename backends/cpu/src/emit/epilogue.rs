//! The end of a tile: its sums pass through the epilogue, and are stored.

use coco::expr::{Form, Guard};
use coco::{Expr, Index};
use lowering::{Builder, Ramp, Values};
use mim::phases::CHAINS;
use mim::{BufferId, Node, Stmt, ValueType};

use super::tile::Tiler;

/// A tile's sums on the stack.
pub struct Stacked {
    pub rows: usize,
    /// The sums from one row to the next.
    pub pitch: i64,
    /// Whether they were summed from zero.
    pub lacks_first_value: bool,
}

impl<'a> Tiler<'a> {
    /// Finishes the ramps of so many rows, given the accumulators at each.
    pub fn finish(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        sums: &[Vec<Node>],
        rows: usize,
        holding: &[&'a Guard],
    ) {
        let is_polynomial = |part: &Expr| matches!(part.form(), Form::Apply(op, _) if op.is_transcendental());
        let (is_long, across) = (self.eval.value.parts().into_iter().any(is_polynomial), ramps.len() / rows);
        // A polynomial needs the registers that the sums are in.
        if is_long && let [sum] = sums[0][..] {
            let ty = builder.kernel.nodes.ty(sum);
            let fits = ramps.len() * ty.lanes as usize * ty.element.bytes() <= self.stack_bytes;
            if fits && rows / rows_together(across) > 1 {
                for (n, sum) in (0..).zip(sums) {
                    let offset = builder.kernel.nodes.int(n * i64::from(ty.lanes));
                    builder.push(Stmt::Store { buffer: BufferId::STACK, offset, value: sum[0] });
                }
                let stacked = Stacked { rows, pitch: across as i64 * i64::from(ty.lanes), lacks_first_value: false };
                return self.finish_from_stack(builder, ramps, stacked, holding);
            }
        }
        let mut values = Values::new(builder, &self.analysis, holding);
        if let Some((axis, _)) = self.schedule.rows
            && rows > 1
            && across == 1
            && ramps[0].count > 2
            && self.eval.accumulators.is_empty()
        {
            let column: Vec<&Ramp> = ramps.iter().collect();
            self.eval.value.parts().into_iter().for_each(|part| _ = values.transpose(part, &column, axis));
        }
        self.store(&mut values, ramps, sums, if is_long { CHAINS } else { 1 });
    }

    /// A loop finishes a few rows in each trip.
    pub fn finish_from_stack(&self, builder: &mut Builder, ramps: &[Ramp], stacked: Stacked, holding: &[&'a Guard]) {
        let ty = ValueType { element: self.eval.accumulators[0].init.ty(), lanes: ramps[0].lanes };
        let across = ramps.len() / stacked.rows;
        let height = rows_together(across).min(stacked.rows);
        let trip = |builder: &mut Builder, trip: Index, ramps: &[Ramp]| {
            let (mut values, mut ramps) = (Values::new(builder, &self.analysis, holding), ramps.to_vec());
            let (first, mut sums) = (trip * height as i64, Vec::new());
            for (n, ramp) in ramps.iter_mut().enumerate() {
                *ramp = self.below(ramp, &first);
                let place = (&first + (n / across) as i64) * stacked.pitch + (n % across) as i64 * i64::from(ty.lanes);
                let sum = values.read(BufferId::STACK, place, ty, None);
                sums.push(if stacked.lacks_first_value {
                    self.with_first_value(&mut values, ramp, sum)
                } else {
                    vec![sum]
                });
            }
            self.store(&mut values, &ramps, &sums, CHAINS);
        };
        let (trips, count) = (Index::from((stacked.rows / height) as i64), height * across);
        builder.repeat(&trips, 1, |builder, n| trip(builder, n, &ramps[..count]));
        trip(builder, trips, &ramps[..ramps.len() % count]);
    }

    /// Puts so many stores next to each other, whose values `interleave` then computes side by side.
    fn store(&self, values: &mut Values<'a, '_>, ramps: &[Ramp], sums: &[Vec<Node>], together: usize) {
        for (ramps, sums) in ramps.chunks(together).zip(sums.chunks(together)) {
            let cells = || ramps.iter().zip(sums);
            let results: Vec<Node> = cells().map(|(ramp, accs)| values.vector(&self.eval.value, ramp, accs)).collect();
            cells().zip(results).for_each(|((ramp, accs), value)| values.store(self.eval, ramp, accs, value));
        }
    }
}

/// The rows of so many vectors each that make enough chains to interleave.
fn rows_together(across: usize) -> usize {
    (CHAINS / across).max(1)
}
