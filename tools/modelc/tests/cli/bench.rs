//! `modelc bench`. Nothing here depends on how long anything takes.

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::inspect::HOSTILE;
use crate::onnx::{F32, model};

const BRIEFLY: &str = "--seconds 0 --rounds 1";

/// With `./python`, which has the packages of the tests. It finds modules in the folder's `first` before those.
fn with_python(folder: Folder) -> Folder {
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/venv/bin/python");
    folder.write_program("python", &format!("PYTHONPATH=first exec '{python}' \"$@\""));
    std::fs::create_dir(folder.path("first")).unwrap();
    folder
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_library_is_timed_for_each_thread_count() {
    let folder = Folder::with(model(&["Relu"], F32, &[("x", "y")], "n,1024"));
    folder.succeeds("model.onnx --prefix other");
    let json = folder.json("bench model.so --prefix other --dim n=1024 --threads 1,2 --seconds 0 --rounds 2");
    assert_eq!(json["inputs"], json!([{ "name": "x", "shape": [1024, 1024] }]));
    for (place, threads) in [1, 2].into_iter().enumerate() {
        let (result, own) = (&json["results"][place], &json["results"][place]["modelc"]);
        assert_eq!((&result["threads"], &own["runs"]), (&json!(threads), &json!(4)));
        assert!(number(&own["median_seconds"]) <= number(&own["p99_seconds"]));
        assert!(own["peak_bytes"].as_u64() >= Some(4 << 20), "the output alone takes more: {own}");
    }
    folder.fails("bench model.so --profile", 2, "need its model");
    folder.fails("bench model.onnx --threads 0", 2, "--threads");
    folder.fails("bench model.onnx --seconds nan", 2, "--seconds");
    folder.fails("bench model.onnx --against tensorflow", 2, "openvino");
}

#[test]
fn a_profile_counts_each_kernels_work_whatever_the_threads() {
    let folder = Folder::with(model(&["Relu", "Tanh"], F32, &[("x", "y"), ("u", HOSTILE)], "n,1000"));
    let json = folder.json(&format!("bench model.onnx --dim n=50..60 --profile --threads 1,2 {BRIEFLY}"));
    for result in json["results"].as_array().unwrap() {
        let kernels = result["profile"]["kernels"].as_array().unwrap();
        let mut nodes: Vec<_> = kernels.iter().map(|kernel| kernel["nodes"].as_str().unwrap()).collect();
        nodes.sort_unstable();
        assert_eq!(nodes, [&format!("Relu u0, Tanh {HOSTILE}"), "Relu x0, Tanh y"]);
        for kernel in kernels {
            assert_eq!([&kernel["calls"], &kernel["bytes"], &kernel["multiply_adds"]].map(number), [1.0, 4e5, 0.0]);
        }
        assert!(kernels.is_sorted_by_key(|kernel| -number(&kernel["lost_seconds"])));
    }
    let text = folder.succeeds(&format!("bench model.onnx --profile {BRIEFLY}"));
    assert!(text.lines().all(|line| line.chars().count() <= 120), "{text}");
    assert!(text.contains("Tanh <script>a\"];\\n*/ \\N&lt;\\u{1b}\n"), "{text}");

    folder.succeeds("model.onnx");
    assert!(!folder.read("model.so").windows(5).any(|bytes| bytes == b"timer"));
}

#[test]
fn each_format_races_its_interpreter() {
    let folder = with_python(Folder::with(model(&["Tanh"], F32, &[("x", "y")], "n,3")));
    std::fs::copy(models::fetch("face_detect_f16").unwrap(), folder.path("face.tflite")).unwrap();
    for (file, own) in [("face.tflite", 0), ("model.onnx", 1)] {
        let json = folder.json(&format!("bench {file} --against litert,onnxruntime --python ./python {BRIEFLY}"));
        let (result, peer) = (&json["results"][0], &json["results"][0]["peers"][own]);
        assert_eq!([&peer["status"], &result["peers"][1 - own]["status"]], ["timed", "inapplicable"], "{json}");
        assert!(number(&peer["distance"]) < 1e-4, "{peer}");
        let ratio = number(&peer["median_seconds"]) / number(&result["modelc"]["median_seconds"]);
        assert!((number(&peer["ratio"]) / ratio - 1.0).abs() < 1e-9);
    }
}

#[test]
fn a_peer_that_is_missing_or_fails_is_reported_as_that() {
    let folder = with_python(Folder::new());
    let outcome = |python: &str| {
        let (out, _) = folder.exits(&format!("bench model.onnx --against onnxruntime --python {python} {BRIEFLY}"), 5);
        assert!(out.contains("modelc") && !out.contains("speed"), "{out}");
        out
    };
    assert!(outcome("./absent").contains("onnxruntime is missing: cannot run ./absent"));
    for (module, reason) in [("raise OSError('no luck')", "no luck"), ("import os; os._exit(9)", "Python stopped")] {
        folder.write("first/onnxruntime.py", module);
        assert!(outcome("./python").contains(&format!("onnxruntime failed: {reason}")));
    }
    folder.write("first/sitecustomize.py", "import sys; sys.modules['onnxruntime'] = None");
    assert!(outcome("./python").contains("pip install onnxruntime"));
    folder.exits(&format!("bench model.onnx --against litert {BRIEFLY}"), 2);
}
