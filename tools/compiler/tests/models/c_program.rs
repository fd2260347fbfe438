//! A C program that includes only `model.h` and links only `model.so`, on this machine and on emulated ones.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use modelc_compiler::{Artifact, Options};
use models::{Case, Tensor};
use tempfile::TempDir;

use crate::harness::{CASES, Outcome, build, case, compare, each, real};

fn output(command: &mut Command) -> Outcome<Vec<u8>> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(output.stdout)
}

/// A folder with the artifact's `model.so` and `model.h`.
fn install(artifact: &Artifact) -> Outcome<TempDir> {
    let folder = tempfile::tempdir()?;
    artifact.write(folder.path().join("model.so"))?;
    Ok(folder)
}

/// The program loads the `model.so` of whichever folder it runs in.
fn link_driver(folder: &Path, flags: &[&str]) -> PathBuf {
    fs::write(folder.join("driver.c"), include_str!("driver.c")).unwrap();
    let mut clang = Command::new("clang-22");
    clang.current_dir(folder).args([
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "driver.c",
        "./model.so",
        "-o",
        "driver",
    ]);
    output(clang.args(flags)).unwrap();
    folder.join("driver")
}

fn drive(driver: &mut Command, folder: &Path, case: &Case) -> Outcome {
    let inputs = case.runs.iter().flat_map(|run| &run.inputs).flat_map(encode);
    fs::write(folder.join("inputs"), case.runs.len().to_le_bytes().into_iter().chain(inputs).collect::<Vec<_>>())?;
    let stream = output(driver.current_dir(folder).stdin(File::open(folder.join("inputs"))?))?;
    let mut rest = &stream[..];
    for run in &case.runs {
        compare(run, &std::iter::from_fn(|| decode(&mut rest)).take(run.outputs.len()).collect::<Vec<_>>())?;
    }
    if !rest.is_empty() {
        return Err("there are more outputs than the reference has".into());
    }
    Ok(())
}

fn encode(tensor: &Tensor) -> Vec<u8> {
    let words = [&[tensor.dtype as usize, tensor.shape.len()], &tensor.shape[..], &[tensor.bytes.len()]].concat();
    words.into_iter().flat_map(usize::to_le_bytes).chain(tensor.bytes.iter().copied()).collect()
}

fn decode(stream: &mut &[u8]) -> Option<Tensor> {
    let mut word = || Some(usize::from_le_bytes(stream.split_off(..8)?.try_into().ok()?));
    let dtype = word()? as i32;
    let shape = (0..word()?).map(|_| word()).collect::<Option<_>>()?;
    let size = word()?;
    Some(Tensor { dtype, shape, bytes: stream.split_off(..size)?.to_vec() })
}

#[test]
fn a_c_program_needs_only_the_header_and_the_library() {
    let case = case("tflite/graph_ssd_heads");
    let folder = install(&build(case, &Options::default()).unwrap()).unwrap();
    drive(&mut Command::new(link_driver(folder.path(), &[])), folder.path(), case).unwrap();

    let needs = output(Command::new("ldd").arg(folder.path().join("model.so"))).unwrap();
    let needs = String::from_utf8(needs).unwrap();
    let is_the_c_library = |line: &str| ["libc.so", "ld-linux", "linux-vdso"].iter().any(|name| line.contains(name));
    assert!(needs.lines().all(is_the_c_library), "{needs}");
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
    // Any library serves to link the program, and this one is small.
    let home = install(&build(case("tflite/shared_variable"), options).unwrap()).unwrap();
    let driver = cross_link_driver(architecture, home.path());
    each(cases, |case| {
        let folder = install(&build(case, options)?)?;
        processors.iter().try_for_each(|cpu| drive(&mut qemu(architecture, cpu, &driver), folder.path(), case))
    });
}

/// Whether a case's library is right on one of qemu's processors.
pub fn try_emulating(architecture: &str, processor: &str, artifact: &Artifact, case: &Case) -> Outcome {
    let folder = install(artifact)?;
    drive(&mut qemu(architecture, processor, &cross_link_driver(architecture, folder.path())), folder.path(), case)
}

fn cross_link_driver(architecture: &str, folder: &Path) -> PathBuf {
    link_driver(folder, &[&format!("--target={architecture}-linux-gnu"), "-fuse-ld=lld"])
}

fn qemu(architecture: &str, processor: &str, program: &Path) -> Command {
    let mut qemu = Command::new(format!("qemu-{architecture}"));
    qemu.args(["-cpu", processor, "-L", &format!("/usr/{architecture}-linux-gnu")]).arg(program);
    qemu
}
