//! Generic traversal: the operands and blocks of statements and values, and a side table keyed by node.

use crate::{Def, Kernel, Node, Stmt};

/// The values that a statement uses, through either kind of reference.
macro_rules! values {
    ($stmt:expr) => {{
        let (few, many) = match $stmt {
            Stmt::Load { offset, mask, .. } => ([Some(offset), mask.into(), None], None),
            Stmt::Copy { into, offset, mask, .. } => ([Some(into), Some(offset), mask.into()], None),
            Stmt::Store { offset: a, value: b, .. } | Stmt::For { start: a, end: b, .. } => {
                ([Some(a), Some(b), None], None)
            }
            Stmt::Prefetch { bytes: value, .. }
            | Stmt::Set { value, .. }
            | Stmt::Let(value)
            | Stmt::If { condition: value, .. } => ([Some(value), None, None], None),
            Stmt::Warp { operands, .. } | Stmt::Matrix { operands, .. } => ([None, None, None], Some(operands)),
            Stmt::Get { .. } | Stmt::Fault | Stmt::Commit | Stmt::Barrier(_) => ([None, None, None], None),
        };
        few.into_iter().flatten().chain(many.into_iter().flatten())
    }};
}

macro_rules! bound {
    ($stmt:expr) => {
        match $stmt {
            Stmt::Load { result: node, .. }
            | Stmt::Get { result: node, .. }
            | Stmt::Warp { result: node, .. }
            | Stmt::For { counter: node, .. } => Some(node),
            _ => None,
        }
    };
}

macro_rules! blocks {
    ($stmt:expr) => {
        match $stmt {
            Stmt::For { body, .. } => [Some(body), None],
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    };
}

impl Stmt {
    /// The values that it uses itself, not those of its blocks.
    pub fn values(&self) -> impl Iterator<Item = Node> {
        values!(self).copied()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        values!(self)
    }

    /// The value that it binds: a result for the rest of its block, or a counter for its body.
    pub fn bound(&self) -> Option<Node> {
        bound!(self).copied()
    }

    pub fn bound_mut(&mut self) -> Option<&mut Node> {
        bound!(self)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        blocks!(self)
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        blocks!(self)
    }
}

impl Kernel {
    /// Whether any statement, at any depth, passes the test.
    pub fn any_stmt(&self, test: impl Fn(&Stmt) -> bool) -> bool {
        fn any(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
            block.iter().any(|stmt| test(stmt) || stmt.blocks().any(|inner| any(inner, test)))
        }
        any(&self.body, &test)
    }

    pub fn uses_matrix_unit(&self) -> bool {
        self.any_stmt(|stmt| matches!(stmt, Stmt::Matrix { .. }))
    }

    /// The slots of the entry's table of sizes that the kernel refers to, in rising order.
    pub fn slots(&self) -> Vec<u32> {
        let slot = |node| if let Def::Size(slot) = self.nodes[node] { Some(slot) } else { None };
        let mut slots: Vec<u32> = self.nodes.iter().filter_map(slot).collect();
        slots.sort_unstable();
        slots
    }
}

impl Def {
    pub fn operands(&self) -> impl Iterator<Item = Node> {
        let (first, rest): (&[Node], _) = match self {
            Def::Apply(_, operands) | Def::Build(operands) => (operands, None),
            Def::Products(_, operands) => (operands, None),
            Def::Splat(value) | Def::Words(value) => (&[], Some(*value)),
            Def::Permute(a, b, _) => (std::slice::from_ref(a), Some(*b)),
            _ => (&[], None),
        };
        first.iter().copied().chain(rest)
    }

    /// The same definition over other operands.
    pub fn map_operands(&self, mut replace: impl FnMut(Node) -> Node) -> Def {
        match self {
            Def::Apply(op, operands) => Def::Apply(*op, operands.iter().copied().map(replace).collect()),
            Def::Build(scalars) => Def::Build(scalars.iter().copied().map(replace).collect()),
            Def::Splat(value) => Def::Splat(replace(*value)),
            Def::Products(side, operands) => Def::Products(*side, operands.map(replace)),
            Def::Words(value) => Def::Words(replace(*value)),
            Def::Permute(a, b, picks) => Def::Permute(replace(*a), replace(*b), picks.clone()),
            leaf => leaf.clone(),
        }
    }
}

/// A dense side table with a value for each node, initially the default. It grows as nodes are added.
#[derive(Default)]
pub(crate) struct NodeMap<T>(Vec<T>);

impl<T: Copy + Default> NodeMap<T> {
    pub fn get(&self, node: Node) -> T {
        self.0.get(node.0 as usize).copied().unwrap_or_default()
    }

    /// Returns the previous value.
    pub fn set(&mut self, node: Node, value: T) -> T {
        if self.0.len() <= node.0 as usize {
            self.0.resize((node.0 as usize + 1).next_power_of_two(), T::default());
        }
        std::mem::replace(&mut self.0[node.0 as usize], value)
    }
}
