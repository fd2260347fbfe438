//! Turns the name of a target into its data-layout specs.

use std::fs;

use coco::spec::{Architecture, Device, Key, Spec, Value};
use coco::{Error, Result, Type};
use inkwell::targets::TargetMachine;

use crate::aliases::AMX;
use crate::instruction_set::{INSTRUCTION_SETS, InstructionSet};
use crate::platform::Platform;
use crate::system::{SYSTEMS, System};
use crate::{aliases, features, ptx};

/// A schedule for many multiprocessors loses little on a GPU with fewer, while one for few leaves a large GPU idle.
const ANY_MULTIPROCESSORS: u64 = 132;

/// A processor of LLVM's, and the features to add to its own.
type Level = (&'static str, &'static str);

/// The targets that have a variant for each level of an architecture, from the highest.
const FAMILIES: [(&str, &[Level]); 2] = [
    (
        "x86-64",
        &[
            ("x86-64-v4", "+avx512vnni,+avx512bf16,+sse4a"),
            ("x86-64-v4", "+avx512vnni"),
            ("x86-64-v4", ""),
            ("x86-64-v3", "+avxvnni"),
            ("x86-64-v3", ""),
            ("x86-64-v2", ""),
        ],
    ),
    ("aarch64", &[("generic", "+dotprod,+i8mm,+bf16"), ("generic", "+dotprod"), ("generic", "")]),
];

/// The targets for the web, each with the features of its variants.
const WASM: [(&str, &[&str]); 3] = [
    ("wasm", &["+simd128,+relaxed-simd", "+simd128"]),
    ("wasm-simd", &["+simd128"]),
    ("wasm-relaxed-simd", &["+simd128,+relaxed-simd"]),
];

/// The named targets, each with a line that describes it. [`processors`] are targets too.
pub fn targets() -> Vec<(&'static str, &'static str)> {
    vec![
        ("native", "this machine's processor and caches (the default)"),
        ("x86-64", "any x86-64 processor with SSE4.2, with a variant for each level up to AVX-512 with VNNI and bf16"),
        ("aarch64", "any AArch64 processor, with variants for the dot product and the matrix instructions"),
        ("x86-64-v2", "any x86-64 processor with SSE4.2"),
        ("x86-64-v3", "any x86-64 processor with AVX2 and FMA"),
        ("x86-64-v4", "any x86-64 processor with AVX-512"),
        ("znver4", "AMD Zen 4; any other of LLVM's names for an x86-64 processor works too"),
        (
            "sapphirerapids+amx",
            "Xeons with AMX, and without where it is refused; +amx may follow native and x86-64 too",
        ),
        ("cortex-a53", "any AArch64 processor; any other of LLVM's names for one, such as neoverse-n1, works too"),
        (
            "cortex-m4",
            "a microcontroller; LLVM's other names for Cortex-M work too, and +nofp, +nodsp or +nomve may follow",
        ),
        ("cuda", "any NVIDIA GPU from sm_75 (Turing) on"),
        ("cuda:sm_90", "NVIDIA GPUs from sm_90 on; sm_75, sm_80, sm_86, sm_87, sm_89, sm_100 and sm_120 work too"),
        ("wasm", "browsers and Node, with a variant for those that have relaxed SIMD"),
        ("wasm-simd", "any browser with SIMD; wasm-relaxed-simd is the other variant alone"),
    ]
}

/// LLVM's names for the processors that can be targets, those of x86-64 first.
pub fn processors() -> Vec<&'static str> {
    let names = INSTRUCTION_SETS.iter().flat_map(InstructionSet::processors).map(|(name, _)| name);
    names.filter(|&name| !matches!(name, "x86-64" | "generic")).collect()
}

