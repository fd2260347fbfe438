//! Reductions whose registers do not hold one result in each lane, so that their sums are rearranged at the end.

use coco::expr::Guard;
use coco::{Index, Op, Scalar};
use lowering::{Builder, Ramp, Values};
use mim::Node;

use super::{Accumulators, Reduction, Tiler};

impl<'a> Tiler<'a> {
    /// The sums at each ramp, where each lies in a scalar until the reduction ends.
    pub(super) fn accumulate_in_scalars(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        holding: &[&'a Guard],
    ) -> Vec<Vec<Node>> {
        let points = Vec::from_iter(ramps.iter().flat_map(|ramp| (0..ramp.count).map(|lane| ramp.lane(lane))));
        let mut sums = self.accumulate(builder, &points, holding).into_iter().flatten();
        let vector = |ramp: &Ramp| {
            let mut lanes: Vec<Node> = sums.by_ref().take(ramp.count as usize).collect();
            lanes.resize(ramp.lanes as usize, lanes[0]);
            vec![builder.kernel.nodes.build(lanes)]
        };
        ramps.iter().map(vector).collect()
    }

    /// The sums at each ramp, where each lies in so many neighbouring lanes until the reduction ends.
    pub(super) fn accumulate_in_parts(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        parts: i64,
        holding: &[&'a Guard],
    ) -> Vec<Vec<Node>> {
        let (columns, init) = (self.lanes / parts, &self.eval.accumulators[0].init);
        let zero = builder.kernel.nodes.constant(Scalar::zero(init.ty()), self.lanes as u32);
        let mut cells = Vec::new();
        for (ramp, first) in ramps.iter().flat_map(|it| (0..it.count).step_by(columns as usize).map(move |n| (it, n))) {
            let ramp = Ramp { count: columns.min(ramp.count - first), lanes: columns as u32, ..ramp.lane(first) };
            cells.push(Accumulators { ramp, rows: 1, registers: vec![builder.register(zero)] });
        }
        self.reduce(builder, &cells, holding);
        // All the rows' sums are combined as one list, so that every instruction has whole vectors.
        let combine = |cells: &[Accumulators]| {
            let mut partials: Vec<Node> = cells.iter().map(|cell| builder.get(cell.registers[0])).collect();
            partials.resize(parts as usize, zero);
            combine_lanes(builder, Op::Add, partials, parts)
        };
        let (totals, mut first): (Vec<Node>, i64) = (cells.chunks(parts as usize).map(combine).collect(), 0);
        let sum = |ramp: &Ramp| {
            let [low, high] = [first, first + ramp.count - 1].map(|lane| totals[(lane / self.lanes) as usize]);
            let picks = (0..ramp.lanes.into()).map(|n: i64| (n < ramp.count).then(|| (first % self.lanes + n) as u32));
            let total = builder.kernel.nodes.permute(low, high, picks.collect());
            first += (ramp.count + columns - 1) / columns * columns;
            self.with_first_value(&mut Values::new(builder, &self.analysis, holding), ramp, total)
        };
        ramps.iter().map(sum).collect()
    }

    /// The sums at each ramp, where a vector holds two rows by two columns until the reduction ends.
    pub(super) fn accumulate_in_squares(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        [rows, width]: [i64; 2],
        holding: &[&'a Guard],
    ) -> Vec<Vec<Node>> {
        let zero = builder.kernel.nodes.constant(Scalar::zero(self.eval.accumulators[0].init.ty()), 4);
        let (across, pairs, mut cells) = (ramps.len() / rows as usize, (rows + 1) / 2, Vec::new());
        // Column by column, so that the weights pass through few registers.
        for (column, row) in (0..width).step_by(2).flat_map(|column| (0..pairs).map(move |pair| (column, 2 * pair))) {
            let ramp = Ramp { count: (width - column).min(2), lanes: 2, ..ramps[row as usize * across].lane(column) };
            cells.push(Accumulators { ramp, rows: (rows - row).min(2), registers: vec![builder.register(zero)] });
        }
        self.reduce(builder, &cells, holding);
        let squares: Vec<Node> = cells.iter().map(|cell| builder.get(cell.registers[0])).collect();
        let sum = |(n, ramp): (usize, &Ramp)| {
            let (row, first) = ((n / across) as i64, (n % across) as i64 * self.lanes);
            let [low, high] =
                [first, first + ramp.count - 1].map(|column| squares[(column / 2 * pairs + row / 2) as usize]);
            let picks = (0..ramp.lanes).map(|lane| Some(lane / 2 * 4 + row as u32 % 2 * 2 + lane % 2));
            let total = builder.kernel.nodes.permute(low, high, picks.collect());
            self.with_first_value(&mut Values::new(builder, &self.analysis, holding), ramp, total)
        };
        ramps.iter().enumerate().map(sum).collect()
    }

    /// The reduction's results at the ramps, each from a vector of partial results along the last axis.
    pub(super) fn dots(&self, builder: &mut Builder, ramps: &[Ramp], holding: &[&'a Guard]) -> Vec<Vec<Node>> {
        let (op, term) = self.eval.fold().expect("only a fold is scheduled as a dot product");
        let (length, outer) = self.eval.reduction.split_last().expect("a dot product has an axis");
        let lanes =
            length.fixed().map_or(self.lanes, |length| self.lanes.min((length as u64).next_power_of_two() as i64));
        let identity = builder.kernel.nodes.constant(op.identity(term.ty()).expect("a fold has one"), lanes as u32);
        let points = ramps.iter().flat_map(|ramp| (0..ramp.count).map(|lane| ramp.lane(lane)));
        let cells: Vec<_> =
            points.map(|ramp| Accumulators { ramp, rows: 1, registers: vec![builder.register(identity)] }).collect();
        let (whole, rest) = (length / lanes, length % lanes);
        let tail = rest.fixed().map_or((rest.clone(), 1), |rest| (Index::from(rest.min(1)), rest));
        for (start, (steps, count)) in [(Index::ZERO, (whole.clone(), lanes)), (whole * lanes, tail)] {
            if !steps.is(0) {
                let extents = [outer, &[steps]].concat();
                self.walk(builder, &Reduction { cells: &cells, extents, along: Some((start, count)) }, &[], holding);
            }
        }
        let mut cells = cells.iter();
        let result = |ramp: &Ramp| {
            let own = cells.by_ref().take(ramp.count as usize);
            let mut partials: Vec<Node> = own.map(|cell| builder.get(cell.registers[0])).collect();
            partials.resize(ramp.lanes as usize, identity);
            let total = combine_lanes(builder, op, partials, lanes);
            let init = Values::new(builder, &self.analysis, holding).vector(&self.eval.accumulators[0].init, ramp, &[]);
            vec![builder.apply(op, &[init, total])]
        };
        ramps.iter().map(result).collect()
    }
}

/// Folds each run of so many neighbouring lanes into one, through all the vectors in order.
fn combine_lanes(builder: &mut Builder, op: Op, mut partials: Vec<Node>, lanes: i64) -> Node {
    // Each round halves the lanes: of two vectors into one while there are several, and then within one.
    for _ in 0..lanes.ilog2() {
        let combine = |pair: &[Node]| {
            let nodes = &mut builder.kernel.nodes;
            let count = nodes.ty(pair[0]).lanes * pair.len() as u32;
            let half = |odd| nodes.permute(pair[0], pair[pair.len() - 1], (odd..count).step_by(2).map(Some).collect());
            let halves = [0, 1].map(half);
            builder.apply(op, &halves)
        };
        partials = partials.chunks(2).map(combine).collect();
    }
    builder.join(partials)
}
