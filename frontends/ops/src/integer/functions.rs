//! Functions of one quantised tensor, as tables that are filled at compile time.

use coco::expr::Form;
use coco::{Expr, Result, Scalar, Type};

use super::{Coded, Grid, element};
use crate::graph::{Graph, Tensor};
use crate::places::at;

/// The value of an expression that has no loads.
pub(super) fn evaluated(expr: &Expr) -> Scalar {
    let folded = expr.rewrite(&mut |part| match part.form() {
        Form::Apply(op, operands) => {
            Expr::constant(op.apply(&operands.iter().filter_map(Expr::as_const).collect::<Vec<_>>()))
        }
        _ => part,
    });
    folded.as_const().expect("its leaves are constants")
}

/// The entry for the low byte of `key`, where `entry` gives that for each byte.
pub(super) fn by_byte(graph: &mut Graph, key: Expr, entry: impl Fn(u8) -> Scalar) -> Result<Expr> {
    let table = graph.list(entry(0).ty(), &[256], (0..=255).map(entry))?;
    Ok(at!(table, key.cast(Type::U8)))
}

/// Tabulates a function from steps above zero to stored results, for an operand of 8 bits.
fn tabulate(graph: &mut Graph, x: Coded, function: impl Fn(i32) -> Scalar) -> Result<Tensor> {
    ensure!(x.grid.ty.bits() == 8, "its operand has {} elements", x.grid.ty);
    let steps = |byte: u8| Scalar::from_bits(x.grid.ty, byte.into()).to_int() as i32 - x.grid.zero as i32;
    let value = by_byte(graph, element(graph, x.tensor), |byte| function(steps(byte)))?;
    graph.compute(&x.tensor.shape, value)
}

/// Applies a function of real values.
pub fn real(graph: &mut Graph, x: Coded, grid: Grid, function: impl Fn(f32) -> f32) -> Result<Tensor> {
    tabulate(graph, x, |steps| {
        let stored = (function(x.grid.scale * steps as f32) * (1.0 / grid.scale)).round() + grid.zero as f32;
        Scalar::from_int(grid.ty, (stored as i64).clamp(grid.limits.0, grid.limits.1).into())
    })
}
