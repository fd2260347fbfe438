//! The instruction-set extensions that code may use, and how a library finds each when a session is created.

use coco::spec::{Key, Spec};
use coco::{Error, Result};

use crate::platform::Platform;

/// One bit that tells whether the machine has an extension. `Feature` in `support/program.h` mirrors it.
pub struct Feature {
    /// LLVM's name.
    pub name: &'static str,
    /// CPUID's leaf, or the kind of entry in the auxiliary vector.
    pub leaf: u32,
    pub subleaf: u32,
    /// Which of EAX, EBX, ECX and EDX holds the bit.
    pub word: u32,
    pub bit: u32,
    /// The bits of XCR0 that say that the system saves the extension's registers.
    pub saved_state: u32,
}

const fn cpuid(name: &'static str, (leaf, subleaf, word): (u32, u32, u32), bit: u32, saved_state: u32) -> Feature {
    Feature { name, leaf, subleaf, word, bit, saved_state }
}

const BASIC_ECX: (u32, u32, u32) = (1, 0, 2);
const BASIC_EDX: (u32, u32, u32) = (1, 0, 3);
const EXTENDED_ECX: (u32, u32, u32) = (0x8000_0001, 0, 2);
const LEAF7_EBX: (u32, u32, u32) = (7, 0, 1);
const LEAF7_ECX: (u32, u32, u32) = (7, 0, 2);
const LEAF7_EDX: (u32, u32, u32) = (7, 0, 3);
const LEAF7_1_EAX: (u32, u32, u32) = (7, 1, 0);
const YMM: u32 = 0x06;
const ZMM: u32 = 0xe6;

/// Only what speeds a kernel up is here: any more would refuse machines for nothing.
pub const X86_64: &[Feature] = &[
    cpuid("sse2", BASIC_EDX, 26, 0),
    cpuid("sse3", BASIC_ECX, 0, 0),
    cpuid("ssse3", BASIC_ECX, 9, 0),
    cpuid("sse4.1", BASIC_ECX, 19, 0),
    cpuid("sse4.2", BASIC_ECX, 20, 0),
    cpuid("popcnt", BASIC_ECX, 23, 0),
    cpuid("avx", BASIC_ECX, 28, YMM),
    cpuid("avx2", LEAF7_EBX, 5, YMM),
    cpuid("fma", BASIC_ECX, 12, YMM),
    cpuid("f16c", BASIC_ECX, 29, YMM),
    cpuid("bmi", LEAF7_EBX, 3, 0),
    cpuid("bmi2", LEAF7_EBX, 8, 0),
    cpuid("lzcnt", EXTENDED_ECX, 5, 0),
    cpuid("avxvnni", LEAF7_1_EAX, 4, YMM),
    cpuid("avx512f", LEAF7_EBX, 16, ZMM),
    cpuid("avx512dq", LEAF7_EBX, 17, ZMM),
    cpuid("avx512cd", LEAF7_EBX, 28, ZMM),
    cpuid("avx512bw", LEAF7_EBX, 30, ZMM),
    cpuid("avx512vl", LEAF7_EBX, 31, ZMM),
    cpuid("avx512vbmi", LEAF7_ECX, 1, ZMM),
    cpuid("avx512vnni", LEAF7_ECX, 11, ZMM),
    cpuid("avx512bf16", LEAF7_1_EAX, 5, ZMM),
    cpuid("avx512fp16", LEAF7_EDX, 23, ZMM),
];

const fn capability(name: &'static str, kind: u32, bit: u32) -> Feature {
    Feature { name, leaf: kind, subleaf: 0, word: 0, bit, saved_state: 0 }
}

const AT_HWCAP: u32 = 16;
const AT_HWCAP2: u32 = 26;

pub const AARCH64: &[Feature] = &[
    capability("neon", AT_HWCAP, 1),
    capability("fullfp16", AT_HWCAP, 10),
    capability("rdm", AT_HWCAP, 12),
    capability("dotprod", AT_HWCAP, 20),
    capability("i8mm", AT_HWCAP2, 13),
    capability("bf16", AT_HWCAP2, 14),
];

/// The AArch64 features that the kernel reports, as a list of LLVM's. `entry` reads the auxiliary vector.
pub fn capabilities(entry: impl Fn(u32) -> u64) -> String {
    let offered = AARCH64.iter().filter(|feature| entry(feature.leaf) >> feature.bit & 1 == 1);
    offered.map(|feature| format!("+{}", feature.name)).collect::<Vec<_>>().join(",")
}

/// The features that a spec names. One that a library could not look for is an error.
pub fn features_of(platform: &Platform, spec: &Spec) -> Result<Vec<&'static Feature>> {
    let find = |name| {
        platform.features.iter().find(|feature| feature.name == name).ok_or_else(|| {
            let known: Vec<_> = platform.features.iter().map(|feature| feature.name).collect();
            Error::usage(format!("{} has {name:?}, which is none of {}", Key::Features, known.join(", ")))
        })
    };
    spec.features().into_iter().map(find).collect()
}
