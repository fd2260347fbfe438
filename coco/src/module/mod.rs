//! Modules and functions, and the arenas that hold a function's bags and objects.

mod control;
mod dims;
mod group;
mod instr;
mod storage;
mod uses;

pub use control::{Control, jumps};
pub use dims::{Dim, Dims};
pub use group::{Group, Loop, Member};
pub use instr::{Accumulator, BlockSum, Eval, Instr, Work};
pub use storage::{Bag, BagId, Layout, Object, ObjectId, Placement, Quantisation, Role, Source};
pub use uses::Uses;

use crate::expr::{Access, Form};
use crate::index::{Var, map};
use crate::spec::Spec;
use crate::{Expr, Index, Ranges, Type};

/// Each function is an entry of the library, the main graph first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    pub spec: Spec,
    pub functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Zero,
    NotNegative,
}

/// What the open dimensions must satisfy. A run that breaks it is refused with the message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    pub index: Index,
    pub relation: Relation,
    pub message: String,
}

impl Constraint {
    pub fn holds(&self, dims: &[i64]) -> bool {
        let value = self.index.evaluate(&|var| if let Var::Dim(n) = var { dims[n] } else { 0 });
        value == 0 || value > 0 && self.relation == Relation::NotNegative
    }
}

/// An input or output. Its bag has that role, belongs to no other port and keeps the row-major layout. Each extent of
/// an input that the caller gives is a number or a bare open dimension.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub bag: BagId,
    pub quantisation: Option<Quantisation>,
}

/// An input and an output that the session keeps in the caller's stead: the output is the input of the next run.
#[derive(Clone, Debug, PartialEq)]
pub struct Carry {
    pub growth: Option<Growth>,
}

/// The axis along which a carried tensor changes its length. The extent of both bags there is an open dimension, the
/// *room*, which the session chooses. Nothing is read or written past the length.
#[derive(Clone, Debug, PartialEq)]
pub struct Growth {
    pub axis: usize,
    /// The open dimension that has the input's length.
    pub length: usize,
    /// The output's length.
    pub next: Index,
}

/// `function[id]` gives a bag or an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub spec: Spec,
    pub dims: Dims,
    pub constraints: Vec<Constraint>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// One for each of the last inputs, and of as many last outputs.
    pub carries: Vec<Carry>,
    pub bags: Vec<Bag>,
    pub objects: Vec<Object>,
    pub body: Vec<Instr>,
}

impl Function {
    pub fn add_bag(&mut self, bag: Bag) -> BagId {
        self.bags.push(bag);
        BagId(self.bags.len() - 1)
    }

    pub fn add_object(&mut self, object: Object) -> ObjectId {
        self.objects.push(object);
        ObjectId(self.objects.len() - 1)
    }

    /// Adds an object that sees the whole bag as it is.
    pub fn add_whole(&mut self, bag: BagId) -> ObjectId {
        let shape = self[bag].shape.clone();
        self.add_object(Object { bag, map: map::identity(shape.len()), shape, source: None })
    }

    /// Whether the object sees its whole bag as it is.
    pub fn is_whole(&self, object: ObjectId) -> bool {
        let object = &self[object];
        object.shape == self[object.bag].shape && object.map == map::identity(object.shape.len())
    }

    pub fn bag_ids(&self) -> impl DoubleEndedIterator<Item = BagId> + use<> {
        (0..self.bags.len()).map(BagId)
    }

    pub fn object_ids(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (0..self.objects.len()).map(ObjectId)
    }

    /// The bag that owns this one's memory: itself, or the first of a chain of bags that each lie over the last.
    pub fn home(&self, mut bag: BagId) -> BagId {
        while let Some(Placement::Over(other)) = self[bag].placement
            && self[bag].role != Role::Output
        {
            bag = other;
        }
        bag
    }

    /// Whether the instruction is a Shuffle that finds every element in its place already.
    pub fn is_in_place(&self, instr: &Instr) -> bool {
        matches!(&instr.work, Work::Shuffle(shuffle) if self.home(shuffle.from) == self.home(shuffle.into))
    }

