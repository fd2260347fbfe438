//! Walks the subgraphs, and translates each operator by its row.

mod call;
pub mod call_once;
pub mod catalogue;
mod function;
pub mod keep;
pub mod precheck;
