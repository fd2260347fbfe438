//! Compiles that succeed: what they write and print.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::folder::{Folder, output};
use crate::onnx::{F32, identity, model};

fn with_real_model() -> Folder {
    let folder = Folder::new();
    fs::copy(models::fetch("face_detect_f16").unwrap(), folder.path("face.tflite")).unwrap();
    folder
}

#[test]
fn a_library_and_its_header_are_named_after_the_model() {
    let folder = Folder::new();
    let summary = folder.succeeds("model.onnx");
    assert_eq!(folder.names(), ["model.h", "model.onnx", "model.so"]);
    for part in ["input   x: f32[2, 3]\n", "output  y: f32[2, 3]\n", "target ", "arena ", "model.so (", "and model.h"] {
        assert!(summary.contains(part), "{summary}");
    }
    let mode = |name| fs::metadata(folder.path(name)).unwrap().mode();
    assert_eq!([mode("model.h"), mode("model.so") & !0o111], [mode("model.onnx"); 2]);
}

#[test]
fn the_verb_and_other_tools_names_for_a_target_give_the_same_library() {
    let folder = Folder::new();
    folder.succeeds("model.onnx --target aarch64");
    for target in ["arm64", "aarch64-unknown-linux-gnu"] {
        folder.succeeds(&format!("compile model.onnx --target {target} -o same.so"));
        assert!(folder.read("same.so") == folder.read("model.so"), "{target}");
    }
    assert_eq!(folder.succeeds("targets x86_64"), folder.succeeds("targets x86-64"));
    assert_eq!(folder.succeeds("compile --print-pipeline"), folder.succeeds("--print-pipeline"));
}

#[test]
fn nothing_need_be_on_the_path() {
    let folder = Folder::new();
    output(folder.command("model.onnx").env("PATH", ""));
    folder.succeeds("run model.so");
}

#[test]
fn the_content_decides_the_format() {
    let folder = with_real_model();
    fs::rename(folder.path("face.tflite"), folder.path("face.onnx")).unwrap();
    fs::rename(folder.path("model.onnx"), folder.path("model.v2.tflite")).unwrap();
    assert_eq!(folder.json("face.onnx")["source"]["format"], "tflite");
    let report = folder.json("model.v2.tflite");
    assert_eq!(
        [&report["source"]["format"], &report["output"], &report["header"]],
        ["onnx", "model.v2.so", "model.v2.h"]
    );
}

#[test]
fn a_library_describes_its_origin_and_needs() {
    let folder = with_real_model();
    let report = folder.json("face.tflite");
    // SAFETY: modelc has just written the file.
    let library = unsafe { modelc_runtime::Library::load(folder.path("face.so")) }.unwrap();
    let details: Value = serde_json::from_str(library.details()).unwrap();
    let published = models::MANIFEST.iter().find(|entry| entry.name == "face_detect_f16").unwrap();
    assert_eq!(details["source"]["sha256"], published.sha256);
    assert_eq!(details["compiler"], folder.succeeds("--version").trim());
    assert_eq!(details["targets"][0]["spec"], folder.succeeds("targets native").trim());
    assert!(details["memory"]["arena_bytes"].as_u64().unwrap() > 0);
    assert_eq!(report["entries"][0]["inputs"][0], json!({ "name": "input", "type": "f32", "shape": [1, 128, 128, 3] }));
    assert_eq!(report["file_bytes"], folder.read("face.so").len());
}

