//! Kernels: ordered statements over pure values.
//!
//! A pure value is computed where a statement first needs it, and is reused for the rest of that block and inside
//! the blocks nested there.

use coco::spec::Spec;

use crate::{Node, Nodes, ValueType};

/// A position among the kernel's buffers, and among the places that a step passes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

/// A variable that lives in a machine register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegisterId(pub u32);

/// Memory that no other buffer of the kernel writes, and that none reads if this one writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    /// How far stores may reach. It depends on sizes alone.
    pub bytes: Node,
    /// How many bytes further a load may reach, for lanes whose values go unused.
    pub slack: u32,
}

/// Offsets count elements of the type that is loaded or stored, and a vector's lanes are consecutive elements.
/// Nothing is assumed to be aligned to more than its element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    /// Binds `result`. With a mask, of `Bool` and as many lanes, the lanes that are false read nothing and give zero;
    /// their offsets may lie anywhere.
    Load {
        result: Node,
        buffer: BufferId,
        offset: Node,
        mask: Option<Node>,
    },
    Store {
        buffer: BufferId,
        offset: Node,
        value: Node,
    },
    /// Asks for the cache line this many bytes into the buffer, to be kept in the cache of this level and those
    /// further out. The offset may lie anywhere.
    Prefetch {
        buffer: BufferId,
        bytes: Node,
        level: u32,
    },
    /// Binds `result` to the register's present value.
    Get {
        result: Node,
        register: RegisterId,
    },
    Set {
        register: RegisterId,
        value: Node,
    },
    /// Computes the value here, so that later statements and loops reuse it.
    Keep(Node),
    /// Runs the body with `counter` bound to each of `start..end`, which may be empty. `unroll` asks the `unroll`
    /// phase for that many copies of the body in each trip; 1 asks for nothing.
    For {
        counter: Node,
        start: Node,
        end: Node,
        unroll: u32,
        body: Vec<Stmt>,
    },
    If {
        condition: Node,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// Makes the kernel return a value other than zero when it ends.
    Fault,
}

/// A function of buffers, sizes and a range of tasks, with the signature that [`crate::program::Program`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The kind of schedule and its tile, for dumps and profiles. It is a C identifier, and need not be unique.
    pub name: String,
    /// Applies inside the World's.
    pub spec: Spec,
    pub buffers: Vec<Buffer>,
    pub registers: Vec<ValueType>,
    pub nodes: Nodes,
    pub body: Vec<Stmt>,
}
