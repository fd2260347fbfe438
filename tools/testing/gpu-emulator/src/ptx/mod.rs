//! The syntax of a PTX module. Names borrow from the text, and instructions are not yet understood.

mod body;
mod declarations;
mod tokens;

use rustc_hash::FxHashMap;

pub use declarations::parse;

use crate::number::{Class, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Parameter,
}

/// An architecture and a PTX version, both without their dot: 80 and 70 are `sm_80` and PTX 7.0.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub architecture: u32,
    pub version: u32,
}

#[derive(Default)]
pub struct Source<'a> {
    pub level: Level,
    /// The names of dynamic shared memory.
    pub shared: Vec<&'a str>,
    pub entries: Vec<Entry<'a>>,
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub space: Space,
    pub alignment: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub line: u32,
    /// The parameters in order, then the variables of the body.
    pub variables: Vec<Variable<'a>>,
    pub required_threads: Option<u32>,
    pub scopes: Vec<Scope<'a>>,
    pub instructions: Vec<Instruction<'a>>,
}

/// The names that one pair of braces declares.
#[derive(Default)]
pub struct Scope<'a> {
    pub parent: Option<usize>,
    pub registers: FxHashMap<&'a str, Type>,
    /// `%r<5>` is `%r` with 5.
    pub families: FxHashMap<&'a str, (Type, usize)>,
    /// The index of the instruction after each label.
    pub labels: FxHashMap<&'a str, usize>,
    pub tables: FxHashMap<&'a str, Vec<&'a str>>,
}

pub struct Instruction<'a> {
    pub line: u32,
    pub scope: usize,
    /// The predicate, and whether it is negated.
    pub guard: Option<(&'a str, bool)>,
    /// With all its modifiers, as in `ld.global.b32`.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

pub enum Operand<'a> {
    Name(&'a str),
    Literal(Literal),
    /// `name+4`
    Displaced(&'a str, u64),
    /// `[name+4]` or `[4]`
    Address(Option<&'a str>, u64),
    /// `{a, b}` or `a|b`
    List(Vec<Operand<'a>>),
}

#[derive(Clone, Copy)]
pub enum Literal {
    Integer(u64),
    Single(f32),
    Double(f64),
}

impl Literal {
    /// The literal's bits where an instruction wants `wanted`.
    pub fn bits(self, wanted: Type) -> u64 {
        match self {
            Self::Integer(value) if wanted.class == Class::Predicate => u64::from(value != 0),
            Self::Integer(value) => value,
            Self::Single(value) if wanted.bits == 64 => f64::from(value).to_bits(),
            Self::Single(value) => u64::from(value.to_bits()),
            Self::Double(value) if wanted.bits == 64 => value.to_bits(),
            Self::Double(value) => u64::from((value as f32).to_bits()),
        }
    }
}
