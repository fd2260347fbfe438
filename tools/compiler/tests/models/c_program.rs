//! A C program that includes only `model.h` and links only the library, on this machine and on emulated ones.

use std::path::Path;
use std::process::Command;

use ::harness::{Driver, Host};
use modelc_compiler::{Artifact, Options};
use models::{Case, Tensor};
use tempfile::TempDir;

use crate::harness::{CASES, Outcome, build, case, compare, each, real};

/// Options for the host's system.
pub fn on(host: Host, options: &Options) -> Options {
    options.clone().os(host.os()).file_name(host.library())
}

/// A folder with the artifact's library and header.
pub fn install(host: Host, artifact: &Artifact) -> Outcome<TempDir> {
    let folder = tempfile::tempdir()?;
    artifact.write(folder.path().join(host.library()))?;
    Ok(folder)
}

pub fn driver(host: Host, options: &Options) -> Driver {
    // Any library serves to link the program, and this one is small.
    let folder = install(host, &build(case("tflite/shared_variable"), &on(host, options)).unwrap()).unwrap();
    Driver::link(host, folder.path()).unwrap()
}

/// Checks the case's results, and gives their bytes. No `threads` means the default.
pub fn drive(driver: &Driver, host: Host, folder: &Path, case: &Case, threads: usize) -> Outcome<Vec<u8>> {
    let runs = Vec::from_iter(case.runs.iter().map(|run| run.inputs.iter().map(Tensor::to_coco).collect()));
    let outputs = driver.run(host, folder, threads, &runs)?;
    let mut rest = outputs.iter().map(|it| Tensor {
        dtype: it.ty.code(),
        shape: it.shape.iter().map(|&extent| extent as usize).collect(),
        bytes: it.data.to_vec(),
    });
    for run in &case.runs {
        compare(run, &rest.by_ref().take(run.outputs.len()).collect::<Vec<_>>())?;
    }
    if rest.next().is_some() {
        return Err("there are more outputs than the reference has".into());
    }
    Ok(outputs.iter().flat_map(|it| it.data.iter().copied()).collect())
}

#[test]
fn a_c_program_needs_only_the_header_and_the_library() {
    let case = case("tflite/graph_ssd_heads");
    let folder = install(Host::This, &build(case, &Options::default()).unwrap()).unwrap();
    drive(&driver(Host::This, &Options::default()), Host::This, folder.path(), case, 0).unwrap();

    let needs = Command::new("ldd").arg(folder.path().join("model.so")).output().unwrap();
    let needs = String::from_utf8(needs.stdout).unwrap();
    let is_the_c_library =
        |line: &str| ["libc.so", "libpthread.so", "ld-linux", "linux-vdso"].iter().any(|name| line.contains(name));
    assert!(needs.contains("libc.so") && needs.lines().all(is_the_c_library), "{needs}");
}

#[test]
#[ignore = "runs hundreds of libraries under qemu"]
fn every_case_is_right_on_aarch64() {
    let real = real("selfie_seg_f16", &[&[]]);
    emulate("cortex-a53", Options::default(), CASES.iter().chain([&real]));
}

/// Checks the cases on an AArch64 processor that both LLVM and qemu know by this name.
pub fn emulate<'a>(processor: &str, options: Options, cases: impl IntoIterator<Item = &'a Case>) {
    emulate_each("aarch64", &[processor], &options.target(processor), cases);
}

/// Checks one library of each case on each of these processors of qemu's.
pub fn emulate_each<'a>(
    architecture: &str,
    processors: &[&str],
    options: &Options,
    cases: impl IntoIterator<Item = &'a Case>,
) {
    check_on(&Vec::from_iter(processors.iter().map(|cpu| Host::Qemu(architecture, cpu))), options, cases);
}

/// Checks one library of each case on each of these hosts, which take the same programs.
pub fn check_on<'a>(hosts: &[Host], options: &Options, cases: impl IntoIterator<Item = &'a Case>) {
    let driver = driver(hosts[0], options);
    each(cases, |case| {
        let folder = install(hosts[0], &build(case, &on(hosts[0], options))?)?;
        hosts.iter().try_for_each(|&host| drive(&driver, host, folder.path(), case, 0).map(drop))
    });
}

/// Whether a case's library is right on one of qemu's processors.
pub fn try_emulating(architecture: &str, processor: &str, artifact: &Artifact, case: &Case) -> Outcome {
    let host = Host::Qemu(architecture, processor);
    let options = Options::default().target(architecture);
    drive(&driver(host, &options), host, install(host, artifact)?.path(), case, 0).map(drop)
}
