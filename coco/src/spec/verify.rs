//! Checks that a spec is complete, and that what it says can hold on its triple.

use super::{Architecture, Device, Endianness, Key, Spec};
use crate::{Error, Result, Type};

/// Each with the first word of its triples.
pub(super) const ARCHITECTURES: [(&str, Architecture); 5] = [
    ("x86_64", Architecture::X86_64),
    ("aarch64", Architecture::Aarch64),
    ("nvptx64", Architecture::Nvptx64),
    ("wasm32", Architecture::Wasm32),
    ("thumb", Architecture::Thumb),
];

/// The keys without which no code can be generated.
const NEEDED: [Key; 3] = [Key::Device, Key::Triple, Key::Processor];
const NEEDED_ON_CPU: [Key; 3] = [Key::Features, Key::VectorBits, Key::VectorRegisters];

/// Regions of memory start on a multiple of this many bytes, so no buffer within one can be promised more.
const GREATEST_ALIGNMENT: u64 = 256;

impl Architecture {
    pub fn device(self) -> Device {
        if self == Architecture::Nvptx64 { Device::Cuda } else { Device::Cpu }
    }

    pub fn pointer_bits(self) -> u32 {
        if matches!(self, Architecture::Wasm32 | Architecture::Thumb) { 32 } else { 64 }
    }
}

impl Spec {
    /// Whether the spec has every key that it needs to be a target by itself.
    pub fn is_complete(&self) -> bool {
        self.missing_keys().is_empty()
    }

    fn missing_keys(&self) -> Vec<String> {
        let more = if self.device() == Device::Cpu { &NEEDED_ON_CPU[..] } else { &[] };
        NEEDED.iter().chain(more).filter(|&&key| self.get(key).is_none()).map(Key::to_string).collect()
    }

    /// Succeeds if the spec is complete and can hold on its triple. The error names the key at fault.
    pub fn verify(&self) -> Result<()> {
        if !self.is_complete() {
            return Err(Error::usage(format!("the data-layout spec lacks {}", self.missing_keys().join(", "))));
        }
        let Some(architecture) = self.architecture() else {
            let known = ARCHITECTURES.map(|row| row.0).join(", ");
            return Err(Error::usage(format!(
                "{} is {:?}, which starts with none of {known}",
                Key::Triple,
                self.triple()
            )));
        };
        let require = |key: Key, holds: bool, reason: &str| match self.get(key) {
            Some(value) if !holds => {
                Err(Error::usage(format!("{key} = {value} cannot hold on {}: {reason}", self.triple())))
            }
            _ => Ok(()),
        };
        require(Key::Device, self.device() == architecture.device(), "that is another device's triple")?;
        let host = self.host().architecture().map(Architecture::device);
        require(Key::HostTriple, self.device() == Device::Cpu || host == Some(Device::Cpu), "that is no CPU's triple")?;
        require(Key::Endianness, self.endianness() == Endianness::Little, "it is little-endian")?;
        let bits = architecture.pointer_bits();
        require(Key::PointerBits, self.pointer_bits() == bits, &format!("its pointers have {bits} bits"))?;
        let is_small = self.is_microcontroller();
        require(Key::VectorBits, is_small || self.vector_bits() >= 128, "its vectors have at least 128 bits")?;
        require(Key::VectorRegisters, is_small || self.vector_registers() >= 8, "it has at least 8")?;
        require(Key::StackAlignment, self.stack_alignment() <= 16, "its stack is aligned to 128 bits")?;
        for (key, on_gpu) in [
            (Key::AllocaMemorySpace, 5),
            (Key::ProgramMemorySpace, 0),
            (Key::GlobalMemorySpace, 1),
            (Key::SharedMemorySpace, 3),
        ] {
            let space = self.number(key, 0);
            let exists = space == 0 || (self.device() == Device::Cuda && space == on_gpu);
            require(key, exists, "it has no such space for that memory")?;
        }
        for ty in Type::ALL {
            let (key, required, size) = (Key::Type(ty), self.required_alignment(ty), ty.bytes() as u64);
            require(key, required <= size, "the elements of a dense tensor are aligned only to their size")?;
            require(key, self.device() == Device::Cpu || required == size, "it cannot load a misaligned element")?;
            let limit = format!("memory is aligned to at most {} bits", GREATEST_ALIGNMENT * 8);
            require(key, self.preferred_alignment(ty) <= GREATEST_ALIGNMENT, &limit)?;
        }
        Ok(())
    }
}
