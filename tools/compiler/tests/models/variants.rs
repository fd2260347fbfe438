//! Libraries with a variant for each level of an architecture, which share what weights they can.

use modelc_compiler::{Numerics, Options};
use models::Case;

use crate::c_program::{emulate_each, try_emulating};
use crate::harness::{CASES, build, check_all, real};
use crate::quantised_tflite::{EXACT, STANDARD, STREAMING};

/// Each family's target, its name for qemu, and a processor for each level that qemu has.
const FAMILIES: [(&str, &str, &[&str]); 2] =
    [("x86-64", "x86_64", &["Nehalem", "Haswell"]), ("aarch64", "aarch64", &["cortex-a53", "neoverse-n1", "max"])];

fn has_weights(case: &&Case) -> bool {
    ["conv", "gemm", "mat_mul", "matmul", "fully_connected", "dense", "graph"]
        .iter()
        .any(|part| case.name.contains(part))
}

/// It has no `f16` weights: unlike a processor, qemu flushes the denormal ones as it widens them.
fn real_model() -> Case {
    real("ppocr_cls", &[&[&[1, 3, 48, 192]]])
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_later_variant_reads_the_weights_of_an_earlier_one() {
    let (case, specs) = (real_model(), modelc_compiler::target_specs("x86-64").unwrap());
    let artifact = build(&case, &Options::default().data_layout(&specs[0]).data_layout(&specs[4])).unwrap();
    let report: serde_json::Value = serde_json::from_str(artifact.report()).unwrap();
    let [first, later] = [0, 1].map(|place| &report["targets"][place]);
    assert_eq!([&first["vector_bits"], &later["vector_bits"]], [512, 256]);
    let [read, added] = ["memory", "cost"].map(|field| later[field]["weight_bytes"].as_u64().unwrap());
    assert!(added < read / 2, "of the {read} bytes that it reads, {added} are its own");
    // Haswell lacks AVX-512, so only the later variant can run there.
    try_emulating("x86_64", "Haswell", &artifact, &case).unwrap();
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "compiles each case for several targets"]
fn common_panels_are_right_on_this_machine() {
    let family = Options::default().target("x86-64");
    check_all(CASES.iter().filter(has_weights), &family);
    check_all(EXACT.iter().filter(has_weights), &family.numerics(Numerics::Exact));
}

#[test]
#[ignore = "runs hundreds of libraries under qemu"]
fn one_library_is_right_on_every_level() {
    for (target, architecture, processors) in FAMILIES {
        let (options, real) = (Options::default().target(target), real_model());
        let standard = CASES.iter().chain(&*STANDARD).filter(has_weights).chain([&real]);
        emulate_each(architecture, processors, &options, standard);
        // The reference's bits on each are the same bits on all.
        let exact = EXACT.iter().filter(has_weights).chain(&*STREAMING);
        emulate_each(architecture, processors, &options.numerics(Numerics::Exact), exact);
    }
}
