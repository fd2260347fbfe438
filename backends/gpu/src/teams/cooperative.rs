//! Code for a reduction that a team's threads share. Partial results combine in a fixed order, so results are
//! deterministic.

use coco::{Index, Op, Scalar, Type};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Barrier, Node, Stmt, ValueType, WARP, Warp};

use super::{STEPS_AT_ONCE, Teams};
use crate::block::{
    Block, clamped, delinearise, fold, in_bounds, in_runs, load_shared, store_shared, warp_op, when_in_bounds,
};
use crate::products::{self, Factor};

impl<'a> Teams<'a> {
    /// The difference in thread index between consecutive members of a team.
    fn spacing(&self, threads: i64) -> i64 {
        if self.along_reduction { 1 } else { threads / self.size }
    }

    /// How many of a team's threads one warp has.
    fn in_one_warp(&self, threads: i64) -> i64 {
        (WARP / self.spacing(threads)).clamp(1, self.size)
    }

    pub fn shared_bytes(&self, threads: i64) -> i64 {
        match self.eval.fold() {
            Some((_, term)) if self.in_one_warp(threads) < self.size => {
                threads / self.in_one_warp(threads) * self.results() * term.ty().bytes() as i64
            }
            _ => 0,
        }
    }

    /// The teams of several rounds load before any combines, so that their loads overlap.
    pub(super) fn cooperative(
        &self,
        builder: &mut Builder,
        analysis: &EvalAnalysis<'a>,
        block: &Block,
        rounds: &[Index],
    ) {
        let (teams, thread) = (block.threads / self.size, &block.thread);
        let (team, member) = if self.along_reduction {
            (thread / self.size, thread % self.size)
        } else {
            (thread % teams, thread / teams)
        };
        let start = |round: &Index| {
            // Teams past the end still take part in shuffles and barriers, but store nothing.
            let number = round * teams + &team;
            let ramp = self.ramps(builder, &clamped(builder, &number, &self.count())).remove(0);
            (self.partial(builder, analysis, &ramp, &member), ramp, number)
        };
        for (partial, ramp, number) in rounds.iter().map(start).collect::<Vec<_>>() {
            self.combine(builder, analysis, block, (partial, ramp), [&team, &member, &number]);
        }
    }

    fn combine(
        &self,
        builder: &mut Builder,
        analysis: &EvalAnalysis<'a>,
        block: &Block,
        (mut partial, ramp): (Node, Ramp),
        [team, member, number]: [&Index; 3],
    ) {
        let (op, term) = self.eval.fold().expect("only a fold is split");
        let (teams, count, ty) = (block.threads / self.size, self.count(), term.ty());
        let (spacing, neighbours) = (self.spacing(block.threads), self.in_one_warp(block.threads));
        for distance in (0..neighbours.ilog2()).map(|bit| (spacing as u32) << bit) {
            let exchange = |lane| {
                let own = builder.kernel.nodes.lane(partial, lane);
                warp_op(builder, Warp::Exchange(distance), &[own], ValueType { element: ty, lanes: 1 })
            };
            let others = (0..ramp.lanes).map(exchange).collect();
            let others = builder.kernel.nodes.build(others);
            partial = builder.apply(op, &[partial, others]);
        }
        let warps = self.size / neighbours;
        let slot = |warp: Index| (warp * teams + team) * ramp.count + block.free / ty.bytes() as i64;
        if warps > 1 {
            when_in_bounds(builder, &[(&(member % neighbours), &Index::ONE)], |builder| {
                store_shared(builder, &slot(member / neighbours), partial);
            });
            builder.push(Stmt::Barrier(Barrier::Block));
        }
        when_in_bounds(builder, &[(member, &Index::ONE), (number, &count)], |builder| {
            for warp in 1..warps {
                let other = load_shared(builder, &slot(warp.into()), ty, ramp.count);
                partial = builder.apply(op, &[partial, other]);
            }
            let mut values = Values::new(builder, analysis, &[]);
            let first = values.vector(&self.eval.accumulators[0].init, &ramp, &[]);
            let accs = [values.builder.apply(op, &[first, partial])];
            let value = values.vector(&self.eval.value, &ramp, &accs);
            values.store(self.eval, &ramp, &accs, value);
        });
    }