/// One complete spec for each variant of the library, the preferred first. They are for the architecture's first
/// system, unless the name is another's triple.
pub fn target_specs(name: &str) -> Result<Vec<Spec>> {
    let (name, system) = aliases::canonical(name)?;
    let on_system = |spec: Spec| match system {
        Some(system) => spec.clone().with(Key::Triple, system.triple_for(&spec)?.as_str()),
        None => Ok(spec),
    };
    specs_on_first_system(&name)?.into_iter().map(on_system).collect()
}

/// Succeeds unless the spec is a GPU's whose host has no driver.
pub fn check_device(spec: &Spec) -> Result<()> {
    let system = System::of(spec)?;
    let is_possible = spec.device() == Device::Cpu || system.has_cuda;
    is_possible.then_some(()).ok_or_else(|| Error::usage(format!("NVIDIA has no driver for {}", system.title)))
}

fn specs_on_first_system(name: &str) -> Result<Vec<Spec>> {
    if let Some(plain) = name.strip_suffix(AMX) {
        return with_amx(specs_on_first_system(plain)?);
    } else if name == "native" {
        return Ok(vec![native()?]);
    } else if let Some((_, levels)) = FAMILIES.iter().find(|family| family.0 == name) {
        return family(levels);
    } else if let Some((_, variants)) = WASM.iter().find(|row| row.0 == name) {
        let instructions =
            INSTRUCTION_SETS.iter().find(|it| it.architecture == Architecture::Wasm32).expect("it is listed");
        let caches = typical_caches(instructions, "", "");
        return variants
            .iter()
            .map(|it| spec(instructions, "generic", it, caches)?.with(Key::Optimise, "size"))
            .collect();
    } else if name == "thumb" {
        return Err(Error::usage("a library for a microcontroller needs its core, such as --target cortex-m4"));
    } else if let Some((core, options)) = name.split_once('+').filter(|_| name.starts_with("cortex-m")) {
        return specs_on_first_system(core)?
            .into_iter()
            .map(|spec| options.split('+').try_fold(spec, without))
            .collect();
    } else if name == "cuda" {
        // sm_80 brings copies into shared memory and newer tensor cores, and sm_90 kernels that overlap.
        return [90, 80, 75].map(|capability| gpu_spec(capability, ANY_MULTIPROCESSORS)).into_iter().collect();
    } else if let Some(row) = ptx::GPUS.iter().find(|row| name == format!("cuda:sm_{}", row.0)) {
        return Ok(vec![gpu_spec(row.0, row.2)?]);
    }
    let spec = Some(name).filter(|&name| name != "generic").and_then(|name| processor_spec(name, ""));
    Ok(vec![spec.ok_or_else(|| Error::usage(format!("there is no target {name:?}; `modelc targets` lists them")))??])
}

/// The specs, with AMX added to a copy of the first that may have it.
fn with_amx(mut specs: Vec<Spec>) -> Result<Vec<Spec>> {
    let place = specs.iter().position(|spec| spec.has_feature("avx512vnni") && !spec.has_feature("sse4a"));
    let place = place.ok_or_else(|| Error::usage(format!("only a target with AVX-512 VNNI can take {AMX}")))?;
    let features = format!("+{},+amx-tile,+amx-int8,+amx-bf16", specs[place].features().join(",+"));
    specs.insert(place, specs[place].clone().with(Key::Features, features.as_str())?);
    Ok(specs)
}

/// A Cortex-M core's spec without one of its optional parts.
fn without(full: Spec, option: &str) -> Result<Spec> {
    let (_, dropped) = features::OPTIONS.iter().find(|row| row.0 == option).ok_or_else(|| {
        Error::usage(format!(
            "a core has no option +{option}, only +{}",
            features::OPTIONS.map(|row| row.0).join(", +")
        ))
    })?;
    let kept = full.features().into_iter().filter(|name| !dropped.iter().any(|part| name.contains(part)));
    let (instructions, kept) = (Platform::of(&full)?.instructions, String::from_iter(kept.map(|it| format!("+{it},"))));
    spec(instructions, full.processor(), &kept, typical_caches(instructions, "", ""))
}

