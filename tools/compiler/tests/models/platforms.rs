//! The same models on other systems.

use ::harness::Host;
use modelc_compiler::{Emit, Numerics, Options};
use models::Case;

use crate::c_program::{check_on, drive, driver, install, on};
use crate::harness::{CASES, build, real};
use crate::quantised_tflite::{EXACT, STANDARD, STREAMING};

/// One case in so many runs in `make test`.
const SLICE: usize = 25;

fn check_bits(hosts: &[Host]) {
    let (float, native) = (real("selfie_seg_f16", &[&[]]), Options::default().target("native"));
    for (case, options) in [(&float, native.clone()), (&STREAMING[0], native.numerics(Numerics::Exact))] {
        let results = |host| {
            let folder = install(host, &build(case, &on(host, &options)).unwrap()).unwrap();
            let driver = driver(host, &options);
            [1, 2].map(|threads| drive(&driver, host, folder.path(), case, threads).unwrap())
        };
        let expected = results(Host::This);
        assert!(expected[0] == expected[1]);
        hosts.iter().for_each(|&host| assert!(results(host) == expected, "{} on {host:?}", case.name));
    }
}

fn check_cases(host: Host, step: usize) {
    let (options, all) = (Options::default().target("native"), CASES.iter().chain(&*STANDARD));
    check_on(&[host], &options, all.step_by(step));
    check_on(&[host], &options.numerics(Numerics::Exact), EXACT.iter().step_by(step));
}

#[test]
fn windows_and_musl_give_the_same_bits() {
    check_bits(&[Host::Wine, Host::Musl]);
}

#[test]
fn some_cases_are_right_on_windows_and_musl() {
    [Host::Wine, Host::Musl].into_iter().for_each(|host| check_cases(host, SLICE));
}

#[test]
#[ignore = "needs glibc 2.17, and compiles every case three times"]
fn every_case_is_right_on_every_system() {
    check_bits(&[Host::OldGlibc]);
    [Host::Wine, Host::Musl, Host::OldGlibc].into_iter().for_each(|host| check_cases(host, 1));
}

/// What cannot run here rests on this, since qemu runs Linux's.
#[test]
fn the_kernels_are_those_of_linux_and_leave_the_systems_register_alone() {
    let dump = |case: &Case, os: &str, emit| {
        let artifact = build(case, &Options::default().os(os).target("neoverse-n1").emit(emit)).unwrap();
        String::from_utf8(artifact.bytes().into()).unwrap()
    };
    // The lines of a function's body are indented, or are labels.
    let bodies = |text: String| Vec::from_iter(text.lines().filter(|line| line.starts_with("  ")).map(String::from));
    for case in [&real("face_detect_f16", &[&[]]), &STREAMING[0]] {
        let expected = bodies(dump(case, "linux", Emit::Llvm));
        assert!(expected.len() > 1000);
        for os in ["macos", "ios", "android", "windows"] {
            assert!(bodies(dump(case, os, Emit::Llvm)) == expected, "{} on {os}", case.name);
        }
    }
    let (case, uses_x18) =
        (real("face_detect_f16", &[&[]]), |text: String| text.contains("x18,") || text.contains("w18,"));
    assert!(uses_x18(dump(&case, "linux", Emit::Asm)));
    assert!(["macos", "android", "windows"].into_iter().all(|os| !uses_x18(dump(&case, os, Emit::Asm))));
}
