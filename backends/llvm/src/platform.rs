//! All that differs between the architectures that libraries run on, as one row for each.

use coco::spec::{Architecture, Key, Spec};
use coco::{Error, Result};
use object::elf;

use crate::features::{self, Group};

pub struct Platform {
    pub architecture: Architecture,
    /// As users know it.
    pub name: &'static str,
    /// LLVM's name for a processor with no extensions.
    pub baseline: &'static str,
    pub features: &'static [Group],
    pub elf_machine: u16,
    pub protection: BranchProtection,
    /// The support code, as an object.
    pub support: &'static [u8],
    /// A shared library with the C library's name and symbols, and none of its code.
    pub libc: &'static [u8],
    processors: &'static str,
}

/// Control-flow protection: CET on x86-64, and BTI, PAC and GCS on AArch64. A process keeps it on only if every
/// object that it loads has a note which says that it complies.
pub struct BranchProtection {
    /// What makes LLVM comply and write the note: flags of a module, and attributes of each function.
    pub flags: &'static [&'static str],
    pub attributes: &'static [(&'static str, &'static str)],
    /// The type and the bits of the note's property.
    pub property: [u32; 2],
}

macro_rules! built {
    ($path:literal) => {
        concat!(env!("OUT_DIR"), "/", $path)
    };
}

pub static PLATFORMS: [Platform; 2] = [
    Platform {
        architecture: Architecture::X86_64,
        name: "x86-64",
        baseline: "x86-64",
        features: features::X86_64,
        elf_machine: elf::EM_X86_64,
        protection: BranchProtection {
            flags: &["cf-protection-branch", "cf-protection-return"],
            attributes: &[],
            property: [elf::GNU_PROPERTY_X86_FEATURE_1_AND, 0b11],
        },
        support: include_bytes!(built!("x86_64/support.o")),
        libc: include_bytes!(built!("x86_64/libc.so")),
        processors: include_str!(built!("x86_64/processors.txt")),
    },
    Platform {
        architecture: Architecture::Aarch64,
        name: "AArch64",
        baseline: "generic",
        features: features::AARCH64,
        elf_machine: elf::EM_AARCH64,
        protection: BranchProtection {
            flags: &["branch-target-enforcement", "sign-return-address", "guarded-control-stack"],
            attributes: &[
                ("branch-target-enforcement", ""),
                ("sign-return-address", "non-leaf"),
                ("guarded-control-stack", ""),
            ],
            property: [elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, 0b111],
        },
        support: include_bytes!(built!("aarch64/support.o")),
        libc: include_bytes!(built!("aarch64/libc.so")),
        processors: include_str!(built!("aarch64/processors.txt")),
    },
];

impl Platform {
    /// The platform of a spec that this crate can write code for.
    pub fn of(spec: &Spec) -> Result<&'static Platform> {
        spec.verify()?;
        let platform = PLATFORMS.iter().find(|platform| spec.architecture() == Some(platform.architecture));
        let platform =
            platform.ok_or_else(|| Error::unsupported(format!("no code is written for {}", spec.triple())))?;
        if !platform.knows(spec.processor()) {
            let (key, name) = (Key::Processor, spec.processor());
            return Err(Error::usage(format!("{key} is {name:?}, which is no {} processor of LLVM's", platform.name)));
        }
        features::features_of(platform, spec).map(|_| platform)
    }

    pub fn knows(&self, processor: &str) -> bool {
        processor == "generic" || self.processors().any(|(name, _)| name == processor)
    }

    /// LLVM's processors, each with a list of features such as `+avx,+avx2`.
    pub fn processors(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.processors.lines().filter_map(|line| line.split_once(' '))
    }
}
