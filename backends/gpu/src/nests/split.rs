//! Splits a reduction between blocks, where its results alone are too few to keep a GPU busy in tiles of a good size.
//!
//! Each block leaves a partial result, and a second Eval combines those in order. No atomics are needed, so results
//! repeat bit for bit.

use std::cmp::Reverse;

use coco::expr::Access;
use coco::index::{Var, map};
use coco::{Accumulator, Eval, Expr, Function, Group, Index, Role, Work};
use lowering::nest::Nester;

use crate::Hardware;
use crate::contraction::{Contraction, Tile};
use crate::cost::{RATES, Shape};
use crate::kernel::RESIDENT_THREADS;
use crate::teams::Teams;
use crate::tiled::{EpilogueCost, LoadPattern, round_up};

/// The parts that a product's depth may be cut into, and the fewest words of each.
const PARTS: [i64; 5] = [2, 3, 4, 6, 8];
const LEAST_WORDS: i64 = 96;

/// A split must take less than this share of the time, since the estimate errs by about as much.
const WORTHWHILE: f64 = 0.9;

/// The vectors that one block of any other reduction takes. They last about as long as a launch.
const BLOCK_VECTORS: i64 = 4096;

/// An axis of the reduction, and how many of its steps go into each part.
#[derive(Clone, Copy)]
pub struct Split {
    axis: usize,
    steps: i64,
}

pub struct Splitter {
    hardware: Hardware,
    /// The estimates so far, since layers repeat.
    cycles: Vec<(Shape, f64)>,
}

impl Splitter {
    pub fn new(hardware: &Hardware) -> Self {
        Splitter { hardware: hardware.as_measured(), cycles: Vec::new() }
    }

    /// `joins_next` says whether the combining would run in the next kernel, and so need no launch.
    pub fn choose(&mut self, function: &Function, eval: &Eval, joins_next: bool) -> Option<Split> {
        let (outer, bag) = (function.ranges(), function.bag_of(eval.store.object));
        let is_plain = eval.schedule.is_none() && eval.is_rectangular() && eval.fold().is_some();
        (is_plain && !bag.role.is_mutable() && !function.is_data_dependent(&eval.axes())).then_some(())?;
        let arranged = lowering::arrange(function, eval, &outer);
        match Contraction::of(function, &arranged, &outer, &self.hardware) {
            Some(contraction) => self.product(eval, contraction.shape, joins_next),
            None => {
                let resident = self.hardware.multiprocessors * RESIDENT_THREADS;
                let teams = Teams::new(function, &arranged, &outer, resident);
                // A block takes all the results, so they must be few. Its team's share must be worth two launches.
                let is_thin = teams.vectors / teams.steps * teams.size <= resident / 16;
                let is_packed =
                    eval.update_loads().iter().any(|load| function.bag_of(load.access.object).constant().is_some());
                (is_thin && !is_packed && teams.steps >= 4 * BLOCK_VECTORS).then_some(())?;
                let extent = |axis: usize| outer.typical(&eval.reduction[axis]);
                let axis = (0..eval.reduction.len()).max_by_key(|&axis| (extent(axis), Reverse(axis)))?;
                let parts = (teams.vectors / BLOCK_VECTORS).min(2 * self.hardware.multiprocessors);
                let steps = (extent(axis) / parts).max(1);
                Some(Split { axis, steps: if steps < 16 { steps } else { round_up(steps, 16) } })
            }
        }
    }

