//! TFLite's quantised operators, compiled. `exact` gives the bits of LiteRT's reference kernels on every target, and
//! `standard` is within one step of those.

use std::sync::LazyLock;

use modelc_compiler::{Numerics, Options};
use models::Case;

use crate::c_program::emulate;
use crate::harness::check_all;

pub static EXACT: LazyLock<Vec<Case>> = LazyLock::new(|| models::quantised_tflite().unwrap());
pub static STANDARD: LazyLock<Vec<Case>> = LazyLock::new(|| EXACT.iter().map(Case::within_a_step).collect());
/// A streaming network, whose variables carry each run's results into the next. Every layer's result is an output.
pub static STREAMING: LazyLock<Vec<Case>> =
    LazyLock::new(|| models::quantised_layers(&models::fetch("wake_word_int8").unwrap()).unwrap());

fn exact() -> Options {
    Options::default().numerics(Numerics::Exact)
}

#[test]
fn exact_native() {
    check_all(&*EXACT, &exact());
}

#[test]
fn standard_native() {
    check_all(&*STANDARD, &Options::default());
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::*;
    use crate::harness::Pairs;

    fn check_numerics(pairs: Pairs) {
        check_all(pairs.of(&*EXACT, 0, 2), &exact().target("x86-64-v3"));
        check_all(pairs.of(&*STANDARD, 1, 2), &Options::default().target("x86-64-v3"));
    }

    #[test]
    fn numerics_by_turns() {
        check_numerics(Pairs::ByTurns);
    }

    #[test]
    #[ignore = "compiles every case again"]
    fn the_rest_of_the_numerics() {
        check_numerics(Pairs::TheRest);
    }
}

#[test]
fn a_real_model_is_exact_in_every_layer() {
    check_all(&*STREAMING, &exact());
}

#[test]
#[ignore = "runs hundreds of libraries under qemu"]
fn aarch64_with_and_without_dot_products() {
    for processor in ["cortex-a53", "neoverse-n1"] {
        emulate(processor, exact(), &*EXACT);
        emulate(processor, Options::default(), &*STANDARD);
    }
}
