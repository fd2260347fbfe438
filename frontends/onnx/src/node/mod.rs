//! What the tables of operators work with: a node, its attributes and its operands.

mod attributes;
pub mod call;
pub mod unread;
pub mod value;

pub use attributes::Node;

ops::declare_row!(Node);
