//! Writing a kernel's statements in terms of coco's indices, with the range of every loop counter known.

use coco::index::{Atom, Func, Term, Var};
use coco::{Index, Op, Ranges, Type};
use mim::{Def, Kernel, Node, RegisterId, Stmt, ValueType};

/// Each value that the kernel binds to an index variable is a `Var::Axis`, numbered from the outermost.
pub struct Builder {
    pub kernel: Kernel,
    pub ranges: Ranges,
    /// The values of the tile coordinates.
    pub tiles: Vec<Node>,
    axes: Vec<Node>,
}

impl Builder {
    pub fn new(ranges: Ranges) -> Builder {
        Builder { kernel: Kernel::default(), ranges, tiles: Vec::new(), axes: Vec::new() }
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.kernel.body.push(stmt);
    }

    /// Applies the operation, with scalars spread over the lanes of the other operands.
    pub fn apply(&mut self, op: Op, operands: &[Node]) -> Node {
        let nodes = &mut self.kernel.nodes;
        let lanes = operands.iter().map(|&operand| nodes.ty(operand).lanes).max().unwrap_or(1);
        let operands: Vec<Node> = operands.iter().map(|&operand| nodes.splat(operand, lanes)).collect();
        nodes.apply(op, &operands)
    }

    /// The lanes of values of one type, one after another.
    pub fn join(&mut self, parts: Vec<Node>) -> Node {
        let nodes = &mut self.kernel.nodes;
        let append = |whole: Node, part: Node| {
            let (before, added) = (nodes.ty(whole).lanes, nodes.ty(part).lanes);
            let part = nodes.resize(part, before);
            nodes.permute(whole, part, (0..before + added).map(Some).collect())
        };
        parts.into_iter().reduce(append).expect("there is a part")
    }

    /// A variable for a value that lies in `0..extent`.
    pub fn bind(&mut self, value: Node, extent: Index) -> Index {
        self.axes.push(value);
        self.ranges.axes.push(extent);
        Index::axis(self.axes.len() - 1)
    }

    /// Adds the terms of the outer loops first, so that inner loops repeat only their own.
    pub fn index(&mut self, index: &Index) -> Node {
        let mut terms: Vec<&Term> = index.terms().iter().collect();
        terms.sort_by_key(|term| term.atoms.iter().map(Atom::last_var).max());
        let mut sum = None;
        for term in terms {
            let mut factors: Vec<Node> = term.atoms.iter().map(|atom| self.atom(atom)).collect();
            factors.extend((term.coefficient != 1).then(|| self.kernel.nodes.int(term.coefficient)));
            let product = factors.into_iter().reduce(|a, b| self.apply(Op::Mul, &[a, b]));
            sum = sum.into_iter().chain(product).reduce(|a, b| self.apply(Op::Add, &[a, b]));
        }
        let constant = self.kernel.nodes.int(index.constant());
        sum.map_or(constant, |sum| if index.constant() == 0 { sum } else { self.apply(Op::Add, &[sum, constant]) })
    }

    fn atom(&mut self, atom: &Atom) -> Node {
        match atom {
            Atom::Var(Var::Dim(n)) => self.kernel.nodes.intern(Def::Size(*n as u32), ValueType::INDEX),
            Atom::Var(Var::Tile(n)) => self.tiles[*n],
            Atom::Var(Var::Axis(n)) => self.axes[*n],
            Atom::Var(Var::Lookup(_)) => unreachable!("lookups are bound to variables before their load is written"),
            Atom::Call(func, args) => {
                let operands = [self.index(&args[0]), self.index(&args[1])];
                let unsigned = args.iter().all(|arg| self.ranges.bounds(arg).0 >= 0);
                match func {
                    Func::Div if unsigned => self.unsigned(Op::Div, operands, Type::I64),
                    Func::Mod if unsigned => self.unsigned(Op::Rem, operands, Type::I64),
                    Func::Div => self.apply(Op::FloorDiv, &operands),
                    Func::Mod => self.apply(Op::FloorMod, &operands),
                    Func::Min => self.apply(Op::Min, &operands),
                    Func::Max => self.apply(Op::Max, &operands),
                }
            }
        }
    }

    fn unsigned(&mut self, op: Op, operands: [Node; 2], result: Type) -> Node {
        let operands = operands.map(|operand| self.apply(Op::Bitcast(Type::U64), &[operand]));
        let value = self.apply(op, &operands);
        if result == Type::Bool { value } else { self.apply(Op::Bitcast(result), &[value]) }
    }

    /// Whether `0 <= index < extent`.
    pub fn within(&mut self, index: &Index, extent: &Index) -> Node {
        let operands = [self.index(index), self.index(&self.ranges.simplify(&extent.greater(0)))];
        self.unsigned(Op::Lt, operands, Type::Bool)
    }

    /// The statements that `write` adds, taken out of the kernel.
    fn block(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.kernel.body);
        write(self);
        std::mem::replace(&mut self.kernel.body, outer)
    }

    /// A loop over `start..end`, which lies within `0..extent`.
    pub fn over(&mut self, [start, end]: [Node; 2], extent: &Index, unroll: u32, write: impl FnOnce(&mut Self, Index)) {
        let counter = self.kernel.nodes.bound(ValueType::INDEX);
        let variable = if extent.is(1) { Index::ZERO } else { self.bind(counter, extent.clone()) };
        let body = self.block(|builder| write(builder, variable));
        self.push(Stmt::For { counter, start, end, unroll, body });
    }

    /// A loop over `0..extent`, unless that is one step or none.
    pub fn repeat(&mut self, extent: &Index, unroll: u32, write: impl FnOnce(&mut Self, Index)) {
        match extent.fixed() {
            Some(..=0) => {}
            Some(1) => write(self, Index::ZERO),
            _ => {
                let bounds = [self.kernel.nodes.int(0), self.index(extent)];
                self.over(bounds, extent, unroll, write);
            }
        }
    }

    pub fn when(&mut self, condition: Node, write: impl FnOnce(&mut Self)) {
        let then = self.block(write);
        self.push(Stmt::If { condition, then, otherwise: Vec::new() });
    }

    /// A new register that starts with this value.
    pub fn register(&mut self, value: Node) -> RegisterId {
        let register = RegisterId(self.kernel.registers.len() as u32);
        self.kernel.registers.push(self.kernel.nodes.ty(value));
        self.push(Stmt::Set { register, value });
        register
    }

    pub fn get(&mut self, register: RegisterId) -> Node {
        let result = self.kernel.nodes.bound(self.kernel.registers[register.0 as usize]);
        self.push(Stmt::Get { result, register });
        result
    }
}
