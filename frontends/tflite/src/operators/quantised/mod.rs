//! The operators that have a quantised operand or result.

mod elementwise;
mod layers;
mod reduction;

use coco::{Error, Result};
use ops::integer::Grid;

use super::Row;

const ROWS: &[&[Row]] = &[elementwise::ROWS, layers::ROWS, reduction::ROWS];

/// Their ordinary rows take the stored integers as they are.
const STORED: &str = "\
    ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BITCAST BROADCAST_TO CAST CONCATENATION DENSIFY DEPTH_TO_SPACE \
    DILATE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL GATHER GATHER_ND IF MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM \
    MIRROR_PAD ONE_HOT PACK RANK READ_VARIABLE REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE \
    REVERSE_V2 SCATTER_ND SELECT SELECT_V2 SHAPE SLICE SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SQUEEZE \
    STABLEHLO_CASE STABLEHLO_COMPOSITE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNIQUE UNPACK WHERE WHILE ZEROS_LIKE";

/// The row that takes the place of an ordinary one.
pub fn find(ordinary: &'static Row) -> Option<&'static Row> {
    let own = ROWS.iter().copied().flatten().find(|row| row.name() == ordinary.name());
    own.or_else(|| STORED.split(' ').any(|name| name == ordinary.name()).then_some(ordinary))
}

pub use elementwise::quantize;

/// A fused activation clamps on the result's grid.
fn activated(grid: Grid, code: i8) -> Result<Grid> {
    match code {
        0 => Ok(grid),
        1 => Ok(grid.between(0.0, f32::INFINITY)),
        2 => Ok(grid.between(-1.0, 1.0)),
        3 => Ok(grid.between(0.0, 6.0)),
        _ => Err(Error::unsupported(format!("the fused activation {code} is not supported"))),
    }
}
