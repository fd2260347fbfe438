//! An entry's table of sizes: which slot holds which formula in the dimensions.

use coco::index::Var;
use coco::spec::Device;
use coco::{Bag, Constraint, Function, Index, Op, Relation, Scalar, Type};
use mim::program::{Check, Size};
use mim::{Def, Node, Nodes};
use rustc_hash::FxHashMap;

use crate::Builder;

/// What a size that might overflow becomes. No system grants it, and thousands of them still add up.
const TOO_MANY_BYTES: i64 = 1 << 49;

/// On a GPU, room grows in these steps, so that a cache's next token finds the same addresses and replays the same graph.
const GPU_ROOM: i64 = 4 << 10;

pub struct Sizes {
    pub builder: Builder,
    /// What the room for a bag is a multiple of.
    alignment: i64,
    dims: u32,
    slots: FxHashMap<Node, u32>,
}

pub struct Table {
    pub nodes: Nodes,
    /// The length, with the dimensions.
    pub slots: u32,
    /// Each slot after the dimensions with its value, in rising order.
    pub formulas: Vec<(u32, Node)>,
}

impl Sizes {
    pub fn new(function: &Function, device: Device) -> Sizes {
        Sizes {
            builder: Builder::new(function.ranges(), Device::Cpu),
            alignment: if device == Device::Cuda { GPU_ROOM } else { Bag::ALIGNMENT },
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

    /// The room for a bag, a multiple of the alignment. In a block that a run skips, its extents may be anything.
    pub fn room(&mut self, bag: &Bag) -> Node {
        let builder = &mut self.builder;
        let (mut bytes, zero) = (builder.index(&(bag.ty.bytes() as i64).into()), builder.index(&Index::ZERO));
        let mut roughly = builder.apply(Op::Cast(Type::F64), &[bytes]);
        for extent in &bag.shape {
            let extent = builder.index(extent);
            let extent = builder.apply(Op::Max, &[extent, zero]);
            let float = builder.apply(Op::Cast(Type::F64), &[extent]);
            (bytes, roughly) = (builder.apply(Op::Mul, &[bytes, extent]), builder.apply(Op::Mul, &[roughly, float]));
        }
        let [limit, spare, mask] =
            [TOO_MANY_BYTES, self.alignment - 1, -self.alignment].map(|n| builder.kernel.nodes.int(n));
        let float_limit = builder.kernel.nodes.constant(Scalar::from_int(Type::F64, TOO_MANY_BYTES.into()), 1);
        let (fits, padded) = (builder.apply(Op::Lt, &[roughly, float_limit]), builder.apply(Op::Add, &[bytes, spare]));
        let aligned = builder.apply(Op::And, &[padded, mask]);
        builder.apply(Op::Select, &[fits, aligned, limit])
    }

    pub fn of_bag(&mut self, bag: &Bag) -> Size {
        let room = self.room(bag);
        self.size(room)
    }

    /// 1 if zero compares so with the index, and otherwise 0.
    fn compare(&mut self, op: Op, index: &Index) -> Node {
        let operands = [self.builder.index(&Index::ZERO), self.builder.index(index)];
        let holds = self.builder.apply(op, &operands);
        self.builder.apply(Op::Cast(Type::I64), &[holds])
    }

    pub fn is_zero(&mut self, index: &Index) -> Size {
        let value = self.compare(Op::Eq, index);
        self.size(value)
    }

    /// Its message also names the inputs' dimensions that the constraint is about.
    pub fn check(&mut self, function: &Function, constraint: &Constraint) -> Check {
        let value =
            self.compare(if constraint.relation == Relation::Zero { Op::Eq } else { Op::Le }, &constraint.index);
        let source = |n: usize| {
            function.inputs[..function.inputs.len() - function.carries.len()].iter().find_map(|port| {
                let axis = function[port.bag].shape.iter().position(|extent| *extent == Index::dim(n))?;
                Some(format!("dimension {axis} of input \"{}\"", port.name))
            })
        };
        let open = function.dims.iter().take_while(|dim| !dim.defined).count();
        let used = (0..open).filter(|&n| constraint.index.uses(Var::Dim(n)));
        let sources: Vec<String> = used.filter_map(source).collect();
        let about =
            if sources.is_empty() { String::new() } else { format!("{} does not fit: ", sources.join(" with ")) };
        Check { slot: self.slot(value), message: about + &constraint.message }
    }

    fn slot(&mut self, value: Node) -> u32 {
        let next = self.dims + self.slots.len() as u32;
        *self.slots.entry(value).or_insert(next)
    }

    pub fn finish(self) -> Table {
        let mut formulas: Vec<_> = self.slots.into_iter().map(|(value, slot)| (slot, value)).collect();
        formulas.sort_by_key(|&(slot, _)| slot);
        Table { nodes: self.builder.kernel.nodes, slots: self.dims + formulas.len() as u32, formulas }
    }
}
