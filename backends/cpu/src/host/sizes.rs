//! An entry's table of sizes, and the kernel that fills it from the open dimensions.

use coco::{Function, Index, Op, Type};
use mim::program::Size;
use mim::{Buffer, BufferId, Def, Kernel, Node, Stmt};
use rustc_hash::FxHashMap;

use crate::emit::Builder;

pub struct Sizes {
    pub builder: Builder,
    dims: u32,
    slots: FxHashMap<Node, u32>,
}

impl Sizes {
    pub fn new(function: &Function) -> Sizes {
        Sizes {
            builder: Builder::new(function.ranges()),
            dims: function.dims.len() as u32,
            slots: FxHashMap::default(),
        }
    }

    pub fn of(&mut self, index: &Index) -> Size {
        let value = self.builder.index(index);
        self.size(value)
    }

    pub fn size(&mut self, value: Node) -> Size {
        match self.builder.kernel.nodes[value] {
            Def::Const(fixed) => Size::Fixed(fixed.to_int() as i64),
            Def::Size(slot) => Size::Slot(slot),
            _ => Size::Slot(self.slot(value)),
        }
    }

    /// A slot that holds whether the index is zero, or else whether it is not negative.
    pub fn check(&mut self, index: &Index, zero: bool) -> u32 {
        let operands = [self.builder.index(&Index::ZERO), self.builder.index(index)];
        let holds = self.builder.apply(if zero { Op::Eq } else { Op::Le }, &operands);
        let value = self.builder.apply(Op::Cast(Type::I64), &[holds]);
        self.slot(value)
    }

    fn slot(&mut self, value: Node) -> u32 {
        let next = self.dims + self.slots.len() as u32;
        *self.slots.entry(value).or_insert_with(|| {
            let offset = self.builder.kernel.nodes.int(next.into());
            self.builder.push(Stmt::Store { buffer: BufferId(0), offset, value });
            next
        })
    }

    /// The length of the table, and its kernel if there is anything to compute.
    pub fn finish(self) -> (u32, Option<Kernel>) {
        let (slots, mut kernel) = (self.dims + self.slots.len() as u32, self.builder.kernel);
        kernel.name = "measure".into();
        kernel.buffers.push(Buffer { bytes: kernel.nodes.int(i64::from(slots) * 8), slack: 0 });
        (slots, (slots > self.dims).then_some(kernel))
    }
}