/// `None` unless LLVM knows the processor. `extra` is a list of further features.
fn processor_spec(name: &str, extra: &str) -> Option<Result<Spec>> {
    INSTRUCTION_SETS.iter().find_map(|instructions| {
        let (_, features) = instructions.processors().find(|row| row.0 == name)?;
        Some(spec(
            instructions,
            name,
            &format!("{},{extra}", usual(features)),
            typical_caches(instructions, name, features),
        ))
    })
}

fn family(levels: &[Level]) -> Result<Vec<Spec>> {
    let level = |&(name, extra): &Level| processor_spec(name, extra).expect("LLVM knows every level");
    let specs = levels.iter().map(level).collect::<Result<Vec<_>>>()?;
    if specs.iter().all(|spec| spec.vector_bits() == specs[0].vector_bits()) {
        return Ok(specs);
    }
    // Tiles differ with the vectors, so the variants can share only weights whose panels do not follow the tiles.
    let lanes = u64::from(specs[0].vector_bits() / 32);
    specs.into_iter().map(|spec| spec.with(Key::PanelElements, lanes)).collect()
}

fn gpu_spec(capability: u32, multiprocessors: u64) -> Result<Spec> {
    Spec::default()
        .with(Key::Endianness, "little")?
        .with(Key::AllocaMemorySpace, 5)?
        .with(Key::ProgramMemorySpace, 0)?
        .with(Key::GlobalMemorySpace, 1)?
        .with(Key::SharedMemorySpace, 3)?
        .with(Key::Device, "cuda")?
        .with(Key::Triple, ptx::TRIPLE)?
        .with(Key::PointerBits, 64)?
        .with(Key::Processor, format!("sm_{capability}").as_str())?
        .with(Key::Multiprocessors, multiprocessors)?
        // The most that this GPU and every later one allows.
        .with(Key::SharedBytes, if capability < 80 { 64 << 10 } else { 99 << 10 })
}

/// A list of LLVM's without the features that must be asked for.
fn usual(features: &str) -> String {
    Vec::from_iter(features.split(',').filter(|item| !features::is_optional(item.trim_start_matches('+')))).join(",")
}

fn lists(features: &str, name: &str) -> bool {
    features.split(',').any(|item| item.strip_prefix('+') == Some(name))
}

/// `offered` is a list of LLVM's, of which the spec keeps the features that kernels use.
fn spec(instructions: &InstructionSet, processor: &str, offered: &str, caches: [u64; 3]) -> Result<Spec> {
    let has = |name| lists(offered, name);
    let features = features::list(instructions.features, |feature| has(feature.name));
    let (vector_bits, registers) = match instructions.architecture {
        Architecture::X86_64 if has("avx512f") => (512, 32),
        Architecture::X86_64 if has("avx2") => (256, 16),
        Architecture::X86_64 => (128, 16),
        // An engine keeps two of x86-64's for itself.
        Architecture::Wasm32 => (128, 14),
        Architecture::Thumb if has("mve") => (128, 8),
        // A tile lies in the general registers that addresses and counters leave, of 14 or of the smallest cores' 8.
        Architecture::Thumb if ["cortex-m0", "cortex-m0plus", "cortex-m1", "cortex-m23"].contains(&processor) => {
            (32, 5)
        }
        Architecture::Thumb => (32, 10),
        _ => (128, 32),
    };
    let system =
        SYSTEMS.into_iter().find(|system| system.architectures.contains(&instructions.word)).expect("it has one");
    let is_small = instructions.architecture == Architecture::Thumb;
    let goals =
        if is_small { Spec::default().with(Key::Optimise, "size")?.with(Key::ArenaBytes, 0)? } else { Spec::default() };
    let spec = goals
        .with(Key::Endianness, "little")?
        .with(Key::StackAlignment, if is_small { 64 } else { 128 })?
        .with(Key::Device, "cpu")?
        .with(Key::Triple, system.triples(instructions.word)[0].as_str())?
        .with(Key::PointerBits, u64::from(instructions.architecture.pointer_bits()))?
        .with(Key::Processor, processor)?
        .with(Key::Features, features.as_str())?
        .with(Key::VectorBits, vector_bits)?
        .with(Key::VectorRegisters, registers)?
        .with(Key::L1CacheBytes, caches[0])?
        .with(Key::L2CacheBytes, caches[1])?
        .with(Key::L3CacheBytes, caches[2])?;
    // modelc starts its own buffers on a cache line.
    let alignment = |ty: Type| Value::Alignment { required: ty.bits().into(), preferred: 512 };
    Type::ALL.into_iter().try_fold(spec, |spec, ty| spec.with(Key::Type(ty), alignment(ty)))
}

