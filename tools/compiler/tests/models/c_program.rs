//! A C program that includes only `model.h` and links only the library, on this machine and on emulated ones.

use std::fs;
use std::path::Path;
use std::process::Command;

use ::harness::Host;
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

/// A program that loads the library of whichever folder it runs in.
pub struct Driver(TempDir);

impl Driver {
    pub fn link(host: Host, options: &Options) -> Driver {
        // Any library serves to link the program, and this one is small.
        let folder = install(host, &build(case("tflite/shared_variable"), &on(host, options)).unwrap()).unwrap();
        fs::write(folder.path().join("driver.c"), include_str!("driver.c")).unwrap();
        let library = format!("./{}", host.library());
        output(host.compiler(folder.path()).args(["-std=c99", "-Wextra", "driver.c", &library, "-o", "driver"]))
            .unwrap();
        // Windows looks beside the program first.
        fs::remove_file(folder.path().join(library)).unwrap();
        Driver(folder)
    }

    /// Checks the case's results, and gives their bytes. No `threads` means the default.
    pub fn run(&self, host: Host, folder: &Path, case: &Case, threads: usize) -> Outcome<Vec<u8>> {
        let inputs = case.runs.iter().flat_map(|run| &run.inputs).flat_map(encode);
        fs::write(
            folder.join("inputs"),
            [threads, case.runs.len()].into_iter().flat_map(usize::to_le_bytes).chain(inputs).collect::<Vec<_>>(),
        )?;
        output(host.program(&self.0.path().join("driver")).current_dir(folder))?;
        let stream = fs::read(folder.join("outputs"))?;
        let mut rest = &stream[..];
        for run in &case.runs {
            compare(run, &std::iter::from_fn(|| decode(&mut rest)).take(run.outputs.len()).collect::<Vec<_>>())?;
        }
        if !rest.is_empty() {
            return Err("there are more outputs than the reference has".into());
        }
        Ok(stream)
    }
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
    let folder = install(Host::This, &build(case, &Options::default()).unwrap()).unwrap();
    Driver::link(Host::This, &Options::default()).run(Host::This, folder.path(), case, 0).unwrap();

    let needs = output(Command::new("ldd").arg(folder.path().join("model.so"))).unwrap();
    let needs = String::from_utf8(needs).unwrap();
    let is_the_c_library =
        |line: &str| ["libc.so", "libpthread.so", "ld-linux", "linux-vdso"].iter().any(|name| line.contains(name));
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
    check_on(&Vec::from_iter(processors.iter().map(|cpu| Host::Qemu(architecture, cpu))), options, cases);
}

/// Checks one library of each case on each of these hosts, which take the same programs.
pub fn check_on<'a>(hosts: &[Host], options: &Options, cases: impl IntoIterator<Item = &'a Case>) {
    let driver = Driver::link(hosts[0], options);
    each(cases, |case| {
        let folder = install(hosts[0], &build(case, &on(hosts[0], options))?)?;
        hosts.iter().try_for_each(|&host| driver.run(host, folder.path(), case, 0).map(drop))
    });
}

/// Whether a case's library is right on one of qemu's processors.
pub fn try_emulating(architecture: &str, processor: &str, artifact: &Artifact, case: &Case) -> Outcome {
    let host = Host::Qemu(architecture, processor);
    let options = Options::default().target(architecture);
    Driver::link(host, &options).run(host, install(host, artifact)?.path(), case, 0).map(drop)
}
