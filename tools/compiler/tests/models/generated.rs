//! Every operator case and small graph, for each width of vector.

use modelc_compiler::Options;

use crate::harness::{CASES, check, each, registers};

fn check_all(options: Options) {
    each(&*CASES, |case| check(case, &options).map(drop));
}

#[test]
fn native() {
    check_all(Options::default());
}

#[test]
fn wide_vectors() {
    check_all(registers(32, 512));
}

#[test]
fn middling_vectors() {
    check_all(registers(16, 256));
}

#[test]
fn narrow_vectors() {
    check_all(registers(16, 128));
}
