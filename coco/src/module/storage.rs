//! Bags, which are storage, and objects, which are tensors seen in them.

use bytes::Bytes;

use crate::index::map;
use crate::{Index, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BagId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Never written.
    Input,
    /// Written as a temporary is, and readable afterwards.
    Output,
    /// Its elements, row-major and little-endian. They may be a view of the model's file, and need not be aligned.
    Constant(Bytes),
    /// Kept between runs, starting from these elements. It may be written any number of times.
    State(Bytes),
    /// Each element is written at most once, and before any instruction reads it.
    Temporary,
    /// A temporary of one tile of one Group.
    Local,
    /// Like a temporary, but written any number of times. It loses its contents when its size changes.
    Variable,
}

impl Role {
    /// Whether a plan finds it a place for part of a run.
    pub fn is_transient(&self) -> bool {
        matches!(self, Role::Temporary | Role::Local | Role::Variable)
    }

    /// Whether an element may change after it has been read.
    pub fn is_mutable(&self) -> bool {
        matches!(self, Role::State(_) | Role::Variable)
    }
}

/// How a bag's elements lie in memory. It never changes what a function computes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The bag's axes, from the outermost to the one with unit stride.
    pub order: Vec<usize>,
}

/// Where a bag lies: in the arena, unless its case says otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// At this byte offset.
    At(u64),
    /// Just past the end of all these bags, whose sizes are known only at run time.
    Above(Vec<BagId>),
    /// In place of this bag, whose last use is the instruction that overwrites it element by element, or copies it.
    /// A variable may also lie over the output or state that it is copied to in the end. An output lies over an input
    /// only in the runs whose caller gives one buffer for both.
    Over(BagId),
    /// Outside the arena, in this block of memory, which grows when the bag is written. It is for sizes that depend
    /// on data.
    Block(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bag {
    pub ty: Type,
    /// In terms of the open dimensions. Elements are numbered row-major.
    pub shape: Vec<Index>,
    pub role: Role,
    /// Row-major until one is chosen, which happens only for temporaries and locals.
    pub layout: Option<Layout>,
    pub placement: Option<Placement>,
    /// States with the same key share their memory, across the functions of a module.
    pub key: Option<usize>,
}

impl Bag {
    /// The alignment in bytes of every bag that modelc places: a cache line, and the widest vector.
    pub const ALIGNMENT: i64 = 64;

    /// If its bounds allow a bag more bytes than this, it counts as unbounded and is sized at each run.
    pub const MOST_RESERVED: i64 = 1 << 36;

    /// A constant of up to so many elements may be widened or repeated, since it takes little room either way.
    pub const FEW_ELEMENTS: i64 = 4096;

    /// The key of the state that holds a session's seed, one `U64`. A library sets it at each reset.
    pub const SEED_KEY: usize = u32::MAX as usize;

    pub fn new(ty: Type, shape: Vec<Index>, role: Role) -> Bag {
        Bag { ty, shape, role, layout: None, placement: None, key: None }
    }

    /// The room that so many bytes take in an arena.
    pub fn room(bytes: i64) -> i64 {
        bytes.saturating_add(Bag::ALIGNMENT - 1) / Bag::ALIGNMENT * Bag::ALIGNMENT
    }

    pub fn elements(&self) -> Index {
        Index::product(&self.shape)
    }

    pub fn bytes(&self) -> Index {
        self.elements() * self.ty.bytes() as i64
    }

    pub fn constant(&self) -> Option<&Bytes> {
        if let Role::Constant(data) = &self.role { Some(data) } else { None }
    }

    /// Whether it is a temporary that has no place in memory yet, so that a pass may still change or remove it.
    pub fn is_unplaced_temporary(&self) -> bool {
        self.role == Role::Temporary && self.placement.is_none()
    }

    /// The axes, from the outermost in memory to the innermost.
    pub fn order(&self) -> Vec<usize> {
        self.layout.as_ref().map_or_else(|| (0..self.shape.len()).collect(), |layout| layout.order.clone())
    }

    /// The offset of an element in the bag's memory, in elements.
    pub fn offset(&self, coordinates: &[Index]) -> Index {
        let order = self.order();
        let ordered = |indices: &[Index]| order.iter().map(|&axis| indices[axis].clone()).collect::<Vec<_>>();
        map::flatten(&ordered(coordinates), &ordered(&self.shape))
    }
}

/// `real = scale * (stored - zero_point)`, with one pair for the tensor or one for each step along `axis`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantisation {
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub axis: usize,
}

/// The tensor of the model that an object stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    pub quantisation: Option<Quantisation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub bag: BagId,
    pub shape: Vec<Index>,
    /// The bag's coordinates in terms of the object's axes.
    pub map: Vec<Index>,
    pub source: Option<Source>,
}