    fn product(&mut self, eval: &Eval, mut shape: Shape, joins_next: bool) -> Option<Split> {
        (!shape.is_open).then_some(())?;
        // The weights are not packed yet.
        for pattern in shape.patterns.iter_mut().filter(|pattern| pattern.is_constant) {
            *pattern = LoadPattern { words: 4, loads: 0, is_k_major: true, ..*pattern };
        }
        let extents: Vec<i64> = eval.reduction.iter().map(Index::fixed).collect::<Option<_>>()?;
        let mut axes = Vec::from_iter(0..extents.len());
        axes.sort_by_key(|&axis| Reverse(extents[axis]));
        let mut best = None;
        for parts in PARTS.into_iter().filter(|parts| shape.depth / parts >= LEAST_WORDS * shape.per_word()) {
            // The longest axis is likely to be the one that vectors lie along.
            let divides = |&&axis: &&usize| extents[axis] % (parts * if axis == axes[0] { 16 } else { 1 }) == 0;
            let Some(&axis) = axes.iter().find(divides) else { continue };
            let (batch, depth) = (shape.batch * parts, shape.depth / parts);
            let epilogue = EpilogueCost { words: 0, operations: 0, ..shape.epilogue };
            let bytes = (4 * batch * shape.rows[0] * shape.rows[1] / self.hardware.multiprocessors) as f64;
            let cycles = self.cycles(Shape { batch, depth, most_depth: depth, epilogue, ..shape })
                + 2.0 * bytes * (RATES.byte + RATES.crowded_byte)
                + RATES.wave
                + if joins_next { 0.0 } else { RATES.launch };
            if cycles < best.map_or_else(|| WORTHWHILE * self.cycles(shape), |(least, _)| least) {
                best = Some((cycles, Split { axis, steps: extents[axis] / parts }));
            }
        }
        best.map(|(_, split)| split)
    }

    fn cycles(&mut self, shape: Shape) -> f64 {
        let known = self.cycles.iter().find(|(other, _)| *other == shape).map(|(_, cycles)| *cycles);
        known.unwrap_or_else(|| {
            self.cycles.push((shape, Tile::least_cycles(&shape, &self.hardware)));
            self.cycles[self.cycles.len() - 1].1
        })
    }
}

impl Split {
    /// The work that leaves the partial results, and the Eval that combines them.
    pub fn write(self, function: &mut Function, eval: &Eval) -> (Work, Eval) {
        let (Split { axis, steps }, outer, outputs) = (self, function.ranges(), eval.extents.len());
        let ((op, term), length) = (eval.fold().expect("it is a fold"), &eval.reduction[axis]);
        let (count, is_even) = (length.div_ceil(steps), (length % steps).is(0));
        // The partial results lie as the results do.
        let (offset, mut order) = (function.offset(&eval.store), Vec::from_iter(0..outputs));
        order.sort_by_key(|&axis| Reverse(offset.stride(Var::Axis(axis)).map(|stride| outer.typical(&stride))));
        let place = |part: &Index, all: &[Index]| {
            [part].into_iter().chain(order.iter().map(|&axis| &all[axis])).cloned().collect()
        };

        // Equal parts are one more axis. Others are tiles, whose reductions may differ.
        let mut nester = Nester::new(function, Vec::from_iter((!is_even).then(|| count.clone())));
        let partials = nester.bag(term.ty(), place(&count, &eval.extents), Role::Temporary);
        let (part, first) = if is_even { (Index::axis(0), 1) } else { (Var::Tile(0).into(), 0) };
        let mut axes = map::identity(first + eval.axes().len()).split_off(first);
        axes[outputs + axis] = &axes[outputs + axis] + &part * steps;
        let mut reduction = eval.reduction.clone();
        reduction[axis] = if is_even { steps.into() } else { (length - &part * steps).lesser(steps) };
        let extents = Vec::from_iter(is_even.then(|| count.clone()).into_iter().chain(eval.extents.clone()));
        let mut partial = eval.with_axes(extents, reduction, &axes, &nester.ranges());
        partial.accumulators[0].init = Expr::constant(op.identity(term.ty()).expect("a fold has one"));
        (partial.value, partial.store) =
            (Expr::acc(0, term.ty()), Access { object: partials, indices: place(&part, &axes) });
        let work =
            if is_even { Work::Eval(partial) } else { Work::Group(Group { evals: vec![partial], ..nester.group }) };

        let partial = function.load(partials, place(&Index::axis(outputs), &map::identity(outputs)));
        let update = Expr::apply(op, [Expr::acc(0, term.ty()), partial]);
        (work, eval.clone().reducing(vec![count], vec![Accumulator { update, ..eval.accumulators[0].clone() }]))
    }
}
