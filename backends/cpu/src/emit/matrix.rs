//! A tile in a matrix unit, whose sums reach the epilogue through the stack.

use coco::expr::Guard;
use coco::index::Var;
use coco::{Expr, Index};
use lowering::{Builder, Ramp, Values};
use mim::{MATRIX_SIDE, Matrix, MatrixShape, Stmt};

use super::epilogue::Stacked;
use super::tile::Tiler;

impl<'a> Tiler<'a> {
    /// Computes and finishes the ramps of a tile of these rows and columns.
    pub fn in_matrix_unit(&self, builder: &mut Builder, ramps: &[Ramp], size: [i64; 2], holding: &[&'a Guard]) {
        let shape = MatrixShape { rows: size[0] as u32, columns: size[1] as u32, words: self.schedule.words as u32 };
        builder.push(Stmt::Matrix { shape, operation: Matrix::Clear, operands: Vec::new() });
        self.multiply(builder, shape, &ramps[0].coordinates);
        builder.push(Stmt::Matrix { shape, operation: Matrix::Store, operands: Vec::new() });
        let stacked = Stacked { rows: size[0] as usize, pitch: shape.pitch().into(), lacks_first_value: true };
        self.finish_from_stack(builder, ramps, stacked, holding);
    }

    /// Runs the axes of the reduction that the coordinates have not yet fixed.
    fn multiply(&self, builder: &mut Builder, shape: MatrixShape, at: &[Index]) {
        let (level, stride) = (at.len() - self.eval.extents.len(), self.schedule.steps * self.schedule.words);
        if let Some(extent) = self.eval.reduction.get(level) {
            let stride = if level + 1 == self.eval.reduction.len() { stride } else { 1 };
            return builder.repeat(&extent.at(at).div_ceil(stride), 1, |builder, step| {
                self.multiply(builder, shape, &[at, &[step * stride]].concat())
            });
        }
        let (product, mut values) =
            (self.product.as_ref().expect("it has a leaf"), Values::new(builder, &self.analysis, &[]));
        self.prefetch.iter().for_each(|prefetch| prefetch.write(&mut values, at, stride));
        let address = |factor: &'a Expr| {
            &self.analysis.addresses[&factor.stored().as_load().expect("a leaf's factors are loaded").access]
        };
        let (data, weights) = (address(product.data), address(product.weights));
        let further = |axis: usize, count: i64| {
            let mut at = at.to_vec();
            at[axis] = &at[axis] + count;
            values.at(&weights.offset, &at)
        };
        let rows = self.schedule.rows.and_then(|(axis, _)| data.offset.stride(Var::Axis(axis))).unwrap_or(Index::ZERO);
        let columns =
            (0..shape.columns).step_by(MATRIX_SIDE as usize).map(|first| further(self.schedule.vector, first.into()));
        let words = further(at.len() - 1, self.schedule.steps) - further(0, 0);
        let operands: Vec<Index> =
            [values.at(&data.offset, at), values.at(&rows, at), words].into_iter().chain(columns).collect();
        let operands = operands.iter().map(|index| builder.index(index)).collect();
        let operation = Matrix::Multiply(product.data.stored().ty(), [data.buffer, weights.buffer]);
        builder.push(Stmt::Matrix { shape, operation, operands });
    }
}