    /// Each carry, with its input and its output.
    pub fn carried(&self) -> impl Iterator<Item = (&Carry, [&Port; 2])> {
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|all| &all[all.len() - self.carries.len()..]);
        self.carries.iter().zip(inputs.iter().zip(outputs).map(<[_; 2]>::from))
    }

    pub fn bag_of(&self, object: ObjectId) -> &Bag {
        &self[self[object].bag]
    }

    /// A load without guards.
    pub fn load(&self, object: ObjectId, indices: Vec<Index>) -> Expr {
        Expr::load(object, indices, self.bag_of(object).ty)
    }

    /// The instruction as a sequence of Evals. For a Shuffle, this adds objects for its two bags.
    pub fn as_evals(&mut self, instr: &Instr) -> Vec<Eval> {
        match &instr.work {
            Work::Copy { from, into } => {
                vec![Eval::new(self, *into, self.load(*from, map::identity(self[*from].shape.len())))]
            }
            Work::Shuffle(shuffle) => {
                let (from, into) = (self.add_whole(shuffle.from), self.add_whole(shuffle.into));
                let eval = |piece: crate::Piece| Eval {
                    extents: piece.counts(),
                    store: Access { object: into, indices: piece.destination() },
                    ..Eval::new(self, into, self.load(from, piece.source))
                };
                shuffle.all_pieces().into_iter().map(eval).collect()
            }
            _ => instr.evals().to_vec(),
        }
    }

    /// Whether the expression depends on nothing but the axes and the constants, which it reads without guards, and
    /// may be computed ahead of time.
    pub fn is_constant(&self, expr: &Expr) -> bool {
        let parts = expr.parts();
        parts.iter().all(|part| match part.form() {
            Form::Const(_) | Form::Apply(..) => true,
            Form::Load(load) => load.is_plain() && self.bag_of(load.access.object).constant().is_some(),
            Form::Index(_) => part.is_place_in(&parts),
            Form::Acc(..) => false,
        })
    }

    /// The size of the constants that the Evals read, unless they are fallbacks.
    pub fn constant_bytes(&self, evals: &[Eval]) -> usize {
        let loads = evals.iter().filter(|eval| !eval.is_fallback()).flat_map(Eval::loads);
        let bags: std::collections::BTreeSet<BagId> = loads.map(|load| self[load.access.object].bag).collect();
        bags.into_iter().filter_map(|bag| self[bag].constant()).map(|data| data.len()).sum()
    }

    /// Whether an ordered Eval has no dependence along this axis: each step reads and writes only its own slice of the
    /// variable.
    pub fn is_independent(&self, eval: &Eval, axis: usize) -> bool {
        let Some(slice) = self.coordinates(&eval.store).iter().position(|index| *index == Index::axis(axis)) else {
            return false;
        };
        let mut own =
            eval.loads().into_iter().filter(|load| self[load.access.object].bag == self[eval.store.object].bag);
        own.all(|load| self.coordinates(&load.access)[slice] == Index::axis(axis))
    }

    /// Whether `pack-weights` computes the expression ahead of time. Weights stay narrow, and the kernel widens them,
    /// unless they are few or become other integers.
    pub fn is_packable(&self, expr: &Expr) -> bool {
        let is_large = |part: &Expr| {
            let mut bags = part.parts().into_iter().filter_map(Expr::as_load).map(|it| self.bag_of(it.access.object));
            bags.any(|bag| bag.elements().fixed() > Some(Bag::FEW_ELEMENTS))
        };
        let is_widened = |part: &Expr| {
            let is_stored = part.as_load().is_some() || part.ty() == Type::Bf16;
            let stays = part.as_field().is_some() || is_stored && expr.ty().is_float();
            stays && part.stored_bits() < expr.stored_bits() && is_large(part)
        };
        expr.as_widening().is_none() && self.is_constant(expr) && !expr.parts().into_iter().any(is_widened)
    }

    /// Whether any of the indices uses a dimension that is computed from data.
    pub fn is_data_dependent<'a>(&self, indices: impl IntoIterator<Item = &'a Index>) -> bool {
        indices.into_iter().any(|index| index.any_var(&mut |var| matches!(var, Var::Dim(n) if self.dims[n].defined)))
    }

    /// The most bytes that the bounds of the dimensions allow the bag, unless it counts as unbounded.
    pub fn bound_on_bytes(&self, bag: BagId) -> Option<i64> {
        let (bag, ranges) = (&self[bag], self.ranges());
        let times = |bytes: i64, extent| bytes.saturating_mul(ranges.bounds(extent).1.max(0));
        let most = bag.shape.iter().fold(bag.ty.bytes() as i64, times);
        (bag.bytes().fixed().is_some() || most < Bag::MOST_RESERVED).then_some(most)
    }

    /// The most room that the bag takes while it is alive, as far as a plan can tell.
    pub fn transient_room(&self, bag: BagId) -> i64 {
        let bytes = self[bag].role.is_transient().then(|| self.bound_on_bytes(bag).unwrap_or(i64::MAX));
        Bag::room(bytes.unwrap_or(0).min(Bag::MOST_RESERVED))
    }

    /// The bytes that a plan reserves for the bag, if its shape is fixed or every open dimension has a bound of its own.
    /// Only a microcontroller reserves room for a size that depends on data.
    pub fn most_bytes(&self, bag: BagId, spec: &Spec) -> Option<i64> {
        let bounded = self.dims.iter().take_while(|dim| !dim.defined).all(|dim| dim.max < Dim::LIMIT)
            && !self.is_data_dependent(&self[bag].shape);
        self.bound_on_bytes(bag).filter(|_| self[bag].bytes().fixed().is_some() || bounded || spec.is_microcontroller())
    }

    /// The ranges of the dimensions. The first axis of an input of rank 2 or more is taken for a batch.
    pub fn ranges(&self) -> Ranges {
        let batch = |port: &Port| match &self.bags.get(port.bag.0)?.shape[..] {
            [first, _, ..] if let Some(Var::Dim(n)) = first.as_var() => Some(n),
            _ => None,
        };
        let small = if self.dims.is_empty() { Vec::new() } else { self.inputs.iter().filter_map(batch).collect() };
        Ranges { dims: self.dims.bounds(), small, ..Ranges::default() }
    }

    /// The element's coordinates in its bag.
    pub fn coordinates(&self, access: &Access) -> Vec<Index> {
        map::apply(&self[access.object].map, &access.indices)
    }

    /// The element's offset in its bag's memory, in elements.
    pub fn offset(&self, access: &Access) -> Index {
        self.bag_of(access.object).offset(&self.coordinates(access))
    }
}

macro_rules! arena {
    ($id:ty, $entity:ty, $field:ident) => {
        impl std::ops::Index<$id> for Function {
            type Output = $entity;
            fn index(&self, id: $id) -> &$entity {
                &self.$field[id.0]
            }
        }
        impl std::ops::IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $entity {
                &mut self.$field[id.0]
            }
        }
    };
}

arena!(BagId, Bag, bags);
arena!(ObjectId, Object, objects);
