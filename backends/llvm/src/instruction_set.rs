//! All that differs between the architectures that libraries run on, as one row for each.

use coco::spec::Architecture;
use object::elf;

use crate::features::{self, Group};

pub struct InstructionSet {
    pub architecture: Architecture,
    /// The first word of its triples.
    pub word: &'static str,
    /// As users know it.
    pub name: &'static str,
    /// LLVM's name for a processor with no extensions.
    pub baseline: &'static str,
    pub features: &'static [Group],
    pub in_objects: object::Architecture,
    /// What Microsoft's linker needs.
    pub coff_flags: &'static [&'static str],
    pub protection: BranchProtection,
    processors: &'static str,
}

/// Control-flow protection in ELF: CET on x86-64, and BTI, PAC and GCS on AArch64. A process keeps it on only if every
/// object that it loads has a note which says that it complies.
pub struct BranchProtection {
    /// What makes LLVM comply and write the note: flags of a module, and attributes of each function.
    pub flags: &'static [&'static str],
    pub attributes: &'static [(&'static str, &'static str)],
    /// The type and the bits of the note's property.
    pub property: [u32; 2],
}

/// Double precision is left out where chips differ in it.
const CORTEX_M: &str = "cortex-m0 \ncortex-m0plus \ncortex-m1 \ncortex-m23 \ncortex-m3 \n\
    cortex-m4 +dsp,+vfp4d16sp\n\
    cortex-m7 +dsp,+fp-armv8d16sp\n\
    cortex-m33 +dsp,+fp-armv8d16sp\n\
    cortex-m35p +dsp,+fp-armv8d16sp\n\
    cortex-m52 +dsp,+fp-armv8d16sp,+mve,+mve.fp\n\
    cortex-m55 +dsp,+fp-armv8d16sp,+fp64,+mve,+mve.fp\n\
    cortex-m85 +dsp,+fp-armv8d16sp,+fp64,+mve,+mve.fp";

const UNPROTECTED: BranchProtection = BranchProtection { flags: &[], attributes: &[], property: [0; 2] };

pub static INSTRUCTION_SETS: [InstructionSet; 4] = [
    InstructionSet {
        architecture: Architecture::X86_64,
        word: "x86_64",
        name: "x86-64",
        baseline: "x86-64",
        features: features::X86_64,
        in_objects: object::Architecture::X86_64,
        coff_flags: &["/machine:x64", "/cetcompat"],
        protection: BranchProtection {
            flags: &["cf-protection-branch", "cf-protection-return"],
            attributes: &[],
            property: [elf::GNU_PROPERTY_X86_FEATURE_1_AND, 0b11],
        },
        processors: include_str!(concat!(env!("OUT_DIR"), "/x86_64.txt")),
    },
    InstructionSet {
        architecture: Architecture::Aarch64,
        word: "aarch64",
        name: "AArch64",
        baseline: "generic",
        features: features::AARCH64,
        in_objects: object::Architecture::Aarch64,
        coff_flags: &["/machine:arm64"],
        protection: BranchProtection {
            flags: &["branch-target-enforcement", "sign-return-address", "guarded-control-stack"],
            attributes: &[
                ("branch-target-enforcement", ""),
                ("sign-return-address", "non-leaf"),
                ("guarded-control-stack", ""),
            ],
            property: [elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, 0b111],
        },
        processors: include_str!(concat!(env!("OUT_DIR"), "/aarch64.txt")),
    },
    InstructionSet {
        architecture: Architecture::Wasm32,
        word: "wasm32",
        name: "WebAssembly",
        baseline: "generic",
        features: features::WASM32,
        in_objects: object::Architecture::Wasm32,
        coff_flags: &[],
        protection: UNPROTECTED,
        processors: "",
    },
    InstructionSet {
        architecture: Architecture::Thumb,
        word: "thumb",
        name: "Cortex-M",
        baseline: "cortex-m0",
        features: features::THUMB,
        in_objects: object::Architecture::Arm,
        coff_flags: &[],
        protection: UNPROTECTED,
        processors: CORTEX_M,
    },
];

impl InstructionSet {
    pub fn knows(&self, processor: &str) -> bool {
        processor == "generic" || self.processors().any(|(name, _)| name == processor)
    }

    /// LLVM's processors, each with a list of features such as `+avx,+avx2`.
    pub fn processors(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.processors.lines().filter_map(|line| line.split_once(' '))
    }
}
