//! A sum of products as a matrix product: each factor's own axes make its rows, and the reduction's axes their depth.
//!
//! A block computes a tile of results. It brings both factors into shared memory a stage at a time, in words of 32 bits
//! whatever their type, and its warps divide the tile and the stage's depth between them. Loads go through each factor's
//! own indices and guards, so a convolution needs no copy of its windows.

mod early;
mod finish;
mod leaf;
mod stages;
mod tile;

use coco::index::Var;
use coco::{Eval, Expr, Function, Index, Ranges, Type};
use lowering::{Builder, Facts};

use crate::block::{Block, VECTOR_BYTES, run_start};
use crate::products::{self, Factor};
use finish::Finish;
use leaf::Sums;
use stages::Stages;
use tile::Tile;

/// With fewer rows or steps, most of any tile would be idle.
const LEAST_EXTENT: i64 = 4;

/// One factor.
struct Side<'a> {
    factor: Factor<'a>,
    /// The parts of it that are loads.
    loads: Vec<&'a Expr>,
    /// The output axes that the other does not use.
    axes: Vec<usize>,
    /// Whether its elements lie along the depth.
    is_deep: bool,
    is_constant: bool,
}

pub struct Contraction<'a> {
    pub eval: &'a Eval,
    outer: &'a Ranges,
    /// The second has the axis that results lie along, unless both use it.
    sides: [Side<'a>; 2],
    /// The output axes that both use.
    batch: Vec<usize>,
    /// How many steps of the depth one load may take.
    run: i64,
    /// The most elements that the depth can have.
    most_depth: i64,
    /// The loads of the first value and of the epilogue that look nothing up, and so may start early.
    operands: Vec<&'a Expr>,
}

/// Where a block's tile lies.
struct Origin {
    /// Every output axis, with those of the batch filled in.
    coordinates: Vec<Index>,
    /// The first row of each side.
    rows: [Index; 2],
}

impl<'a> Contraction<'a> {
    /// The Eval is arranged.
    pub fn of(function: &Function, eval: &'a Eval, outer: &'a Ranges, tensor_cores: bool) -> Option<Self> {
        let mut factors = products::factors(eval, tensor_cores).filter(|_| eval.is_contraction() && eval.is_boxed())?;
        let (ranges, last) = (eval.ranges(outer), eval.extents.len() - 1);
        if !factors[1].expr.uses_axis(last) {
            factors.reverse();
        }
        let users = |axis: usize| factors.map(|factor| factor.expr.uses_axis(axis));
        let side = |n: usize| {
            let loads: Vec<&Expr> =
                factors[n].expr.parts().into_iter().filter(|part| part.as_load().is_some()).collect();
            let deep = |part: &&Expr| {
                let access = &part.as_load().expect("the part is a load").access;
                let stride = ranges.simplify(&function.offset(access)).stride(Var::Axis(ranges.axes.len() - 1));
                stride.is_some_and(|stride| stride.is(0) || stride.is(1))
            };
            // An axis that neither uses counts as the first's.
            let axes = (0..=last).filter(|&axis| if n == 0 { !users(axis)[1] } else { users(axis) == [false, true] });
            Side {
                factor: factors[n],
                is_constant: function.is_constant(factors[n].expr),
                is_deep: loads.iter().all(deep),
                loads,
                axes: axes.collect(),
            }
        };
        let run = eval.reduction.last()?.alignment(VECTOR_BYTES / factors[0].ty.bytes() as i64);
        let batch = (0..=last).filter(|&axis| users(axis) == [true; 2]).collect();
        let most_depth = outer.bounds(&Index::product(&eval.reduction)).1;
        let mut operands = Expr::parts_of([&eval.accumulators[0].init, &eval.value]);
        operands.retain(|part| part.as_load().is_some_and(|load| load.lookups.is_empty()));
        let found = Contraction { eval, outer, sides: [0, 1].map(side), batch, run, most_depth, operands };
        let looks_up = found
            .sides
            .iter()
            .flat_map(|side| &side.loads)
            .filter_map(|part| part.as_load())
            .any(|load| !load.lookups.is_empty());
        let extents = [found.rows(0), found.rows(1), found.depth()];
        (!looks_up && extents.iter().all(|extent| outer.typical(extent) >= LEAST_EXTENT)).then_some(found)
    }

    fn extents(&self, axes: &[usize]) -> Vec<Index> {
        axes.iter().map(|&axis| self.eval.extents[axis].clone()).collect()
    }

    fn rows(&self, side: usize) -> Index {
        Index::product(&self.extents(&self.sides[side].axes))
    }

    /// In elements.
    fn depth(&self) -> Index {
        Index::product(&self.eval.reduction)
    }

    fn types(&self) -> [Type; 2] {
        [0, 1].map(|side| self.sides[side].factor.ty)
    }

    /// The elements in a word.
    fn packed(&self) -> i64 {
        4 / self.types()[0].bytes() as i64
    }

    /// In elements.
    fn stage_depth(&self, tile: &Tile) -> i64 {
        tile.stage_words() * self.packed()
    }

    /// The extents that the blocks are numbered over. Neighbours share the rows of the first side.
    pub fn blocks(&self, tile: &Tile) -> Vec<Index> {
        [self.extents(&self.batch), [0, 1].map(|side| self.rows(side).div_ceil(tile.rows(side))).to_vec()].concat()
    }

    /// The sums take the place of the stages at the end.
    pub fn shared_bytes(&self, tile: &Tile) -> i64 {
        let buffers = if self.most_depth > self.stage_depth(tile) { 2 } else { 1 };
        4 * (buffers * tile.buffer_words()).max(tile.split * tile.rows(0) * tile.sums_pitch())
    }

    /// Fills in the coordinates of a side's axes, for the run of rows with this number.
    fn place(&self, builder: &mut Builder, coordinates: &mut [Index], side: usize, number: &Index, run: i64) {
        let axes = &self.sides[side].axes;
        for (&axis, index) in axes.iter().zip(run_start(builder, number, &self.extents(axes), run)) {
            coordinates[axis] = index;
        }
    }

    pub fn write(&self, builder: &mut Builder, facts: &Facts<'a>, tile: &Tile, block: &Block, number: &Index) {
        let place = run_start(builder, number, &self.blocks(tile), 1);
        let mut coordinates = vec![Index::ZERO; self.eval.extents.len()];
        self.batch.iter().zip(&place).for_each(|(&axis, index)| coordinates[axis] = index.clone());
        let origin = Origin { coordinates, rows: [0, 1].map(|side| &place[self.batch.len() + side] * tile.rows(side)) };
        let stages = Stages::start(self, builder, facts, tile, block, &origin);
        let finish = Finish::start(self, builder, facts, tile, block, &origin);
        let sums = Sums::new(builder, tile, self.types(), block);
        stages.run(builder, |builder, buffer| sums.add_stage(builder, buffer));
        finish.write(builder, &sums);
    }
}
