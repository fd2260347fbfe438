//! The data-layout spec: all that passes, schedules and emitters may know about the target.
//!
//! Every entry of a [`Spec`] is well formed by itself. [`Spec::verify`] says whether they hold together.

mod combine;
mod entry;
#[cfg(test)]
mod tests;
mod text;
mod verify;

use std::collections::BTreeMap;

pub use entry::{Key, Value};

use crate::{Result, Type};

/// The kind of processor that code runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    Cpu,
    Cuda,
}

/// The order of an element's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endianness {
    Little,
    Big,
}

/// The instruction set that a triple names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    X86_64,
    Aarch64,
    Nvptx64,
    Wasm32,
    /// Arm's M profile.
    Thumb,
}

/// Facts about a target, by key. A getter whose key is absent gives what holds on the plainest CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spec {
    entries: BTreeMap<Key, Value>,
}

impl Spec {
    /// Adds or replaces an entry. The error says what the key takes.
    pub fn with(mut self, key: Key, value: impl Into<Value>) -> Result<Spec> {
        let value = value.into();
        key.check(&value)?;
        self.entries.insert(key, value);
        Ok(self)
    }

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.entries.get(&key)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn device(&self) -> Device {
        if self.text(Key::Device) == Some("cuda") { Device::Cuda } else { Device::Cpu }
    }

    pub fn endianness(&self) -> Endianness {
        if self.text(Key::Endianness) == Some("big") { Endianness::Big } else { Endianness::Little }
    }

    /// Empty when absent.
    pub fn triple(&self) -> &str {
        self.text(Key::Triple).unwrap_or("")
    }

    /// `None` unless the triple starts with one that modelc writes code for.
    pub fn architecture(&self) -> Option<Architecture> {
        let (first, _) = self.triple().split_once('-')?;
        verify::ARCHITECTURES.iter().find(|(name, _)| *name == first).map(|&(_, architecture)| architecture)
    }

    /// The processor that code is tuned for. Only [`Spec::features`] decides which instructions it may use.
    pub fn processor(&self) -> &str {
        self.text(Key::Processor).unwrap_or("generic")
    }

    /// Every instruction-set extension that code may use, by LLVM's names, such as `avx2` or `dotprod`.
    pub fn features(&self) -> Vec<&str> {
        entry::feature_names(self.text(Key::Features).unwrap_or("")).collect()
    }

    pub fn has_feature(&self, name: &str) -> bool {
        entry::feature_names(self.text(Key::Features).unwrap_or("")).any(|feature| feature == name)
    }

    pub fn pointer_bits(&self) -> u32 {
        self.number(Key::PointerBits, 64) as u32
    }

    pub fn vector_bits(&self) -> u32 {
        self.number(Key::VectorBits, 128) as u32
    }

    pub fn vector_registers(&self) -> u32 {
        self.number(Key::VectorRegisters, 16) as u32
    }

    /// The size of the data cache of level 1, 2 or 3 that one core sees. It is never zero.
    pub fn cache_bytes(&self, level: u32) -> u64 {
        match level {
            ..=1 => self.number(Key::L1CacheBytes, 32 << 10),
            2 => self.number(Key::L2CacheBytes, 256 << 10),
            3.. => self.number(Key::L3CacheBytes, 4 << 20),
        }
    }

    /// The width of the panels that weights are packed in, if it is not left to each tile.
    pub fn panel_elements(&self) -> Option<i64> {
        self.get(Key::PanelElements).map(|_| self.number(Key::PanelElements, 0) as i64)
    }

    /// Whether a small library matters more than a fast one.
    pub fn optimises_size(&self) -> bool {
        self.text(Key::Optimise) == Some("size")
    }

    /// Whether weights that half their bits would hold take only that room in the library's file, and are widened as it
    /// loads: `f32` as `f16`, and 16-bit integers that span under 256.
    pub fn unpacks_weights(&self) -> bool {
        self.architecture() == Some(Architecture::Wasm32)
    }

    /// Whether it has one core that issues an instruction at a time, no caches to plan for, and only memory whose size is
    /// known ahead.
    pub fn is_microcontroller(&self) -> bool {
        self.architecture() == Some(Architecture::Thumb)
    }

