//! One tile of an Eval: its accumulators start, and run through the reduction in registers.

mod rearranged;

use coco::expr::Guard;
use coco::index::Var;
use coco::schedule::Schedule;
use coco::{Eval, Expr, Index, Op, rules};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Node, RegisterId, Stmt};

use super::blocks::ahead;
use super::prefetch::Prefetch;
use crate::plan::{Instruction, Leaf, Product};

/// The most steps of an axis that a border tile unrolls so that its guards fold away.
const MOST_UNROLLED_STEPS: i64 = 32;

pub struct Tiler<'a> {
    pub eval: &'a Eval,
    pub schedule: Schedule,
    pub analysis: EvalAnalysis<'a>,
    pub lanes: i64,
    /// Whether to finish one vector's rows before the next vector, in the order of the addresses that they read.
    pub streaming: bool,
    /// See [`crate::plan::Workload::is_window`].
    pub is_window: bool,
    /// Whether loops stay rolled where they can, for less code.
    pub is_compact: bool,
    /// See [`crate::plan::Workload::most_unrolled`].
    pub most_unrolled: i64,
    pub stack_bytes: usize,
    pub has_fma: bool,
    /// The steps of the last axis that are unrolled together, so that each one's field of a byte is known.
    pub fields: i64,
    /// See [`crate::plan::Costs::indexed`].
    pub indexed: i64,
    pub prefetch: Option<Prefetch>,
    pub product: Option<Product<'a>>,
}

/// One vector of each accumulator.
struct Accumulators {
    ramp: Ramp,
    /// How many rows from the ramp's on it holds.
    rows: i64,
    registers: Vec<RegisterId>,
}

/// The loops of a tile's reduction.
struct Reduction<'c> {
    cells: &'c [Accumulators],
    extents: Vec<Index>,
    /// Where vectors lie along the last axis: its first coordinate, and how many lanes a step takes.
    along: Option<(Index, i64)>,
}

impl<'a> Tiler<'a> {
    /// Computes `rows` by `width` results from `origin` on. The guards in `holding` hold throughout.
    pub fn tile(&self, builder: &mut Builder, origin: &[Index], rows: i64, width: i64, holding: &[&'a Guard]) {
        let Schedule { vector, dot, .. } = self.schedule;
        let instruction = self.leaf().map(|leaf| leaf.instruction);
        // A last, partial vector is as wide as the others, so that it can share their broadcasts.
        let used = if instruction == Some(Instruction::Lanes) { self.lanes } else { self.lanes.min(width) };
        let lanes = (used as u32).next_power_of_two();
        let mut ramps = Vec::new();
        for row in 0..rows {
            for first in (0..width).step_by(self.lanes as usize) {
                let mut coordinates = origin.to_vec();
                coordinates[vector] = &origin[vector] + first;
                let ramp = Ramp { coordinates, axis: vector, count: self.lanes.min(width - first), lanes };
                ramps.push(self.below(&ramp, &row.into()));
            }
        }
        let sums: Vec<Vec<Node>> = match instruction {
            _ if dot => self.dots(builder, &ramps, holding),
            Some(Instruction::Matrix) => return self.in_matrix_unit(builder, &ramps, [rows, width], holding),
            Some(Instruction::Across) => self.accumulate_in_scalars(builder, &ramps, holding),
            Some(Instruction::Square) => self.accumulate_in_squares(builder, &ramps, [rows, width], holding),
            _ if let Some(leaf) = self.leaf().filter(|leaf| leaf.lanes > 1) => {
                self.accumulate_in_parts(builder, &ramps, leaf.lanes, holding)
            }
            _ => self.accumulate(builder, &ramps, holding),
        };
        self.finish(builder, &ramps, &sums, rows as usize, holding);
    }

    pub fn leaf(&self) -> Option<&'static Leaf> {
        self.product.as_ref()?.leaf(&self.schedule)
    }

    /// The accumulator at a ramp, given what was summed from zero.
    pub fn with_first_value(&self, values: &mut Values<'a, '_>, ramp: &Ramp, sum: Node) -> Vec<Node> {
        let first = values.vector(&self.eval.accumulators[0].init, ramp, &[]);
        vec![values.builder.apply(Op::Add, &[first, sum])]
    }

