//! The instruction-set extensions that code may use, and how a library detects each when a session is created.

use coco::spec::{Key, Spec};
use coco::{Error, Result};

use crate::instruction_set::InstructionSet;

/// A word of feature bits: a register after CPUID, or an entry of the auxiliary vector.
#[derive(Clone, Copy)]
pub struct Register {
    /// CPUID's leaf, or the kind of entry.
    pub leaf: u32,
    pub subleaf: u32,
    /// EAX, EBX, ECX or EDX, from 0.
    pub word: u32,
}

/// An extension, and the bit that tells whether the machine has it.
pub struct Feature {
    /// LLVM's name.
    pub name: &'static str,
    pub register: Register,
    pub bit: u32,
    /// The bits of XCR0 that say that the system saves the extension's registers.
    pub saved_state: u32,
}

/// The names and bits of features that have one register and one saved state.
pub type Group = (Register, u32, &'static [(&'static str, u32)]);

const fn register(leaf: u32, subleaf: u32, word: u32) -> Register {
    Register { leaf, subleaf, word }
}

const LEAF1_ECX: Register = register(1, 0, 2);
const LEAF7_EBX: Register = register(7, 0, 1);
const LEAF7_1_EAX: Register = register(7, 1, 0);
const YMM: u32 = 0x06;
const ZMM: u32 = 0xe6;
const TMM: u32 = 0x6_0000;

/// In the order in which specs list them. Each one that is added makes libraries refuse the machines that lack it.
pub const X86_64: &[Group] = &[
    (register(1, 0, 3), 0, &[("sse2", 26)]),
    (LEAF1_ECX, 0, &[("sse3", 0), ("ssse3", 9), ("sse4.1", 19), ("sse4.2", 20), ("popcnt", 23)]),
    (LEAF1_ECX, YMM, &[("avx", 28)]),
    (LEAF7_EBX, YMM, &[("avx2", 5)]),
    (LEAF1_ECX, YMM, &[("fma", 12), ("f16c", 29)]),
    (LEAF7_EBX, 0, &[("bmi", 3), ("bmi2", 8)]),
    (register(0x8000_0001, 0, 2), 0, &[("lzcnt", 5)]),
    (LEAF7_1_EAX, YMM, &[("avxvnni", 4)]),
    (LEAF7_EBX, ZMM, &[("avx512f", 16), ("avx512dq", 17), ("avx512cd", 28), ("avx512bw", 30), ("avx512vl", 31)]),
    (register(7, 0, 2), ZMM, &[("avx512vbmi", 1), ("avx512vnni", 11)]),
    (LEAF7_1_EAX, ZMM, &[("avx512bf16", 5)]),
    (register(7, 0, 3), ZMM, &[("avx512fp16", 23)]),
    (register(0x8000_0001, 0, 2), 0, &[("sse4a", 6)]),
    (register(7, 0, 3), TMM, &[("amx-tile", 24), ("amx-int8", 25), ("amx-bf16", 22)]),
];

/// A spec has these only if it asks for them, whatever its processor offers. AMX's code has not been timed or run on a
/// processor, and SSE4a only marks a variant as AMD's.
pub fn is_optional(name: &str) -> bool {
    name.starts_with("amx-") || name == "sse4a"
}

const AT_HWCAP: Register = register(16, 0, 0);
const AT_HWCAP2: Register = register(26, 0, 0);

pub const AARCH64: &[Group] = &[
    (AT_HWCAP, 0, &[("neon", 1), ("fullfp16", 10), ("rdm", 12), ("dotprod", 20)]),
    (AT_HWCAP2, 0, &[("i8mm", 13), ("bf16", 14)]),
];

/// An engine refuses a module whose instructions it lacks, so no library tests for these.
pub const WASM32: &[Group] = &[(register(0, 0, 0), 0, &[("simd128", 0), (RELAXED_SIMD, 0)])];
pub const RELAXED_SIMD: &str = "relaxed-simd";

/// Firmware is built for one chip, so no library tests for these either.
pub const THUMB: &[Group] = &[(
    register(0, 0, 0),
    0,
    &[("dsp", 0), ("vfp4d16sp", 0), ("fp-armv8d16sp", 0), ("fp64", 0), ("mve", 0), ("mve.fp", 0)],
)];

/// What may follow a Cortex-M core's name, as in GCC's `-mcpu`, each with a part of the features' names that it drops.
pub const OPTIONS: [(&str, &[&str]); 3] = [("nofp", &["fp"]), ("nomve", &["mve"]), ("nodsp", &["dsp", "mve"])];

pub fn each(groups: &[Group]) -> impl Iterator<Item = Feature> {
    groups.iter().flat_map(|&(register, saved_state, bits)| {
        bits.iter().map(move |&(name, bit)| Feature { name, register, bit, saved_state })
    })
}

/// Those of the features that pass the test, as a list of LLVM's.
pub fn list(groups: &[Group], test: impl FnMut(&Feature) -> bool) -> String {
    each(groups).filter(test).map(|feature| format!("+{}", feature.name)).collect::<Vec<_>>().join(",")
}

/// The AArch64 features that the kernel reports. `entry` reads the auxiliary vector.
pub fn capabilities(entry: impl Fn(u32) -> u64) -> String {
    list(AARCH64, |feature| entry(feature.register.leaf) >> feature.bit & 1 == 1)
}

/// The features that a spec names. One that a library could not detect is an error.
pub fn features_of(instructions: &InstructionSet, spec: &Spec) -> Result<Vec<Feature>> {
    let find = |name| {
        each(instructions.features).find(|feature| feature.name == name).ok_or_else(|| {
            let known: Vec<_> = each(instructions.features).map(|feature| feature.name).collect();
            Error::usage(format!("{} has {name:?}, which is none of {}", Key::Features, known.join(", ")))
        })
    };
    spec.features().into_iter().map(find).collect()
}