    /// Whether it has a matrix unit, whose loads take whole rectangles from memory, so that padding must be explicit.
    pub fn has_matrix_unit(&self) -> bool {
        self.has_feature("amx-tile")
    }

    /// The same with only the features that pass the test.
    pub fn retaining(&self, test: impl Fn(&str) -> bool) -> Spec {
        let kept: Vec<_> =
            self.features().into_iter().filter(|name| test(name)).map(|name| format!("+{name}")).collect();
        let mut spec = self.clone();
        spec.entries.insert(Key::Features, Value::Text(kept.join(",")));
        spec
    }

    /// Whether it has instructions for `f32`.
    pub fn has_floats(&self) -> bool {
        !self.is_microcontroller() || self.features().iter().any(|name| name.contains("fp"))
    }

    /// The bytes that the temporaries should fit in, if memory comes before speed. 0 asks for the least.
    pub fn arena_bytes(&self) -> Option<i64> {
        self.get(Key::ArenaBytes).map(|_| self.number(Key::ArenaBytes, 0) as i64)
    }

    /// How many register tiles a CPU's planner passes over, from the fastest by its estimate.
    pub fn tile_choice(&self) -> usize {
        self.number(Key::TileChoice, 0) as usize
    }

    /// How many of a GPU's multiprocessors the schedules try to keep busy.
    pub fn multiprocessors(&self) -> u32 {
        self.number(Key::Multiprocessors, 128) as u32
    }

    /// The shared memory that one block of a GPU's threads may use.
    pub fn shared_bytes(&self) -> u32 {
        self.number(Key::SharedBytes, 48 << 10) as u32
    }

    /// The number in a GPU's processor name, such as 80 for `sm_80`.
    pub fn capability(&self) -> Option<u32> {
        self.processor().strip_prefix("sm_")?.parse().ok()
    }

    /// The inner spec of what a GPU's module leaves to the host: any processor of the host's architecture. On a CPU it
    /// is empty.
    pub fn host(&self) -> Spec {
        if self.device() == Device::Cpu {
            return Spec::default();
        }
        let triple = self.text(Key::HostTriple).unwrap_or("x86_64-unknown-linux-gnu");
        let texts = [(Key::Device, "cpu"), (Key::Triple, triple), (Key::Processor, "generic"), (Key::Features, "")];
        let spaces = [Key::AllocaMemorySpace, Key::GlobalMemorySpace, Key::SharedMemorySpace].map(|key| (key, 0));
        let numbers = spaces.into_iter().chain([(Key::VectorBits, 128), (Key::VectorRegisters, 16)]);
        let texts = texts.into_iter().map(|(key, text)| (key, text.into()));
        Spec { entries: texts.chain(numbers.map(|(key, number)| (key, Value::Number(number)))).collect() }
    }

    /// The alignment, in bytes, that every element has.
    pub fn required_alignment(&self, ty: Type) -> u64 {
        self.alignments(ty).0 / 8
    }

    /// The alignment, in bytes, that a buffer of this type gets where modelc places it.
    pub fn preferred_alignment(&self, ty: Type) -> u64 {
        self.alignments(ty).1 / 8
    }

    /// In bytes.
    pub fn stack_alignment(&self) -> u64 {
        self.number(Key::StackAlignment, 128) / 8
    }

    pub fn global_memory_space(&self) -> u32 {
        self.number(Key::GlobalMemorySpace, 0) as u32
    }

    pub fn shared_memory_space(&self) -> u32 {
        self.number(Key::SharedMemorySpace, 0) as u32
    }

    fn text(&self, key: Key) -> Option<&str> {
        match self.get(key) {
            Some(Value::Text(text)) => Some(text),
            _ => None,
        }
    }

    fn number(&self, key: Key, default: u64) -> u64 {
        match self.get(key) {
            Some(&Value::Number(number)) => number,
            _ => default,
        }
    }

    /// Required and preferred, in bits.
    fn alignments(&self, ty: Type) -> (u64, u64) {
        match self.get(Key::Type(ty)) {
            Some(&Value::Alignment { required, preferred }) => (required, preferred),
            _ => (ty.bits().into(), ty.bits().into()),
        }
    }
}
