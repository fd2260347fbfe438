//! Writing a kernel's statements in terms of coco's indices, with the range of every loop counter known.

use std::collections::BTreeMap;

use coco::index::{Atom, Func, Term, Var};
use coco::spec::Device;
use coco::{Index, Op, Ranges, Scalar, Type};
use mim::{Def, Kernel, Node, RegisterId, Stmt, ValueType};

/// Each value that the kernel binds to an index variable is a `Var::Axis`, numbered from the outermost.
pub struct Builder {
    pub kernel: Kernel,
    pub device: Device,
    /// Whether indices are best computed in 32 bits.
    pub is_narrow: bool,
    pub ranges: Ranges,
    /// The values of the tile coordinates.
    pub tiles: Vec<Node>,
    axes: Vec<Node>,
}

impl Builder {
    pub fn new(ranges: Ranges, device: Device) -> Builder {
        Builder {
            kernel: Kernel::default(),
            device,
            is_narrow: device == Device::Cuda,
            ranges,
            tiles: Vec::new(),
            axes: Vec::new(),
        }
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
        if nodes.ty(parts[0]).lanes == 1 && self.device == Device::Cuda {
            return nodes.build(parts);
        }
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

    /// The type that these indices are best computed in.
    fn index_type<'a>(&self, indices: impl IntoIterator<Item = &'a Index>) -> Type {
        let fits = |index: &Index| {
            let (least, most) = self.ranges.bounds(index);
            Type::I32.holds((least.into(), most.into()))
        };
        if self.is_narrow && indices.into_iter().all(fits) { Type::I32 } else { Type::I64 }
    }

    pub fn index(&mut self, index: &Index) -> Node {
        // The constant stays outside, where an address adds it for nothing.
        let varying = index - index.constant();
        if self.index_type([&varying]) == Type::I64 {
            return self.wrapped(index, Type::I64);
        }
        let (narrow, constant) = (self.wrapped(&varying, Type::I32), self.kernel.nodes.int(index.constant()));
        let wide = self.apply(Op::Cast(Type::I64), &[narrow]);
        self.apply(Op::Add, &[wide, constant])
    }

    /// As many of the index's low bits as the type has. It adds the terms of the outer loops first, so that inner loops
    /// repeat only their own, and multiplies a variable once by an open stride of several terms.
    fn wrapped(&mut self, index: &Index, ty: Type) -> Node {
        let number = |builder: &mut Self, n: i64| builder.kernel.nodes.constant(Scalar::from(n).cast(ty), 1);
        let mut sum = None;
        for (atoms, stride) in strides(index) {
            let mut factors = Vec::from_iter(stride.fixed().is_none().then(|| self.wrapped(&stride, ty)));
            factors.extend(atoms.iter().map(|atom| self.atom(atom, ty)));
            factors.extend(stride.fixed().filter(|stride| *stride != 1).map(|stride| number(self, stride)));
            let product = factors.into_iter().reduce(|a, b| self.apply(Op::Mul, &[a, b]));
            sum = sum.into_iter().chain(product).reduce(|a, b| self.apply(Op::Add, &[a, b]));
        }
        let constant = number(self, index.constant());
        sum.map_or(constant, |sum| if index.constant() == 0 { sum } else { self.apply(Op::Add, &[sum, constant]) })
    }

    fn atom(&mut self, atom: &Atom, ty: Type) -> Node {
        let value = match atom {
            Atom::Var(Var::Dim(n)) => self.kernel.nodes.intern(Def::Size(*n as u32), ValueType::INDEX),
            Atom::Var(Var::Tile(n)) => self.tiles[*n],
            Atom::Var(Var::Axis(n)) => self.axes[*n],
            Atom::Var(Var::Lookup(_)) => unreachable!("lookups are bound to variables before their load is written"),
            Atom::Call(func, args) => {
                let inner = self.index_type(args.iter());
                let operands = [self.wrapped(&args[0], inner), self.wrapped(&args[1], inner)];
                let unsigned = args.iter().all(|arg| self.ranges.bounds(arg).0 >= 0);
                match func {
                    Func::Div if unsigned => self.unsigned(Op::Div, operands),
                    Func::Mod if unsigned => self.unsigned(Op::Rem, operands),
                    Func::Div => self.apply(Op::FloorDiv, &operands),
                    Func::Mod => self.apply(Op::FloorMod, &operands),
                    Func::Min => self.apply(Op::Min, &operands),
                    Func::Max => self.apply(Op::Max, &operands),
                }
            }
        };
        self.apply(Op::Cast(ty), &[value])
    }

    fn unsigned(&mut self, op: Op, operands: [Node; 2]) -> Node {
        let signed = self.kernel.nodes.ty(operands[0]).element;
        let unsigned = if signed == Type::I32 { Type::U32 } else { Type::U64 };
        let operands = operands.map(|operand| self.apply(Op::Bitcast(unsigned), &[operand]));
        let value = self.apply(op, &operands);
        if op == Op::Lt { value } else { self.apply(Op::Bitcast(signed), &[value]) }
    }

    /// Whether `0 <= index < extent`.
    pub fn within(&mut self, index: &Index, extent: &Index) -> Node {
        let extent = self.ranges.simplify(&extent.greater(0));
        let ty = self.index_type([index, &extent]);
        let operands = [self.wrapped(index, ty), self.wrapped(&extent, ty)];
        self.unsigned(Op::Lt, operands)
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
        self.branch(condition, write, |_| {});
    }

    pub fn branch(&mut self, condition: Node, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        self.push(Stmt::If { condition, then, otherwise });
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

/// The index's terms as products of atoms, each with its stride, by their last variable. The dimensions of a term that
/// has other variables too go into the stride.
fn strides(index: &Index) -> impl Iterator<Item = (Vec<&Atom>, Index)> {
    let mut strides = BTreeMap::<_, Vec<Term>>::new();
    for term in index.terms() {
        let last = term.atoms.iter().filter_map(Atom::last_var).max();
        let is_dim = |var| matches!(var, Some(Var::Dim(_)));
        let (atoms, dims): (Vec<&Atom>, Vec<&Atom>) =
            term.atoms.iter().partition(|atom| is_dim(last) || !is_dim(atom.last_var()));
        let term = Term { atoms: dims.into_iter().cloned().collect(), coefficient: term.coefficient };
        strides.entry((last, atoms)).or_default().push(term);
    }
    strides.into_iter().map(|((_, atoms), terms)| (atoms, Index::sum(terms, 0)))
}