    /// The factors, if they are bytes that `dp4a` can take four at a time.
    fn bytes(&self) -> Option<[Factor<'a>; 2]> {
        products::factors(self.eval, false)
            .filter(|[a, _]| a.ty.bytes() == 1 && self.along_reduction && self.width >= 4)
    }

    /// One thread's partial result.
    fn partial(&self, builder: &mut Builder, analysis: &EvalAnalysis<'a>, results: &Ramp, member: &Index) -> Node {
        let (op, term) = self.eval.fold().expect("only a fold is split");
        let run = if self.along_reduction { self.width } else { 1 };
        let steps = Index::product(&in_runs(&self.eval.reduction, run));
        let identity: Scalar = op.identity(term.ty()).expect("a fold has one");
        let lanes = if self.bytes().is_some() { self.width / 4 } else { self.width } as u32;
        let identity = builder.kernel.nodes.constant(identity, lanes);
        let register = builder.register(identity);
        let take = |builder: &mut Builder, first: Index, count: i64, are_whole: bool| {
            let mut values = Values::new(builder, analysis, &[]);
            for turn in 0..count {
                let (mut number, mut is_wanted) = ((&first + turn) * self.size + member, None);
                if !are_whole {
                    is_wanted = in_bounds(values.builder, &[(&number, &steps)]);
                    number = clamped(values.builder, &number, &steps);
                }
                let step = delinearise(values.builder, &number, &self.eval.reduction, run);
                let coordinates = [&results.coordinates[..], &step].concat();
                let axis = if self.along_reduction { coordinates.len() - 1 } else { results.axis };
                let old = values.builder.get(register);
                let new = self.step(&mut values, &Ramp::new(coordinates, axis, self.width), old);
                let value = is_wanted.map_or(new, |is_wanted| values.builder.apply(Op::Select, &[is_wanted, new, old]));
                values.builder.push(Stmt::Set { register, value });
            }
        };
        let (trips, rest) = (&steps / (self.size * STEPS_AT_ONCE), &steps % (self.size * STEPS_AT_ONCE));
        builder.repeat(&trips, 1, |builder, trip| take(builder, trip * STEPS_AT_ONCE, STEPS_AT_ONCE, true));
        // Steps past the end repeat the last and are dropped. Without branches, all their loads travel together.
        let turns = builder.ranges.bounds(&rest.lesser(&steps).div_ceil(self.size)).1.min(STEPS_AT_ONCE);
        when_in_bounds(builder, &[(&Index::ZERO, &rest)], |builder| take(builder, trips * STEPS_AT_ONCE, turns, false));
        let partial = builder.get(register);
        if !self.along_reduction {
            return partial;
        }
        let lanes: Vec<Node> = (0..lanes).map(|lane| builder.kernel.nodes.lane(partial, lane)).collect();
        fold(builder, op, lanes)
    }

    fn step(&self, values: &mut Values<'a, '_>, ramp: &Ramp, old: Node) -> Node {
        match self.bytes() {
            Some(factors) => {
                let words = factors.map(|Factor { expr, ty }| {
                    let bytes = values.vector(expr, ramp, &[]);
                    let bytes = values.builder.apply(Op::Cast(ty), &[bytes]);
                    values.builder.kernel.nodes.words(bytes)
                });
                let types: [Type; 2] = factors.map(|factor| factor.ty);
                products::add_product(values.builder, types, words, old)
            }
            None => values.vector(&self.eval.accumulators[0].update, ramp, &[old]),
        }
    }
}