#[test]
fn a_data_layout_applies_inside_the_target() {
    let report = Folder::new().json(r#"model.onnx --target x86-64-v4 --data-layout dl_spec<"modelc.vector_bits"=256>"#);
    assert_eq!(report["targets"][0]["processor"], "x86-64-v4");
    assert_eq!(report["targets"][0]["vector_bits"], 256);
}

#[test]
fn shapes_fix_and_open_dimensions() {
    let folder = Folder::with(model(&["Relu"], F32, &[("a=b:0", "y")], "n,m"));
    let shape = |flags| folder.json(&format!("model.onnx {flags}"))["entries"][0]["outputs"][0]["shape"].clone();
    assert_eq!(shape(""), json!(["n", "m"]));
    assert_eq!(shape("--shape 4,5"), json!([4, 5]));
    assert_eq!(shape("--shape a=b:0=batch,5"), json!(["batch", 5]));
    assert_eq!(shape("--dim m=7"), json!(["n", 7]));
    assert!(folder.json("model.onnx --dim n=1..4 --dim m=1..512")["memory"]["arena_bytes"].is_u64());
}

#[test]
fn a_prefix_names_the_symbols() {
    let folder = Folder::new();
    folder.succeeds("model.onnx --prefix tiny");
    assert!(String::from_utf8(folder.read("model.h")).unwrap().contains(" tiny_run("));
    assert_eq!(folder.succeeds("run model.so --prefix tiny"), folder.succeeds("run model.onnx"));
}

#[test]
fn dumps_go_to_standard_output_or_a_file() {
    let folder = Folder::new();
    for (kind, mark) in [("coco", "func"), ("mim", "kernel"), ("llvm", "define "), ("asm", "ret")] {
        let dump = folder.succeeds(&format!("model.onnx --emit {kind}"));
        assert!(dump.contains(mark), "{dump}");
        folder.succeeds(&format!("model.onnx --emit {kind} -o dump.txt"));
        assert_eq!(folder.read("dump.txt"), dump.as_bytes());
    }
    assert_eq!(folder.names(), ["dump.txt", "model.onnx"]);
}

#[test]
fn passes_can_be_shown_and_watched() {
    let folder = Folder::new();
    let pipeline = folder.succeeds("--print-pipeline");
    assert!(
        pipeline.starts_with("module(func(fixpoint(lower-copy,") && pipeline.contains(",emit,world("),
        "{pipeline}"
    );
    assert_eq!(folder.json("model.onnx --print-pipeline")["pipeline"], pipeline.trim());
    assert!(folder.succeeds("--list-passes").contains("hoist-object"));
    assert_eq!(folder.names(), ["model.onnx"]);

    let (_, dumps) = folder.exits("model.onnx --print-after fuse --print-after emit", 0);
    assert!(dumps.starts_with("// after fuse\n") && dumps.contains("// after emit-cpu\n"), "{dumps}");
    let statistics = folder.succeeds("model.onnx --stats");
    for counter in ["moved-bytes", "moving-kernels", "arena-bytes", "live-bytes"] {
        assert!(
            statistics.lines().any(|line| line.split_whitespace().eq([counter, "0", "plan-memory"])),
            "{statistics}"
        );
    }
    assert!(folder.json("model.onnx --stats")["statistics"]["timings"].is_array());
}

#[test]
fn targets_are_listed() {
    let folder = Folder::new();
    let listed = folder.succeeds("targets");
    let names: Vec<_> = listed.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert!(["native", "x86-64-v3", "znver4", "neoverse-n1"].iter().all(|name| names.contains(name)));
    assert_eq!(folder.json("targets")["targets"].as_array().unwrap().len(), names.len());
    assert_eq!(folder.json("targets znver4")["specs"], json!([folder.succeeds("targets znver4").trim()]));
}

#[test]
fn compiling_again_leaves_a_running_program_its_library() {
    let folder = Folder::new();
    folder.succeeds("model.onnx");
    fs::hard_link(folder.path("model.so"), folder.path("running.so")).unwrap();
    let old = [folder.read("model.so"), folder.read("model.h")];
    folder.write("model.onnx", identity(F32, "9"));
    folder.succeeds("model.onnx");
    assert!(
        folder.read("running.so") == old[0] && folder.read("model.so") != old[0] && folder.read("model.h") != old[1]
    );
}

#[test]
fn a_terminal_shows_a_progress_bar() {
    let folder = Folder::new();
    let mut terminal = std::process::Command::new("script");
    terminal.args(["--quiet", "--return", "--command", r#""$MODELC" model.onnx"#, "typescript"]);
    terminal.current_dir(folder.path("")).env("MODELC", env!("CARGO_BIN_EXE_modelc")).env("TERM", "xterm");
    let screen = String::from_utf8(terminal.output().unwrap().stdout).unwrap();
    assert!(screen.contains("[>   ") && screen.contains("wrote"), "{screen:?}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    for line in
        ["targets", "--help", "model.onnx --stats --print-after all", "model.onnx --emit llvm", "run model.onnx"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = folder.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}

#[test]
fn names_from_a_model_cannot_steer_the_terminal() {
    let folder = Folder::with(model(&["Relu"], F32, &[("\x1b[2Jx\n", "y")], "2"));
    for line in ["model.onnx", "run model.onnx"] {
        assert!(folder.succeeds(line).starts_with("input   \\u{1b}[2Jx\\n: f32[2]"));
    }
}

mod slow {
    use super::*;

    #[test]
    fn the_bytes_depend_only_on_the_model_and_the_spec() {
        let folder = with_real_model();
        folder.succeeds("face.tflite --target cortex-a53 -o first.so");
        let first = folder.read("first.so");

        fs::copy(folder.path("face.tflite"), folder.path("other.bin")).unwrap();
        for threads in ["1", "5"] {
            let mut command = folder.command("other.bin --target cortex-a53 --verify --stats");
            assert!(command.env("RAYON_NUM_THREADS", threads).output().unwrap().status.success());
            assert!(folder.read("other.so") == first && folder.read("other.h") == folder.read("first.h"));
        }

        folder.write("saved.spec", format!("\u{feff}{}", folder.succeeds("targets cortex-a53").replace('\n', "\r\n")));
        let pipeline = folder.succeeds("--print-pipeline");
        folder.succeeds(&format!("face.tflite --data-layout @saved.spec --pipeline {pipeline}"));
        assert!(folder.read("face.so") == first);
    }
}
