//! The end of a tile: its sums pass through the epilogue, and are stored.

use coco::expr::{Form, Guard};
use coco::{Expr, Index};
use lowering::{Builder, Ramp, Values};
use mim::phases::CHAINS;
use mim::{BufferId, Node, Stmt};

use super::tile::Tiler;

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
        if is_long && let (Some((axis, _)), [sum]) = (self.schedule.rows, &sums[0][..]) {
            let (ty, height) = (builder.kernel.nodes.ty(*sum), (CHAINS / across).max(1));
            let fits = ramps.len() * ty.lanes as usize * ty.element.bytes() <= self.stack_bytes;
            if fits && rows / height > 1 {
                return self.finish_from_stack(builder, ramps, sums, (axis, height), height * across, holding);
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

    /// A polynomial needs the registers that the sums are in. So they wait on the stack, and a loop finishes `height`
    /// rows along the axis in each trip.
    fn finish_from_stack(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        sums: &[Vec<Node>],
        (axis, height): (usize, usize),
        count: usize,
        holding: &[&'a Guard],
    ) {
        let ty = builder.kernel.nodes.ty(sums[0][0]);
        let place = |n: Index| n * i64::from(ty.lanes);
        for (n, sum) in (0..).zip(sums) {
            let offset = builder.index(&place(n.into()));
            builder.push(Stmt::Store { buffer: BufferId::STACK, offset, value: sum[0] });
        }
        let trip = |builder: &mut Builder, trip: Index, ramps: &[Ramp]| {
            let (mut values, mut ramps) = (Values::new(builder, &self.analysis, holding), ramps.to_vec());
            ramps.iter_mut().for_each(|it| it.coordinates[axis] = &it.coordinates[axis] + &trip * height as i64);
            let read = |n| vec![values.read(BufferId::STACK, place(&trip * count as i64 + n), ty, None)];
            let sums: Vec<_> = (0..ramps.len() as i64).map(read).collect();
            self.store(&mut values, &ramps, &sums, CHAINS);
        };
        let trips = Index::from((ramps.len() / count) as i64);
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