    /// The accumulators' last values at each ramp.
    fn accumulate(&self, builder: &mut Builder, ramps: &[Ramp], holding: &[&'a Guard]) -> Vec<Vec<Node>> {
        let mut values = Values::new(builder, &self.analysis, holding);
        let mut cells = Vec::new();
        for ramp in ramps {
            let firsts: Vec<Node> =
                self.eval.accumulators.iter().map(|each| values.vector(&each.init, ramp, &[])).collect();
            let registers = firsts.into_iter().map(|first| values.builder.register(first)).collect();
            cells.push(Accumulators { ramp: ramp.clone(), rows: 1, registers });
        }
        if let Some(blocks) = self.product.as_ref().and_then(|product| product.blocks.as_ref()) {
            let totals: Vec<_> = cells.iter().map(|cell| (&cell.ramp, cell.registers[0])).collect();
            self.add_blocks(builder, blocks, &totals, &[], holding);
        } else if !self.eval.accumulators.is_empty() {
            self.reduce(builder, &cells, holding);
        }
        cells.iter().map(|cell| cell.registers.iter().map(|&register| builder.get(register)).collect()).collect()
    }

    /// The updates of each accumulator in one turn of the reduction's innermost loop.
    fn turn(&self) -> i64 {
        self.fields * self.indexed
    }

    /// How far a turn goes along its axis.
    fn stride(&self) -> i64 {
        self.schedule.steps * self.turn() * self.leaf().map_or(1, |leaf| leaf.run)
    }

    fn reduce(&self, builder: &mut Builder, cells: &[Accumulators], holding: &[&'a Guard]) {
        let origin = &cells[0].ramp.coordinates;
        let mut extents: Vec<Index> = self.eval.reduction.iter().map(|extent| extent.at(origin)).collect();
        extents.last_mut().into_iter().for_each(|last| *last = last.div_ceil(self.stride()));
        self.walk(builder, &Reduction { cells, extents, along: None }, &[], holding);
    }

    /// The guards whose failing leaves the accumulator as it is, so that the step can be left out.
    fn skipping(&self) -> Vec<&'a Guard> {
        let Some((op, term)) = self.eval.fold() else { return Vec::new() };
        let idle = |factor: &'a Expr| {
            let [load] = factor.parts().into_iter().filter_map(Expr::as_load).collect::<Vec<_>>()[..] else {
                return None;
            };
            let filled =
                factor.rewrite(&mut |part| part.as_load().map_or(part.clone(), |load| Expr::constant(load.fill)));
            (rules::simplify(&filled).as_const() == op.identity(term.ty()) && load.lookups.is_empty())
                .then_some(&load.guards)
        };
        let guards = self.eval.factors().map_or(vec![term], Vec::from).into_iter().filter_map(idle).flatten();
        // A guard may hold for only some of the steps that a leaf takes at once.
        guards.filter(|guard| self.stride() == 1 || !guard.index.uses_axis(self.eval.axes().len() - 1)).collect()
    }

    /// The ramp of a cell's update at these steps of the reduction's axes.
    fn ramp(&self, reduction: &Reduction, cell: &Accumulators, steps: &[Index]) -> Ramp {
        let mut ramp = Ramp { coordinates: [&cell.ramp.coordinates[..], steps].concat(), ..cell.ramp };
        let axis = ramp.coordinates.len() - 1;
        ramp.coordinates[axis] = &ramp.coordinates[axis] * self.stride();
        if let Some((start, count)) = &reduction.along {
            ramp.coordinates[axis] = &ramp.coordinates[axis] * *count + start;
            ramp = Ramp::new(ramp.coordinates, axis, *count);
        }
        ramp
    }

