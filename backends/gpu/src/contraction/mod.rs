//! A contraction as an implicit GEMM. Its two factors are the *sides*. The output axes that only one side uses are that
//! side's *rows* (M and N), and the reduction axes are the *depth* (K).
//!
//! A block computes a tile of results, and its warps split both the tile and the depth. Loads use each factor's own
//! indices and guards, so a convolution needs no im2col buffer.

mod tile;

use coco::{Eval, Function, Index, Op, Ranges};
use lowering::{Builder, EvalAnalysis};
use mim::{Barrier, Stmt, WARP};

use crate::block::{Block, bind_index, delinearise, fold, load_shared};
use crate::cost::Shape;
use crate::tiled::{Accumulators, EpilogueCost, EpilogueWriter, Operand, OutputTile, PanelLoader, Pipeline, lane};
use crate::{Hardware, products};
pub use tile::Tile;

/// The least M, N and K. Below it, most of any tile would be idle.
pub const LEAST_EXTENT: i64 = 4;

pub struct Contraction<'a> {
    pub eval: &'a Eval,
    /// The second side uses the innermost output axis, unless that is a batch axis.
    sides: [Operand<'a>; 2],
    /// The output axes that both use.
    batch: Vec<usize>,
    pub shape: Shape,
}

impl<'a> Contraction<'a> {
    /// The Eval must have been through [`lowering::arrange`].
    pub fn of(function: &Function, eval: &'a Eval, outer: &Ranges, hardware: &Hardware) -> Option<Self> {
        let mut factors = products::factors(eval, hardware.tensor_cores)
            .filter(|_| eval.is_contraction() && eval.is_rectangular())?;
        let last = eval.extents.len() - 1;
        if !factors[1].expr.uses_axis(last) {
            factors.reverse();
        }
        let users = |axis: usize| factors.map(|factor| factor.expr.uses_axis(axis));
        let side = |n: usize| {
            // An axis that neither uses counts as the first's.
            let axes = (0..=last).filter(|&axis| if n == 0 { !users(axis)[1] } else { users(axis) == [false, true] });
            Operand::new(function, (eval, outer), factors[n], axes.collect(), hardware.async_copies)
        };
        let sides = [side(0)?, side(1)?];
        let batch: Vec<usize> = (0..=last).filter(|&axis| users(axis) == [true; 2]).collect();
        let shape = Shape {
            types: factors.map(|factor| factor.ty),
            batch: outer.typical(&Index::product(batch.iter().map(|&axis| &eval.extents[axis]))),
            rows: [0, 1].map(|side| outer.typical(&sides[side].rows())),
            depth: outer.typical(&sides[0].depth()),
            most_depth: outer.bounds(&sides[0].depth()).1,
            is_open: eval.axes().iter().any(|extent| extent.fixed().is_none()),
            patterns: [sides[0].pattern, sides[1].pattern],
            epilogue: EpilogueCost::of(eval, &sides[1].axes),
        };
        let is_large_enough = shape.rows.iter().chain([&shape.depth]).all(|&extent| extent >= LEAST_EXTENT);
        is_large_enough.then_some(Contraction { eval, sides, batch, shape })
    }

    /// The grid's extents. Consecutive blocks share the rows of the first side.
    pub fn blocks(&self, tile: &Tile) -> Vec<Index> {
        let batch = self.batch.iter().map(|&axis| self.eval.extents[axis].clone());
        batch.chain([0, 1].map(|side| self.sides[side].rows().div_ceil(tile.rows()[side]))).collect()
    }

    pub fn write(
        &self,
        builder: &mut Builder,
        analysis: &EvalAnalysis<'a>,
        tile: &Tile,
        block: &Block,
        number: &Index,
    ) {
        let (place, rows) = (delinearise(builder, number, &self.blocks(tile), 1), tile.rows());
        let mut coordinates = vec![Index::ZERO; self.eval.extents.len()];
        self.batch.iter().zip(&place).for_each(|(&axis, index)| coordinates[axis] = index.clone());
        let (first, panels) = ([0, 1].map(|side| &place[self.batch.len() + side] * rows[side]), tile.panels());
        let loaders = [0, 1].map(|side| {
            PanelLoader::new(
                builder,
                block,
                (&self.sides[side], analysis),
                panels[side],
                &coordinates,
                Some(first[side].clone()),
            )
        });
        let count = self.sides[0].depth().div_ceil(panels[0].words * self.sides[0].per_word());
        let pipeline = Pipeline { loaders, count, ring: tile.ring };
        let results = OutputTile { analysis, sides: self.sides.each_ref(), coordinates: &coordinates, first, rows };
        let epilogue_writer = EpilogueWriter::new(builder, block, results);
        pipeline.start(builder);
        epilogue_writer.start(builder);

        let (warp, [down, across]) = (&block.thread / WARP, tile.warps);
        let places = [(&warp / across % down, down), (&warp % across, across), (&warp / (down * across), tile.split)];
        let [down, across, share] = places.map(|(index, extent)| bind_index(builder, &index, &extent.into()));
        let (own, lane) = ([down * tile.warp_tile[0], across * tile.warp_tile[1]], lane(builder, block));
        let sums = Accumulators::new(builder, tile.leaf, self.shape.types, tile.warp_tile, &lane);
        pipeline.run(builder, |builder, _, starts| {
            let pitch = panels[0].pitch();
            let side = |side: usize| (&starts[side] + &own[side] * pitch + &share * tile.depth, pitch);
            sums.add(builder, [0, 1].map(side), tile.depth);
        });

        // The partial sums overwrite the pipeline's buffers, as `[split][M][N]`.
        let (ty, pitch) = (self.eval.accumulators[0].init.ty(), tile.sums_pitch());
        builder.push(Stmt::Barrier(Barrier::Block));
        sums.store(builder, ty, &((&share * rows[0] + &own[0]) * pitch + &own[1]), pitch);
        builder.push(Stmt::Barrier(Barrier::Block));
        epilogue_writer.write(builder, |builder, ramp, [row, column]| {
            let part = |share: i64| load_shared(builder, &((&row + share * rows[0]) * pitch + &column), ty, ramp.count);
            let parts: Vec<_> = (0..tile.split).map(part).collect();
            fold(builder, Op::Add, parts)
        });
    }
}