/// In bytes, by level. They lean small, since a block that overflows a cache costs more than one that leaves room.
fn typical_caches(instructions: &InstructionSet, processor: &str, features: &str) -> [u64; 3] {
    let kibibytes = match instructions.architecture {
        Architecture::X86_64 if lists(features, "avx512f") => [32, 1024, 16384],
        Architecture::X86_64 if processor.starts_with("znver") => [32, 512, 16384],
        Architecture::X86_64 => [32, 256, 8192],
        // All its memory is about as near.
        Architecture::Thumb => [1 << 20; 3],
        _ if processor.starts_with("neoverse") => [64, 1024, 16384],
        _ => [32, 256, 2048],
    };
    kibibytes.map(|size| size << 10)
}

/// The features come from the processor itself, not from its name: a virtual machine may hide some.
fn native() -> Result<Spec> {
    let host = std::env::consts::ARCH;
    let instructions = INSTRUCTION_SETS.iter().find(|instructions| instructions.word == host);
    let instructions =
        instructions.ok_or_else(|| Error::unsupported(format!("this machine is {host}; name a --target")))?;
    let name = TargetMachine::get_host_cpu_name().to_string();
    let features = match instructions.architecture {
        // SAFETY: it takes a plain number. LLVM's own list for this architecture lacks most extensions.
        Architecture::Aarch64 => features::capabilities(|kind| unsafe { libc::getauxval(kind.into()) }),
        _ => TargetMachine::get_host_cpu_features().to_string(),
    };
    let processor = if instructions.knows(&name) { &name } else { "generic" };
    let mut caches = typical_caches(instructions, processor, &features);
    for (level, bytes) in (0..8).filter_map(native_cache) {
        caches[level - 1] = bytes;
    }
    spec(instructions, processor, &usual(&features), caches)
}

/// The level and size of one of the first core's caches, if it holds data.
fn native_cache(index: u32) -> Option<(usize, u64)> {
    let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
    let level = read("level")?.trim().parse().ok().filter(|level| (1..=3).contains(level))?;
    let kibibytes: u64 = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
    (read("type")?.trim() != "Instruction" && kibibytes > 0).then_some((level, kibibytes << 10))
}

#[cfg(test)]
mod tests {
    use coco::ErrorKind;

    use super::*;
    use crate::machine::Machine;

    fn spec_of(name: &str) -> Spec {
        target_specs(name).unwrap().remove(0)
    }

    #[test]
    fn every_target_has_a_complete_spec_that_survives_printing() {
        assert!(processors().len() > 100);
        for name in targets().into_iter().map(|row| row.0).chain(processors()) {
            let spec = spec_of(name);
            assert!(spec.verify().is_ok() && Machine::of(&spec).is_ok(), "{name}: {spec}");
            assert!(spec.features().is_empty() == name.starts_with("cuda") || spec.is_microcontroller(), "{spec}");
            assert_eq!(spec.to_string().parse(), Ok(spec));
        }
    }

