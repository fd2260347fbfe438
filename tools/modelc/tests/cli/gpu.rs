//! The verbs with `--target cuda`, on the emulator.

use serde_json::Value;

use crate::folder::Folder;
use crate::onnx::{F32, model};

fn softmax() -> Folder {
    Folder::with(model(&["Relu", "Softmax"], F32, &[("x", "y")], "9,40"))
}

/// The JSON of a command that finds the emulator as its driver.
fn emulated(folder: &Folder, line: &str) -> Value {
    emulated_with(folder, line, &[])
}

fn emulated_with(folder: &Folder, line: &str, settings: &[(&str, &str)]) -> Value {
    _ = std::os::unix::fs::symlink(gpu_emulator::shared_build(), folder.path("libcuda.so.1"));
    let output = folder
        .command(line)
        .arg("--json")
        .env("LD_LIBRARY_PATH", folder.path(""))
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "modelc {line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn processors(report: &Value) -> Vec<&str> {
    report["targets"].as_array().unwrap().iter().map(|target| target["processor"].as_str().unwrap()).collect()
}

#[test]
fn a_library_has_the_variants_that_differ() {
    let folder = softmax();
    assert_eq!(processors(&folder.json("model.onnx --target cuda")), ["sm_90", "sm_75"]);
    assert_eq!(processors(&folder.json("model.onnx --target cuda -X gpu:overlap=false -o plain.so")), ["sm_75"]);
    let both = folder.json("model.onnx --target cuda:sm_90 --target x86-64-v2 -o both.so");
    assert_eq!(processors(&both), ["sm_90", "x86-64-v2"]);
    folder.write("specs", folder.succeeds("targets cuda"));
    folder.succeeds("model.onnx --data-layout @specs -o same.so");
    assert!(folder.read("model.so") == folder.read("same.so"));
    folder.fails("model.onnx --target x86-64-v2 --target cortex-a53", 2, "both x86-64 and AArch64");
    folder.fails("model.onnx --target cuda:sm_61", 2, "no target");
    let statistics = folder.succeeds("model.onnx --target cuda --stats");
    assert!(statistics.contains("on-host") && statistics.contains("launches"));
}

#[test]
fn tensor_cores_bring_a_second_variant_and_round_within_their_tolerance() {
    let folder = Folder::new();
    let cases = models::cases().unwrap();
    let product = cases.iter().find(|case| case.name == "onnx/conv_wide").unwrap();
    folder.write("model.onnx", std::fs::read(&product.model).unwrap());
    assert_eq!(processors(&folder.json("model.onnx --target cuda --numerics relaxed")), ["sm_90", "sm_80", "sm_75"]);
    emulated(&folder, "diff model.onnx --against interpreter --target cuda --numerics relaxed");
    assert!(!folder.succeeds("model.onnx --target cuda:sm_90 --emit ptx").contains("mma"));
}

#[test]
fn the_specs_memory_spaces_are_those_of_the_ptx() {
    let folder = softmax();
    let ptx = folder.succeeds("model.onnx --target cuda:sm_75 --emit ptx");
    assert!(ptx.starts_with(".version 6.5\n.target sm_75\n") && ptx.contains("ld.global") && ptx.contains("st.shared"));
    folder.write("generic", r#"dl_spec<"dlti.global_memory_space" = 0>"#);
    assert!(!folder.succeeds("model.onnx --target cuda --data-layout @generic --emit ptx").contains("ld.global"));
    emulated(&folder, "diff model.onnx --against interpreter --target cuda --data-layout @generic");
    folder.fails("model.onnx --emit ptx", 2, "--target cuda");
}

#[test]
fn layers_and_profiles_follow_a_library_to_an_older_gpu_or_the_cpu() {
    let folder = softmax();
    let flags = "model.onnx --target cuda:sm_90 --target cuda:sm_75 --target native";
    for (capability, on_gpu) in [("80", true), ("70", false)] {
        let json = |line: String| emulated_with(&folder, &line, &[("MODELC_EMULATOR_CAPABILITY", capability)]);
        assert_eq!(json(format!("diff {flags} --against interpreter --layers"))["notes"].to_string(), "[]");
        let timed = json(format!("bench {flags} --profile --seconds 0 --rounds 1"));
        assert_eq!(timed["results"][0]["profile"]["on_gpu"], on_gpu);
    }
}

#[test]
fn diff_and_profiles_work() {
    let folder = softmax();
    folder.succeeds("model.onnx --target cuda");
    emulated(&folder, "diff model.onnx --against interpreter --library model.so");
    emulated(&folder, "diff model.onnx --against interpreter --target cuda --layers");
    let timed = emulated(&folder, "bench model.onnx --target cuda --profile --threads 1 --seconds 0 --rounds 1");
    let profile = &timed["results"][0]["profile"];
    let kernels = profile["kernels"].as_array().unwrap();
    assert!(
        profile["on_gpu"] == true && kernels.iter().any(|kernel| kernel["nodes"].as_str().unwrap().contains("Softmax"))
    );
    assert!(kernels.iter().all(|kernel| kernel["seconds"].as_f64() > Some(0.0) && kernel["calls"] == 1));
}
