//! The keys of a spec, and the values that each takes.

use std::fmt;

use crate::{Error, Result, Type};

/// What an entry is about. A spec prints its entries in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Endianness,
    StackAlignment,
    AllocaMemorySpace,
    ProgramMemorySpace,
    GlobalMemorySpace,
    SharedMemorySpace,
    Device,
    Triple,
    PointerBits,
    Processor,
    Features,
    VectorBits,
    VectorRegisters,
    L1CacheBytes,
    L2CacheBytes,
    L3CacheBytes,
    PanelElements,
    Multiprocessors,
    SharedBytes,
    HostTriple,
    Optimise,
    TileChoice,
    ArenaBytes,
    Type(Type),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Number(u64),
    Text(String),
    /// In bits.
    Alignment {
        required: u64,
        preferred: u64,
    },
}

/// The values that a key takes.
#[derive(Clone, Copy)]
enum Domain {
    OneOf(&'static str, &'static str),
    Between(u64, u64),
    PowerOfTwo(u64, u64),
    Name,
    Features,
    Alignment,
}

/// LLVM numbers address spaces in 24 bits.
const SPACE: Domain = Domain::Between(0, (1 << 24) - 1);
const CACHE: Domain = Domain::Between(1 << 10, 1 << 40);

const NAMED: [(Key, &str, Domain); 23] = [
    (Key::Endianness, "dlti.endianness", Domain::OneOf("little", "big")),
    (Key::StackAlignment, "dlti.stack_alignment", Domain::PowerOfTwo(8, 1 << 16)),
    (Key::AllocaMemorySpace, "dlti.alloca_memory_space", SPACE),
    (Key::ProgramMemorySpace, "dlti.program_memory_space", SPACE),
    (Key::GlobalMemorySpace, "dlti.global_memory_space", SPACE),
    (Key::SharedMemorySpace, "modelc.shared_memory_space", SPACE),
    (Key::Device, "modelc.device", Domain::OneOf("cpu", "cuda")),
    (Key::Triple, "modelc.triple", Domain::Name),
    (Key::PointerBits, "modelc.pointer_bits", Domain::PowerOfTwo(16, 128)),
    (Key::Processor, "modelc.processor", Domain::Name),
    (Key::Features, "modelc.features", Domain::Features),
    (Key::VectorBits, "modelc.vector_bits", Domain::PowerOfTwo(32, 512)),
    (Key::VectorRegisters, "modelc.vector_registers", Domain::Between(4, 256)),
    (Key::L1CacheBytes, "modelc.l1_cache_bytes", CACHE),
    (Key::L2CacheBytes, "modelc.l2_cache_bytes", CACHE),
    (Key::L3CacheBytes, "modelc.l3_cache_bytes", CACHE),
    // No vector of sums has more lanes than the least.
    (Key::PanelElements, "modelc.panel_elements", Domain::PowerOfTwo(16, 256)),
    (Key::Multiprocessors, "modelc.multiprocessors", Domain::Between(1, 1 << 10)),
    (Key::SharedBytes, "modelc.shared_bytes", Domain::Between(48 << 10, 1 << 20)),
    (Key::HostTriple, "modelc.host_triple", Domain::Name),
    (Key::Optimise, "modelc.optimise", Domain::OneOf("speed", "size")),
    (Key::TileChoice, "modelc.tile_choice", Domain::Between(0, 1 << 10)),
    (Key::ArenaBytes, "modelc.arena_bytes", Domain::Between(0, 1 << 48)),
];

impl Key {
    pub(super) fn named(name: &str) -> Result<Key> {
        NAMED.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| {
            let known = NAMED.map(|row| row.1).join(", ");
            Error::usage(format!("a data-layout spec has no key {name:?}; its keys are the element types and {known}"))
        })
    }

    fn name_and_domain(self) -> (&'static str, Domain) {
        match self {
            Key::Type(ty) => (ty.name(), Domain::Alignment),
            _ => NAMED.iter().find(|row| row.0 == self).map(|row| (row.1, row.2)).expect("every other key is named"),
        }
    }

    pub(super) fn check(self, value: &Value) -> Result<()> {
        let domain = self.name_and_domain().1;
        if domain.contains(value) { Ok(()) } else { Err(Error::usage(format!("{self} takes {domain}, not {value}"))) }
    }
}

impl Domain {
    fn contains(self, value: &Value) -> bool {
        match (self, value) {
            (Domain::OneOf(first, second), Value::Text(text)) => text == first || text == second,
            (Domain::Between(least, most), Value::Number(n)) => (least..=most).contains(n),
            (Domain::PowerOfTwo(least, most), Value::Number(n)) => n.is_power_of_two() && (least..=most).contains(n),
            (Domain::Name, Value::Text(text)) => is_name(text),
            (Domain::Features, Value::Text(text)) => feature_names(text).all(is_name),
            (Domain::Alignment, &Value::Alignment { required, preferred }) => {
                required.is_power_of_two() && preferred.is_power_of_two() && (8..=preferred).contains(&required)
            }
            _ => false,
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// The names in a list such as `+avx2,+fma`, where the signs are optional.
pub(super) fn feature_names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.is_empty()).map(|item| item.strip_prefix('+').unwrap_or(item))
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Value::Number(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.into())
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Domain::OneOf(first, second) => write!(f, "{first:?} or {second:?}"),
            Domain::Between(least, most) => write!(f, "a number from {least} to {most}"),
            Domain::PowerOfTwo(least, most) => write!(f, "a power of two from {least} to {most}"),
            Domain::Name => f.write_str("a name in quotes"),
            Domain::Features => f.write_str("the features to use, such as \"+avx2,+fma\""),
            Domain::Alignment => f.write_str("[required, preferred] in bits, powers of two that rise from 8"),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Type(ty) => write!(f, "{ty}"),
            _ => write!(f, "{:?}", self.name_and_domain().0),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Number(number) => write!(f, "{number}"),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::Alignment { required, preferred } => write!(f, "[{required}, {preferred}]"),
        }
    }
}
