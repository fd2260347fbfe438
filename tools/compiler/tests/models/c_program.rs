//! A C program that includes only `model.h` and links only `model.so`, on this machine and on emulated ones.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use modelc_compiler::Options;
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

/// A folder with the case's `model.so` and `model.h`.
fn install(case: &Case, options: &Options) -> Outcome<TempDir> {
    let folder = tempfile::tempdir()?;
    build(case, options)?.write(folder.path().join("model.so"))?;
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
    let folder = install(case, &Options::default()).unwrap();
    drive(&mut Command::new(link_driver(folder.path(), &[])), folder.path(), case).unwrap();

    let needs = output(Command::new("ldd").arg(folder.path().join("model.so"))).unwrap();
    let needs = String::from_utf8(needs).unwrap();
    let is_the_c_library = |line: &str| ["libc.so", "ld-linux", "linux-vdso"].iter().any(|name| line.contains(name));
    assert!(needs.lines().all(is_the_c_library), "{needs}");
}

#[test]
#[ignore = "needs qemu-user and Debian's AArch64 cross packages"]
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
    let cases: Vec<_> = cases.into_iter().collect();
    let home = install(cases[0], options).unwrap();
    let driver = link_driver(home.path(), &[&format!("--target={architecture}-linux-gnu"), "-fuse-ld=lld"]);
    each(cases, |case| {
        let folder = install(case, options)?;
        processors.iter().try_for_each(|processor| {
            let mut qemu = Command::new(format!("qemu-{architecture}"));
            qemu.args(["-cpu", processor, "-L", &format!("/usr/{architecture}-linux-gnu")]).arg(&driver);
            drive(&mut qemu, folder.path(), case)
        })
    });
}
