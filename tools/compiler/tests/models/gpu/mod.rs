//! Libraries for NVIDIA GPUs: their PTX runs in the emulator, and NVIDIA's assembler must take it without spills.

mod cases;
mod mutations;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gpu_emulator::Installed;
use modelc_compiler::{Artifact, Options};
use modelc_runtime::Processor;
use models::{Case, Tensor};

use crate::harness::{Outcome, build, compare_all, load, run_all};

/// Operators that may leave a GPU nothing to do, since they are sequential.
const HOSTS_OWN: [&str; 1] = ["NonMaxSuppression"];

pub fn on(capability: u32) -> Options {
    Options::default().target(format!("cuda:sm_{capability}"))
}

/// The outputs of each run, and how many kernels they launched.
fn run(case: &Case, library: &[u8]) -> Outcome<(Vec<Vec<Tensor>>, u64)> {
    let driver = Installed::take_turn();
    let before = driver.launches();
    let mut session = load(library)?.session(&Default::default())?;
    assert_eq!(session.processor(), Processor::Cuda);
    Ok((run_all(&mut session, case)?, driver.launches() - before))
}

/// What stays on the host.
fn hosted(artifact: &Artifact) -> Outcome<Vec<String>> {
    let report: serde_json::Value = serde_json::from_str(artifact.report())?;
    let counters = report["statistics"]["counters"].as_array().ok_or("there are no counters")?;
    Ok(counters.iter().filter_map(|counter| Some(counter["name"].as_str()?.strip_prefix("on-host ")?.into())).collect())
}

/// Where the PTX lies in a library.
fn modules(library: &[u8]) -> Vec<std::ops::Range<usize>> {
    let starts = (0..library.len()).filter(|&at| library[at..].starts_with(b".version "));
    starts.map(|start| start..start + library[start..].iter().take_while(|&&byte| byte != 0).count()).collect()
}

/// The outputs of each run of a library in which a launch computed them, and which assembles for these capabilities.
pub fn outputs(case: &Case, options: &Options, capabilities: &[u32]) -> Outcome<Vec<Vec<Tensor>>> {
    let artifact = build(case, options)?;
    let (outputs, launches) = run(case, artifact.bytes())?;
    let is_hosts = |nodes: &String| HOSTS_OWN.iter().any(|operator| nodes.contains(operator));
    if launches == 0 && outputs.iter().flatten().any(|output| !output.bytes.is_empty()) {
        let hosted = hosted(&artifact)?;
        hosted.iter().any(is_hosts).then_some(()).ok_or(format!("nothing was launched; the host has {hosted:?}"))?;
    }
    let modules = modules(artifact.bytes());
    assert!(launches == 0 || !modules.is_empty(), "kernels ran, but their PTX is not found");
    for module in modules {
        capabilities.iter().try_for_each(|&capability| assemble(&artifact.bytes()[module.clone()], capability))?;
    }
    Ok(outputs)
}

fn check(case: &Case, options: &Options, capabilities: &[u32]) -> Outcome {
    compare_all(case, &outputs(case, options, capabilities)?)
}

fn assemble(ptx: &[u8], capability: u32) -> Outcome {
    static PTXAS: LazyLock<PathBuf> = LazyLock::new(|| {
        let versions = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/venv/lib").read_dir().unwrap();
        let mut places = versions.map(|python| python.unwrap().path().join("site-packages/nvidia/cuda_nvcc/bin/ptxas"));
        places.find(|place| place.exists()).expect("`make test` installs ptxas")
    });
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("model.ptx"), ptx)?;
    let mut command = Command::new(&*PTXAS);
    command.current_dir(&folder).args([&format!("-arch=sm_{capability}"), "--warn-on-spills", "-Werror", "model.ptx"]);
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
