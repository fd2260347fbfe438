//! The operators that have a quantised operand or result.

mod conversion;
mod elementwise;
mod layers;
mod recurrent;
mod reduction;

use ops::is_listed;

pub use self::conversion::quantize;
use crate::node::Row;

const ROWS: &[&[Row]] = &[conversion::ROWS, elementwise::ROWS, layers::ROWS, recurrent::ROWS, reduction::ROWS];

/// The operators whose float translation also serves for the stored integers.
const STORED: &str = "\
    ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_TO_SPACE_ND BITCAST BROADCAST_TO CAST DENSIFY DEPTH_TO_SPACE DILATE \
    DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL FLOOR_DIV FLOOR_MOD GATHER GATHER_ND IF MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM \
    MINIMUM MIRROR_PAD NEG ONE_HOT PACK RANK READ_VARIABLE REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR \
    REVERSE_SEQUENCE REVERSE_V2 SCATTER_ND SELECT SELECT_V2 SHAPE SLICE SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V \
    SQUEEZE STABLEHLO_CASE STABLEHLO_COMPOSITE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNIQUE UNPACK WHERE WHILE";

/// The operators whose float translation also takes integer weights.
const HYBRID: &str = "\
    RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN LSTM UNIDIRECTIONAL_SEQUENCE_LSTM \
    BIDIRECTIONAL_SEQUENCE_LSTM SVDF";

/// The row that takes the place of an ordinary one, for an operator whose first input may be floats.
pub fn find(ordinary: &'static Row, floats: bool) -> Option<&'static Row> {
    if is_listed(STORED, ordinary.name()) || floats && is_listed(HYBRID, ordinary.name()) {
        return Some(ordinary);
    }
    Row::find(ROWS, ordinary.name())
}
