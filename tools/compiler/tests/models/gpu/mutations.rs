//! Plants faults in the PTX of real libraries. If one went unnoticed, the other tests would prove little.

use models::Case;

use super::{modules, on, run};
use crate::harness::{Outcome, build, compare_all, real};

/// Each of the library's kernels with the first `old` in it made `new`, which is no longer.
fn mutants(library: &[u8], old: &str, new: &str) -> Vec<Vec<u8>> {
    let module = modules(library).remove(0);
    let text = std::str::from_utf8(&library[module.clone()]).unwrap();
    let mutant = |(start, _): (usize, &str)| {
        let at = module.start + start + text[start..].split("\n}\n").next()?.find(old)?;
        let mut mutant = library.to_vec();
        mutant[at..at + old.len()].copy_from_slice(format!("{new:0$}", old.len()).as_bytes());
        Some(mutant)
    };
    text.match_indices(".entry").filter_map(mutant).collect()
}

fn check(case: &Case, library: &[u8]) -> Outcome {
    compare_all(case, &run(case, library)?.0)
}

#[test]
fn every_planted_fault_is_caught() {
    let case = real("face_detect_f16", &[&[]]);
    let artifact = build(&case, &on(80)).unwrap();
    check(&case, artifact.bytes()).unwrap();
    // The emulator's own checks must stop all but the last, whatever the values are.
    let faults = [
        ("a dropped barrier", "bar.sync \t0;", "", true),
        ("a misaligned vector", "+0];", "+2];", true),
        ("blocks that all take one tile", "%ctaid.x", "0", true),
        ("threads that all take one item", "%tid.x", "0", true),
        ("a product that is left out", "fma.rn.f32", "//", false),
    ];
    for (fault, old, new, stops) in faults {
        let mutants = mutants(artifact.bytes(), old, new);
        assert!(mutants.len() >= 3, "too few kernels have {old:?}");
        for (number, mutant) in mutants.iter().take(3).enumerate() {
            let error = check(&case, mutant).expect_err(&format!("{fault} goes unnoticed in kernel {number}"));
            assert!(!error.to_string().contains("INVALID_PTX"), "{fault} is refused before it runs: {error}");
            assert!(!stops || error.to_string().contains("CUDA_ERROR"), "{fault} only shows in the results: {error}");
        }
    }
}
