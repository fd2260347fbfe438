//! Runs `interface.c` on libraries for a GPU, with an emulated driver that is whole, lacking or failing, and with none.

use std::process::Command;

use coco::Function;
use mim::World;
use tempfile::TempDir;

use harness::lower;
use modelc_compiler::{Options, stages};

/// `y = 2x + 1`, plus its own row `row` and the number of earlier runs.
const FUNCTION: &str = "
    dim d0 0..99999
    input x: f32[d0, 8]  input row: i64[1]  output y: f32[d0, 8]
    const two: f32[1] = [2]  state runs: f32[1] = [0]  temp twice: f32[d0, 8]  temp odd: f32[d0, 8]
    eval twice = x * two[0]
    eval odd = twice + 1.0
    eval y = odd + odd[l0, i1 with row[0] in d0] + runs[0]
    eval runs = runs + 1.0";

/// A folder with the program, its library for these targets, and the emulator in `driver`.
fn install(targets: &[&str]) -> TempDir {
    let folder = files::temporary_folder().unwrap();
    let options = targets
        .iter()
        .copied()
        .fold(Options::default(), Options::target)
        .pipeline("emit, world(kernel(simplify-indices), merge-kernels)");
    let (function, specs): (Function, _) = (FUNCTION.parse().unwrap(), stages::specs(&options).unwrap());
    let worlds: Vec<World> = specs.into_iter().map(|spec| lower(&options, &function, spec).unwrap().0).collect();
    let path = |name: &str| folder.path().join(name);
    llvm::link(&worlds, &llvm::Options::default(), &path("model.so"), &|_, _| {}).unwrap();
    std::fs::write(path("model.h"), llvm::header(&worlds[0].program, None, "modelc", &[])).unwrap();
    std::fs::write(path("interface.c"), include_str!("interface.c")).unwrap();
    std::fs::create_dir(path("driver")).unwrap();
    std::os::unix::fs::symlink(gpu_emulator::shared_build(), path("driver/libcuda.so.1")).unwrap();
    let mut clang = Command::new("clang-22");
    let flags = ["-std=gnu11", "-Wall", "-Werror", "interface.c", "./model.so", "-o", "interface"];
    assert!(clang.current_dir(&folder).args(flags).status().unwrap().success());
    folder
}

/// What the program prints. Without `settings` for the emulator there is no driver.
#[track_caller]
fn run(folder: &TempDir, task: &str, settings: Option<&[(&str, &str)]>) -> String {
    // A machine's own driver must not be found either, and the loader stops at a file that is no library.
    std::fs::write(folder.path().join("libcuda.so.1"), "").unwrap();
    let mut command = Command::new("./interface");
    command.current_dir(folder).arg(task).env("LD_LIBRARY_PATH", if settings.is_some() { "driver" } else { "." });
    command.envs(settings.into_iter().flatten().map(|(name, value)| (format!("MODELC_EMULATOR_{name}"), value)));
    let output = command.output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{task} with {settings:?}: {}\n{text}{errors}", output.status);
    text
}

#[test]
fn tensors_streams_graphs_and_sessions() {
    for capability in ["80", "90"] {
        run(
            &install(&[&format!("cuda:sm_{capability}")]),
            "use",
            Some(&[("DEVICES", "2"), ("CAPABILITY", capability)]),
        );
    }
}

#[test]
fn a_machine_that_lacks_something_is_told_what() {
    let (alone, with_cpu) = (install(&["cuda"]), install(&["cuda", "native"]));
    for (settings, cause) in [
        (None, "no NVIDIA driver"),
        (Some(&[("DRIVER", "10020")][..]), "too old"),
        (Some(&[("DEVICES", "0")]), "CUDA_ERROR_NO_DEVICE"),
        (Some(&[("CAPABILITY", "70")]), "needs sm_75"),
    ] {
        for (folder, task) in [(&alone, "any"), (&with_cpu, "cuda")] {
            let told = run(folder, task, settings);
            assert!(told.starts_with("status 4: ") && told.contains(cause), "{told}");
        }
        assert_eq!(run(&with_cpu, "any", settings), "right on 1\n");
    }
    assert!(run(&alone, "any", Some(&[("MEMORY", "100")])).starts_with("status 3: "));
    assert!(run(&alone, "cpu", Some(&[])).starts_with("status 4: the library has no code for a CPU"));
    assert_eq!(run(&alone, "any", Some(&[("CAPABILITY", "75")])), "right on 2\n");
    assert_eq!(run(&with_cpu, "any", Some(&[])), "right on 2\n");
    assert_eq!(run(&with_cpu, "cpu", Some(&[])), "right on 1\n");
}

#[test]
fn any_call_of_the_driver_may_fail() {
    let folder = install(&["cuda:sm_80"]);
    // Without a graph the kernels are launched one by one.
    let spared = ["cuStreamBeginCapture", "cuGraphInstantiateWithFlags"];
    let fatal = "cuInit cuDeviceGet cuDevicePrimaryCtxRetain cuCtxPushCurrent cuModuleLoadDataEx cuModuleGetFunction \
        cuMemAlloc cuMemHostAlloc cuStreamCreate cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuStreamSynchronize \
        cuMemsetD32Async cuLaunchKernel cuGraphLaunch";
    for function in fatal.split(' ').chain(spared) {
        let told = [1, 2, 3, 5, 9].map(|call| run(&folder, "any", Some(&[("FAIL", &format!("{function}:{call}"))])));
        assert_eq!(told[0].starts_with("status"), !spared.contains(&function), "{function}: {}", told[0]);
    }
}
