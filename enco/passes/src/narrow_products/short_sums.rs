//! Finds the weights whose products with unsigned bytes may be summed in 16 bits, as [`SHORT_SUMS`] says.

use coco::schedule::{SHORT_SUM_LIMIT, SHORT_SUMS};
use coco::{Eval, Expr, Function, Type};

use crate::pack_weights::row_major;

/// Whether these `I8` weights may, along the Eval's last axis.
pub fn allowed(function: &Function, eval: &Eval, weights: &Expr) -> bool {
    let (extents, run) = (eval.axes(), SHORT_SUMS.as_flattened().len());
    let used = (0..extents.len()).filter(|&axis| weights.uses_axis(axis));
    let axes: Option<Vec<(usize, i64)>> = used.map(|axis| Some((axis, extents[axis].fixed()?))).collect();
    let has_runs = |axes: &Vec<(usize, i64)>| {
        let count = axes.iter().fold(1, |count: i64, (_, extent)| count.saturating_mul(*extent));
        let is_stored = (1..=function.constant_bytes(std::slice::from_ref(eval)) as i64).contains(&count);
        is_stored && axes.last().is_some_and(|&(axis, extent)| axis + 1 == extents.len() && extent % run as i64 == 0)
    };
    let values = axes.filter(|axes| weights.ty() == Type::I8 && has_runs(axes));
    let fits = |run: &[u8], steps: &[usize; 4]| {
        let side = |sign: i32| steps.iter().map(|&step| (sign * i32::from(run[step] as i8)).max(0)).sum::<i32>();
        side(1).max(side(-1)) <= SHORT_SUM_LIMIT
    };
    let values = values.and_then(|axes| row_major(function, weights, axes));
    values.is_some_and(|values| values.chunks(run).all(|run| SHORT_SUMS.iter().all(|steps| fits(run, steps))))
}
