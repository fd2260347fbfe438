//! What the tables of operators work with: a node, its attributes and its operands.

mod attributes;
pub mod call;
mod row;
pub mod unread;
pub mod value;

pub use attributes::Node;
pub use row::Row;
