//! The low-level IR: kernels as loops over vectors, the host program that calls them, and the phases over both.

mod kernel;
mod node;
mod normalise;
pub mod phases;
pub mod program;
#[cfg(test)]
mod tests;
mod text;
mod verify;
mod walk;

pub use kernel::{
    Barrier, Buffer, BufferId, Kernel, Launch, MATRIX_SIDE, Matrix, MatrixShape, RegisterId, STACK_BYTES, Stmt, WARP,
    Warp, stack_bytes,
};
pub use node::{Def, Node, Nodes, ValueType};

/// Everything that goes into a library: the kernels, and the host program that calls them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    pub spec: coco::spec::Spec,
    pub kernels: Vec<Kernel>,
    pub program: program::Program,
}
