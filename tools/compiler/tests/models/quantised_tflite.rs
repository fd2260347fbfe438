//! TFLite's quantised operators, compiled. `exact` gives the bits of LiteRT's reference kernels on every target, and
//! `standard` is within one step of those.

use std::sync::LazyLock;

use modelc_compiler::{Numerics, Options};
use models::Case;

use crate::c_program::emulate;
use crate::harness::{check, each};

pub static EXACT: LazyLock<Vec<Case>> = LazyLock::new(|| models::quantised_tflite().unwrap());
pub static STANDARD: LazyLock<Vec<Case>> = LazyLock::new(|| EXACT.iter().map(Case::within_a_step).collect());

fn exact() -> Options {
    Options::default().numerics(Numerics::Exact)
}

fn check_all(cases: &[Case], options: Options) {
    each(cases, |case| check(case, &options).map(drop));
}

#[test]
fn exact_native() {
    check_all(&EXACT, exact());
}

#[test]
fn standard_native() {
    check_all(&STANDARD, Options::default());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn exact_avx2() {
    check_all(&EXACT, exact().target("x86-64-v3"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn standard_avx2() {
    check_all(&STANDARD, Options::default().target("x86-64-v3"));
}

/// A streaming network, whose variables carry each run's results into the next.
#[test]
fn a_real_model_is_exact_in_every_layer() {
    check_all(&models::quantised_layers(&models::fetch("wake_word_int8").unwrap()).unwrap(), exact());
}

#[test]
#[ignore = "needs qemu-user and Debian's AArch64 cross packages"]
fn aarch64_with_and_without_dot_products() {
    for processor in ["cortex-a53", "neoverse-n1"] {
        emulate(processor, exact(), &*EXACT);
        emulate(processor, Options::default(), &*STANDARD);
    }
}