    #[test]
    fn a_processor_has_its_own_vectors_and_features() {
        for (name, bits, registers, has, lacks) in [
            ("x86-64-v2", 128, 16, "sse4.2", "avx"),
            ("x86-64-v3", 256, 16, "fma", "avx512f"),
            ("x86-64-v4", 512, 32, "avx512bw", "avx512vnni"),
            ("znver4", 512, 32, "avx512bf16", "sse4a"),
            ("sapphirerapids", 512, 32, "avx512fp16", "amx-tile"),
            ("sapphirerapids+amx", 512, 32, "amx-tile", "sse4a"),
            ("cortex-a53", 128, 32, "neon", "dotprod"),
            ("neoverse-n1", 128, 32, "dotprod", "i8mm"),
            ("cortex-m4+nofp", 32, 10, "dsp", "vfp4d16sp"),
            ("cortex-m55+nofp", 128, 8, "mve", "mve.fp"),
            ("cortex-m55+nodsp", 32, 10, "fp64", "mve"),
        ] {
            let spec = spec_of(name);
            assert_eq!(name.split('+').next(), Some(spec.processor()));
            assert_eq!((spec.vector_bits(), spec.vector_registers()), (bits, registers));
            assert!(spec.has_feature(has) && !spec.has_feature(lacks), "{spec}");
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn native_claims_what_this_machine_has() {
        let spec = spec_of("native");
        assert_eq!(spec.has_feature("avx2"), is_x86_feature_detected!("avx2"));
        assert_eq!(spec.has_feature("avx512f"), is_x86_feature_detected!("avx512f"));
        assert_eq!(spec.has_feature("avxvnni"), is_x86_feature_detected!("avxvnni"));
    }

    #[test]
    #[ignore = "needs qemu-user and a C library for AArch64"]
    fn the_kernels_capability_bits_give_the_features_that_llvm_knows_a_processor_by() {
        for (emulated, known) in [("cortex-a53", "cortex-a53"), ("neoverse-n1", "neoverse-n1"), ("max", "neoverse-v1")]
        {
            let loader = ["/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1", "--list-diagnostics"];
            let run = std::process::Command::new("qemu-aarch64").args(["-cpu", emulated]).args(loader).output();
            let listing = String::from_utf8(run.unwrap().stdout).unwrap();
            let entry = |kind: u32| {
                let (_, rest) = listing.split_once(&format!("].a_type={kind:#x}\n")).unwrap();
                u64::from_str_radix(rest.lines().next().unwrap().split_once("=0x").unwrap().1, 16).unwrap()
            };
            let offered = features::capabilities(entry).replace('+', "");
            assert_eq!(offered, spec_of(known).features().join(","), "{emulated}");
        }
    }

    #[test]
    fn a_family_goes_down_to_its_baseline() {
        for (name, count, last) in
            [("x86-64", 6, "x86-64-v2"), ("x86-64+amx", 7, "x86-64-v2"), ("aarch64", 3, "cortex-a53")]
        {
            let specs = target_specs(name).unwrap();
            assert_eq!((specs.len(), specs[count - 1].features()), (count, spec_of(last).features()));
            for (at, spec) in specs.iter().enumerate() {
                let hides = |earlier: &Spec| earlier.features().iter().all(|feature| spec.has_feature(feature));
                assert!(!specs[..at].iter().any(hides), "{spec}");
            }
        }
    }

    #[test]
    fn other_names_are_refused() {
        for name in ["", "generic", "i386", "pentium9", "cuda:sm_70", "cuda:", "cortex-m4+fast", "thumb", "haswell+amx"]
        {
            assert_eq!(target_specs(name).unwrap_err().kind, ErrorKind::Usage, "{name}");
        }
        for (key, value) in [(Key::Features, "+avx2,+neon"), (Key::Processor, "cortex-a53")] {
            let error = Platform::of(&spec_of("x86-64-v3").with(key, value).unwrap()).err().unwrap();
            assert!(error.kind == ErrorKind::Usage && error.message.contains(&key.to_string()), "{error}");
        }
    }
}