    /// Runs the axes of the reduction that `steps` has not yet fixed.
    fn walk(&self, builder: &mut Builder, reduction: &Reduction, steps: &[Index], holding: &[&'a Guard]) {
        let (level, outputs) = (steps.len(), self.eval.extents.len());
        let mut open = self.skipping();
        open.retain(|guard| !holding.contains(guard));
        // A guard that is the same for the whole tile is tested once, as soon as its axes are fixed.
        let tile_axes = [Some(self.schedule.vector), self.schedule.rows.map(|(axis, _)| axis)].into_iter().flatten();
        let varying: Vec<usize> = tile_axes
            .filter(|&axis| {
                let first = &reduction.cells[0].ramp;
                (if first.axis == axis { first.count } else { reduction.cells[0].rows }) > 1
                    || reduction.cells.iter().any(|cell| cell.ramp.coordinates[axis] != first.coordinates[axis])
            })
            .collect();
        let (uniform, uneven): (Vec<&Guard>, Vec<&Guard>) =
            open.into_iter().partition(|guard| varying.iter().all(|&axis| !guard.index.uses_axis(axis)));
        let unfixed =
            |guard: &Guard| (level..reduction.extents.len()).any(|later| guard.index.uses_axis(outputs + later));
        let (waiting, ready): (Vec<&Guard>, Vec<&Guard>) = uniform.into_iter().partition(|guard| unfixed(guard));
        if let Some(&guard) = ready.first() {
            let first = &reduction.cells[0].ramp;
            let ramp = Ramp::new([&first.coordinates[..], steps].concat(), first.axis, 1);
            let mut values = Values::new(builder, &self.analysis, holding);
            let (decided, holding) = (values.decide(guard, &ramp), [holding, &[guard]].concat());
            match decided {
                Some(true) => self.walk(builder, reduction, steps, &holding),
                Some(false) => {}
                None => {
                    let condition = values.mask(&[guard], &ramp).expect("there is a guard");
                    builder.when(condition, |builder| self.walk(builder, reduction, steps, &holding));
                }
            }
            return;
        }
        let rest = Index::product(&reduction.extents[level..]).fixed();
        let updates = |steps: i64| steps.saturating_mul(reduction.cells.len() as i64 * self.turn());
        // Broadcasts that neighbouring rows share would stay in registers that the tile needs.
        // So would those that the unrolled taps of a border share, which LLVM merges unless loops part them.
        let slides = |axis: usize| !self.streaming && self.slide(outputs + axis).is_some();
        let unrolled = (0..level).any(|earlier| steps[earlier].fixed().is_some() && slides(earlier));
        let overlapping = unrolled || (level..reduction.extents.len()).any(slides);
        // A row of taps runs as one, however long, so that each input is loaded once for it.
        let is_row = self.streaming && level + 1 == reduction.extents.len() && self.slide(outputs + level).is_some();
        let is_long_row = |rest: i64| is_row && !self.is_compact && rest <= MOST_UNROLLED_STEPS;
        let short = rest.is_some_and(|rest| updates(rest) <= self.most_unrolled || is_long_row(rest));
        if level == reduction.extents.len() || waiting.is_empty() && short && !overlapping {
            return self.straight(builder, reduction, steps, holding, &uneven);
        }
        let extent = &reduction.extents[level];
        let next =
            |builder: &mut Builder, step: Index| self.walk(builder, reduction, &[steps, &[step]].concat(), holding);
        match extent.fixed().filter(|&extent| extent <= MOST_UNROLLED_STEPS) {
            Some(count) if uneven.iter().any(|guard| guard.index.uses_axis(outputs + level)) => {
                (0..count).for_each(|step| next(builder, step.into()));
            }
            _ if level + 1 == reduction.extents.len() => {
                // SSE's sums would move from register to register between two copies, and spill.
                let is_single = updates(1) > 16 || unrolled || self.is_compact || !self.has_fma;
                builder.repeat(extent, if is_single { 1 } else { 2 }, next)
            }
            _ => builder.repeat(extent, 1, next),
        }
    }

    /// Unrolls the updates of all the axes that `steps` has not fixed, leaving out those that a guard rules out.
    fn straight(
        &self,
        builder: &mut Builder,
        reduction: &Reduction,
        steps: &[Index],
        holding: &[&'a Guard],
        skipping: &[&Guard],
    ) {
        let rest = &reduction.extents[steps.len()..];
        let mut values = Values::new(builder, &self.analysis, holding);
        let mut updates = Vec::new();
        for n in 0..Index::product(rest).fixed().expect("a straight run has fixed extents") {
            let steps = [steps, &coco::index::map::unflatten(&n.into(), rest)].concat();
            for (place, (at, cell)) in
                (0..self.turn()).flat_map(|n| std::iter::repeat(n).zip(reduction.cells.iter().enumerate()))
            {
                let ramp = ahead(&self.ramp(reduction, cell, &steps), place * self.schedule.steps);
                let mut adds = |row: &Ramp| skipping.iter().all(|guard| values.decide(guard, row) != Some(false));
                if self.rows_from(&ramp, cell.rows).iter().any(&mut adds) {
                    updates.push((at, ramp));
                }
            }
        }
        if let (Some(prefetch), Some((_, ramp))) = (&self.prefetch, updates.first()) {
            prefetch.write(&mut values, &ramp.coordinates, Index::product(rest).constant() * self.stride());
        }
        if self.streaming {
            // By vector, then by the outer taps, then by the place along the rows that they read. Each accumulator
            // still takes its own updates in order.
            let (outputs, last) =
                (self.eval.extents.len(), self.eval.axes().len() - 1 - usize::from(self.schedule.steps > 1));
            let place = self.slide(last).unwrap_or(Index::axis(last));
            updates.sort_by_cached_key(|(_, ramp)| {
                let taps: Vec<i64> = ramp.coordinates[outputs.min(last)..last].iter().map(Index::constant).collect();
                (ramp.coordinates[self.schedule.vector].constant(), taps, place.at(&ramp.coordinates).constant())
            });
        }
        if self.indexed > 1 {
            // By step and then by vector, so that the weights pass through few registers.
            updates.sort_by_cached_key(|(_, ramp)| {
                let axes = (self.eval.extents.len()..ramp.coordinates.len()).chain([self.schedule.vector]);
                Vec::from_iter(axes.map(|axis| ramp.coordinates[axis].constant()))
            });
        }
        let mut accs: Vec<Option<Vec<Node>>> = vec![None; reduction.cells.len()];
        for (at, ramp) in updates {
            let old = accs[at].get_or_insert_with(|| {
                reduction.cells[at].registers.iter().map(|&register| values.builder.get(register)).collect()
            });
            let lanes = values.builder.kernel.nodes.ty(old[0]).lanes;
            *old = match self.eval.fold().filter(|_| reduction.along.is_some() && ramp.count < lanes.into()) {
                Some((op, term)) => {
                    let term_value = values.vector(term, &Ramp { lanes, ..ramp }, &[]);
                    let nodes = &mut values.builder.kernel.nodes;
                    let identity = nodes.constant(op.identity(term.ty()).expect("a fold has one"), lanes);
                    let picks = (0..lanes).map(|lane| {
                        Some(if i64::from(lane) < reduction.along.as_ref().map_or(0, |along| along.1) {
                            lane
                        } else {
                            lanes + lane
                        })
                    });
                    let used = nodes.permute(term_value, identity, picks.collect());
                    vec![values.builder.apply(op, &[old[0], used])]
                }
                None if self.leaf().is_some_and(|leaf| leaf.instruction == Instruction::Square) => {
                    vec![self.square(&mut values, &self.rows_from(&ramp, reduction.cells[at].rows), old[0])]
                }
                None if let Some(sum) = self.products(&mut values, &ramp, old[0], None) => vec![sum],
                None => self.eval.accumulators.iter().map(|each| values.vector(&each.update, &ramp, old)).collect(),
            };
            // In this order few values are alive at once.
            old.iter().for_each(|&new| values.builder.push(Stmt::Let(new)));
        }
        for (cell, accs) in reduction.cells.iter().zip(accs) {
            for (&register, value) in cell.registers.iter().zip(accs.into_iter().flatten()) {
                builder.push(Stmt::Set { register, value });
            }
        }
    }

    /// The ramp so many rows further.
    pub fn below(&self, ramp: &Ramp, rows: &Index) -> Ramp {
        let mut ramp = ramp.clone();
        self.schedule.rows.iter().for_each(|&(axis, _)| ramp.coordinates[axis] = &ramp.coordinates[axis] + rows);
        ramp
    }

    /// The ramp in its own row and the next, up to so many.
    fn rows_from(&self, ramp: &Ramp, count: i64) -> Vec<Ramp> {
        (0..count).map(|row| self.below(ramp, &row.into())).collect()
    }

    /// The index by which a load reads along the tile's rows, if this axis of the reduction moves it forward too.
    fn slide(&self, tap: usize) -> Option<Index> {
        let (rows, _) = self.schedule.rows.filter(|(_, count)| *count > 1 && tap >= self.eval.extents.len())?;
        let forward = |index: &Index, axis| index.stride(Var::Axis(axis)).and_then(|step| step.fixed()) > Some(0);
        let indices = self.eval.update_loads().into_iter().flat_map(|load| &load.access.indices);
        indices.into_iter().find(|index| forward(index, rows) && forward(index, tap)).cloned()
    }
}
