//! The operators of ONNX Runtime's domain, `com.microsoft`.

mod attention;
mod block_quantised;
mod experts;
mod fused;
mod group_query;
mod quantised;

use crate::node::Row;

pub const ROWS: &[&[Row]] =
    &[fused::ROWS, attention::ROWS, block_quantised::ROWS, experts::ROWS, group_query::ROWS, quantised::ROWS];
