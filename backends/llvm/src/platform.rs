//! A platform is an instruction set and a system, with the support code that the build has compiled for the pair.

use coco::spec::{Architecture, Key, Spec};
use coco::{Error, Result};

use crate::features;
use crate::instruction_set::{INSTRUCTION_SETS, InstructionSet};
use crate::system::{SYSTEMS, System};

pub struct Platform {
    pub instructions: &'static InstructionSet,
    pub system: &'static System,
    /// The support code, as an object.
    pub support: &'static [u8],
    /// What a linker takes in place of each of the system's libraries: its name and symbols, and none of its code.
    pub stubs: &'static [&'static [u8]],
}

// `PLATFORMS`, which lists every architecture of every system.
include!(concat!(env!("OUT_DIR"), "/platforms.rs"));

impl Platform {
    /// The platform of a spec that this crate can write code for.
    pub fn of(spec: &Spec) -> Result<&'static Platform> {
        spec.verify()?;
        let platform = PLATFORMS.iter().find(|platform| platform.triple() == spec.triple()).ok_or_else(|| {
            let known = Vec::from_iter(PLATFORMS.iter().map(Platform::triple)).join(", ");
            Error::usage(format!("{} is {:?}, which is none of {known}", Key::Triple, spec.triple()))
        })?;
        if !platform.instructions.knows(spec.processor()) {
            let (key, name, title) = (Key::Processor, spec.processor(), platform.instructions.name);
            return Err(Error::usage(format!("{key} is {name:?}, which is no {title} processor of LLVM's")));
        }
        features::features_of(platform.instructions, spec).map(|_| platform)
    }

    /// The feature of LLVM's that keeps code off the system's own register, if it has one.
    pub fn reservation(&self) -> Option<&'static str> {
        (self.system.reserves_x18 && self.instructions.architecture == Architecture::Aarch64).then_some("reserve-x18")
    }

    /// As a spec has it.
    pub fn triple(&self) -> String {
        let [triple, _] = self.system.triples(self.instructions.word);
        triple
    }
}

impl System {
    pub fn named(name: &str) -> Result<&'static System> {
        SYSTEMS.into_iter().find(|system| system.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::usage(format!("there is no system {name:?}, only {}", SYSTEMS.map(|system| system.name).join(", ")))
        })
    }

    /// The one that a spec's code runs on, or for a GPU its host's.
    pub fn of(spec: &Spec) -> Result<&'static System> {
        Ok(Platform::of(&spec.combine_with(&spec.host())?)?.system)
    }

    /// The triple of a CPU's spec when its code runs on this system.
    pub fn triple_for(&self, spec: &Spec) -> Result<String> {
        let instructions = Platform::of(spec)?.instructions;
        let own = PLATFORMS.iter().find(|it| it.system == self && it.instructions.word == instructions.word);
        let refusal = || Error::usage(format!("{} code does not run on {}", instructions.name, self.title));
        own.map(Platform::triple).ok_or_else(refusal)
    }
}
