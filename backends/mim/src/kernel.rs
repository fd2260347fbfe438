//! Kernels: ordered statements over pure values.
//!
//! A pure value is computed where a statement first needs it, and is reused for the rest of that block and inside
//! the blocks nested there.

use coco::Type;
use coco::spec::Spec;

use crate::{Node, Nodes, ValueType};

/// An index into [`Kernel::buffers`], and into the arguments that a step passes for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

impl BufferId {
    /// The memory that the threads of a GPU's block share. No step passes it.
    pub const SHARED: BufferId = BufferId(u32::MAX);
    /// [`STACK_BYTES`] on the stack of a CPU's thread. No step passes it.
    pub const STACK: BufferId = BufferId(u32::MAX - 1);
}

/// Enough for all of any processor's vector registers, or for a matrix unit's sums.
pub const STACK_BYTES: u32 = 4096;

/// The part of it that a kernel may use.
pub fn stack_bytes(spec: &Spec) -> u32 {
    if spec.is_microcontroller() { spec.vector_registers() * spec.vector_bits() / 8 } else { STACK_BYTES }
}

/// A variable that lives in a machine register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegisterId(pub u32);

/// A kernel's pointer parameter. Buffers are `noalias`: two may overlap only where neither is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    /// How far stores may reach. It depends on sizes alone.
    pub bytes: Node,
    /// How many bytes further a load may reach, for lanes whose values go unused.
    pub slack: u32,
    /// Whether no kernel writes it, so that a GPU may read it while the kernel before is still running.
    pub is_constant: bool,
    /// Whether data says where it is read, so that most of it may never be.
    pub is_looked_up: bool,
}

/// Offsets count elements of the type that is loaded or stored, and a vector's lanes are consecutive elements.
/// On a CPU nothing is assumed to be aligned to more than its element. On a GPU a vector has at most 16 bytes and is
/// aligned to its size, a power of two, and a mask is the same in every lane.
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
    /// Starts to copy a value of 4, 8 or 16 bytes to the offset `into` of a GPU's shared memory, which
    /// [`Barrier::Copies`] waits for. If the scalar mask is false it reads nothing, and writes zeros.
    Copy {
        into: Node,
        ty: ValueType,
        buffer: BufferId,
        offset: Node,
        mask: Option<Node>,
        /// Whether the block reads the same bytes again, so that its own cache should keep them.
        is_reused: bool,
    },
    /// Groups the thread's copies since its last `Commit` into a batch, which may be empty (`cp.async.commit_group`).
    Commit,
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
    Let(Node),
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
    /// Records an index out of range. The kernel goes on, and returns a value other than zero.
    Fault,
    /// A step of a CPU's matrix unit, which holds sums of this shape from `Clear` to `Store`.
    Matrix {
        shape: MatrixShape,
        operation: Matrix,
        operands: Vec<Node>,
    },
    Barrier(Barrier),
    /// Binds `result`. All the threads of a warp run it together.
    Warp {
        result: Node,
        operation: Warp,
        operands: Vec<Node>,
    },
}

/// The most rows in one of a matrix unit's registers, and the words of 32 bits in each.
pub const MATRIX_SIDE: u32 = 16;

/// Sums in up to two by two of those registers, and the words of factors that one step adds to each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape {
    pub rows: u32,
    pub columns: u32,
    pub words: u32,
}

impl MatrixShape {
    /// The registers down and across. Each has all its columns, in use or not.
    pub fn blocks(self) -> [u32; 2] {
        [self.rows, self.columns].map(|count| count.div_ceil(MATRIX_SIDE))
    }

    /// How many sums apart their rows lie on the stack.
    pub fn pitch(self) -> u32 {
        self.columns.next_multiple_of(MATRIX_SIDE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matrix {
    Clear,
    /// Adds the products of data, which has this type, and weights: `U8` by `I8`, or `Bf16` by `Bf16`.
    ///
    /// The operands count elements. They are the data's offset and the distance between its rows, each of which has
    /// its words together; then the distance between the weights' words; then an offset for each block of columns,
    /// whose words lie side by side.
    Multiply(Type, [BufferId; 2]),
    /// Leaves the sums at the start of [`BufferId::STACK`].
    Store,
}

/// What a GPU's thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    /// All the block's threads, whose stores can then be read.
    Block,
    /// Likewise, those of its warp.
    Warp,
    /// All but so many of its latest batches of copies, which then count as its stores.
    Copies(u32),
}

/// The threads of a GPU that run in step.
pub const WARP: i64 = 32;

/// A warp-level operation. A *word* is an `I32` of packed elements, and a *fragment* is 8 rows of 4 words, of which
/// thread `t` holds word `t % 4` of row `t / 4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Warp {
    /// A butterfly shuffle: gives the scalar operand of the thread whose number differs in these bits.
    Exchange(u32),
    /// Gives 2 to the power of each thread's own `F32`, within 2 units in the last place.
    PowerOfTwo,
    /// `ldmatrix`: loads 2 or 4 fragments from shared memory. The operand of thread `t` is the offset, in words, of row
    /// `t % 8` of fragment `t / 8`.
    Fragments,
    /// A tensor core's `mma`.
    ///
    /// Adds the products of 16 rows with 8 rows, each 8 words of these types, to the third operand. The first has the
    /// fragments of rows 0 and 8, then of the same rows from word 4; the second likewise for its rows. Thread `t` holds
    /// sums `2 * (t % 4)` and the next, of row `t / 4` and then of the row 8 below. An `F32` loses its low 13 bits.
    Multiply([Type; 2]),
}

/// How a GPU runs a kernel: each task is a block of threads, and `FirstTask` is its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    pub threads: u32,
    /// The size of [`BufferId::SHARED`].
    pub shared_bytes: u32,
    /// Whether it may start, and load constants, before the kernel before it has ended.
    pub overlaps: bool,
}

/// A function of buffers, sizes and a range of tasks, with the signature that [`crate::program::Program`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The kind of schedule and its tile, for dumps and profiles. It is a C identifier, and need not be unique.
    pub name: String,
    /// The entries that override those of the World's spec.
    pub spec: Spec,
    /// `None` on a CPU.
    pub launch: Option<Launch>,
    pub buffers: Vec<Buffer>,
    pub registers: Vec<ValueType>,
    pub nodes: Nodes,
    pub body: Vec<Stmt>,
}
