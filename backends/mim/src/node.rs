//! Pure values, scalar or vector, and the table that holds each of them once.

use coco::{Op, Scalar, Type};
use rustc_hash::FxHashMap;

/// A value's position in its kernel's [`Nodes`]. Equal values have equal positions, and operands come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(pub u32);

/// One lane is a scalar. A vector may have any number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueType {
    pub element: Type,
    pub lanes: u32,
}

impl ValueType {
    /// The type of offsets, counters and sizes.
    pub const INDEX: ValueType = ValueType { element: Type::I64, lanes: 1 };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// The same in every lane.
    Const(Scalar),
    /// A variable that one statement defines: a loop's counter, or a result such as a `Load`'s. The number is its id.
    Bound(u32),
    /// A slot of the entry's table of sizes.
    Size(u32),
    /// A call runs the tasks `FirstTask..EndTask`.
    FirstTask,
    EndTask,
    /// The thread has just run the step's tasks from this one up to `FirstTask`, so its scratch holds what they left.
    RunStart,
    /// The number of a GPU's thread in its block.
    Thread,
    /// Lane by lane, on operands that all have as many lanes.
    Apply(Op, Vec<Node>),
    /// A scalar in every lane.
    Splat(Node),
    /// A bit cast from a vector of narrower integers to one of `I32`.
    Words(Node),
    /// The third operand plus dot products of the other two, which are vectors of `I8` or `Bf16` and are cut into
    /// equal runs. Each square of so many sums a side, row-major, pairs that many runs of one with as many of the other.
    Products(u32, [Node; 3]),
    /// A vector of these scalars.
    Build(Vec<Node>),
    /// A shuffle of two vectors of one type, whose lanes are numbered through both. Picking one lane gives a scalar;
    /// a lane of `None` may hold anything.
    Permute(Node, Node, Vec<Option<u32>>),
}

/// `nodes[node]` gives the definition. The methods that build values normalise them.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    defs: Vec<(Def, ValueType)>,
    known: FxHashMap<(Def, ValueType), Node>,
}

impl Nodes {
    /// The node with exactly this definition.
    pub fn intern(&mut self, def: Def, ty: ValueType) -> Node {
        *self.known.entry((def, ty)).or_insert_with_key(|key| {
            self.defs.push(key.clone());
            Node(self.defs.len() as u32 - 1)
        })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (0..self.defs.len() as u32).map(Node)
    }

    pub fn ty(&self, node: Node) -> ValueType {
        self.defs[node.0 as usize].1
    }

    pub fn as_const(&self, node: Node) -> Option<Scalar> {
        if let Def::Const(value) = self[node] { Some(value) } else { None }
    }

    pub fn constant(&mut self, value: impl Into<Scalar>, lanes: u32) -> Node {
        let value = value.into();
        self.intern(Def::Const(value), ValueType { element: value.ty(), lanes })
    }

    /// A constant of [`ValueType::INDEX`].
    pub fn int(&mut self, value: i64) -> Node {
        self.constant(value, 1)
    }

    /// A new value for a statement to bind.
    pub fn bound(&mut self, ty: ValueType) -> Node {
        self.intern(Def::Bound(self.defs.len() as u32), ty)
    }

    /// # Panics
    /// If the operation does not take these operands.
    pub fn apply(&mut self, op: Op, operands: &[Node]) -> Node {
        crate::normalise::apply(self, op, operands)
    }

    /// The type of an operation's result.
    pub(crate) fn result(&self, op: Op, operands: &[Node]) -> ValueType {
        let lanes = self.ty(operands[0]).lanes;
        let types: Vec<Type> = operands.iter().map(|&operand| self.ty(operand).element).collect();
        let element = op.result(&types).filter(|_| operands.iter().all(|&operand| self.ty(operand).lanes == lanes));
        ValueType { element: element.unwrap_or_else(|| panic!("{op} does not take these {types:?}")), lanes }
    }

    /// A scalar in each of `lanes` lanes. A value that has them already is left as it is.
    pub fn splat(&mut self, value: Node, lanes: u32) -> Node {
        let ty = self.ty(value);
        match self[value] {
            _ if ty.lanes == lanes => value,
            Def::Const(constant) => self.constant(constant, lanes),
            _ => self.intern(Def::Splat(value), ValueType { lanes, ..ty }),
        }
    }

    pub fn words(&mut self, value: Node) -> Node {
        let ValueType { element, lanes } = self.ty(value);
        self.intern(Def::Words(value), ValueType { element: Type::I32, lanes: lanes * element.bits() / 32 })
    }

    pub fn products(&mut self, side: u32, operands: [Node; 3]) -> Node {
        self.intern(Def::Products(side, operands), self.ty(operands[2]))
    }

    pub fn build(&mut self, scalars: Vec<Node>) -> Node {
        let (first, lanes) = (scalars[0], scalars.len() as u32);
        if scalars.iter().all(|&scalar| scalar == first) {
            return self.splat(first, lanes);
        }
        self.intern(Def::Build(scalars), ValueType { lanes, ..self.ty(first) })
    }

    pub fn permute(&mut self, a: Node, b: Node, picks: Vec<Option<u32>>) -> Node {
        let (ty, lanes) = (self.ty(a), picks.len() as u32);
        let from_first = picks.iter().flatten().all(|&pick| pick < ty.lanes);
        let in_place = picks.iter().zip(0..).all(|(pick, lane)| pick.is_none_or(|pick| pick == lane));
        match (&self[a], &picks[..]) {
            _ if in_place && from_first && lanes == ty.lanes => a,
            (&Def::Const(constant), _) if from_first => self.constant(constant, lanes),
            (&Def::Splat(scalar), _) if from_first => self.splat(scalar, lanes),
            (Def::Build(scalars), [Some(lane)]) if from_first => scalars[*lane as usize],
            _ if ty.lanes == 1 => self.build(picks.iter().map(|pick| if *pick == Some(1) { b } else { a }).collect()),
            _ => self.intern(Def::Permute(a, b, picks), ValueType { lanes, ..ty }),
        }
    }

    pub fn lane(&mut self, vector: Node, lane: u32) -> Node {
        self.permute(vector, vector, vec![Some(lane)])
    }

    /// The first `lanes` lanes. Those that the value lacks hold anything.
    pub fn resize(&mut self, value: Node, lanes: u32) -> Node {
        let present = self.ty(value).lanes;
        self.permute(value, value, (0..lanes).map(|lane| (lane < present).then_some(lane)).collect())
    }
}

impl std::ops::Index<Node> for Nodes {
    type Output = Def;
    fn index(&self, node: Node) -> &Def {
        &self.defs[node.0 as usize].0
    }
}

impl PartialEq for Nodes {
    fn eq(&self, other: &Nodes) -> bool {
        self.defs == other.defs
    }
}

impl Eq for Nodes {}

impl std::hash::Hash for Nodes {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.defs.hash(state);
    }
}
