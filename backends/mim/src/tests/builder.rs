//! Builds the kernels of the tests.

use coco::{Op, Type};

use crate::{Buffer, BufferId, Def, Kernel, Node, Nodes, Stmt, ValueType};

pub trait Operand {
    fn node(self, nodes: &mut Nodes) -> Node;
}

impl Operand for Node {
    fn node(self, _: &mut Nodes) -> Node {
        self
    }
}

impl Operand for i64 {
    fn node(self, nodes: &mut Nodes) -> Node {
        nodes.int(self)
    }
}

impl Operand for Def {
    fn node(self, nodes: &mut Nodes) -> Node {
        nodes.intern(self, ValueType::INDEX)
    }
}

/// Loads come from the first buffer, and stores go to the second.
pub struct Builder(pub Kernel);

/// A verified kernel with two buffers of this many bytes.
pub fn kernel(bytes: i64, build: impl FnOnce(&mut Builder)) -> Kernel {
    let mut builder = Builder(Kernel { name: "test".into(), ..Kernel::default() });
    builder.0.buffers =
        vec![Buffer { bytes: builder.node(bytes), slack: 0, is_constant: false, is_looked_up: false }; 2];
    build(&mut builder);
    builder.0.verify().unwrap();
    builder.0
}

impl Builder {
    pub fn node(&mut self, value: impl Operand) -> Node {
        value.node(&mut self.0.nodes)
    }

    pub fn op(&mut self, op: Op, a: impl Operand, b: impl Operand) -> Node {
        let operands = [self.node(a), self.node(b)];
        self.0.nodes.apply(op, &operands)
    }

    pub fn load(&mut self, element: Type, lanes: u32, offset: impl Operand, mask: Option<Node>) -> Node {
        let (offset, result) = (self.node(offset), self.0.nodes.bound(ValueType { element, lanes }));
        self.0.body.push(Stmt::Load { result, buffer: BufferId(0), offset, mask });
        result
    }

    pub fn store(&mut self, offset: impl Operand, value: impl Operand) {
        let (offset, value) = (self.node(offset), self.node(value));
        self.0.body.push(Stmt::Store { buffer: BufferId(1), offset, value });
    }

    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.0.body);
        build(self);
        std::mem::replace(&mut self.0.body, outer)
    }

    pub fn each(&mut self, start: impl Operand, end: impl Operand, unroll: u32, build: impl FnOnce(&mut Self, Node)) {
        let (start, end, counter) = (self.node(start), self.node(end), self.0.nodes.bound(ValueType::INDEX));
        let body = self.block(|builder| build(builder, counter));
        self.0.body.push(Stmt::For { counter, start, end, unroll, body });
    }

    pub fn when(&mut self, condition: Node, build: impl FnOnce(&mut Self)) {
        let then = self.block(build);
        self.0.body.push(Stmt::If { condition, then, otherwise: Vec::new() });
    }
}

pub const BYTES: i64 = 512;

/// Two buffers of [`BYTES`]: one in which no byte is zero, and one of zeros.
pub fn memory() -> Vec<Vec<u8>> {
    vec![(0..BYTES).map(|n| (n % 61) as u8 + 1).collect(), vec![0; BYTES as usize]]
}
