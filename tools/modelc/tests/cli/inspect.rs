//! `modelc inspect`.

use serde_json::json;

use crate::folder::Folder;
use crate::onnx::{F32, model};

/// Ends a quoted label, a comment and a line, and opens an element.
pub const HOSTILE: &str = "<script>a\"];\n*/ \\N&lt;\u{1b}";

#[test]
fn a_real_model_has_the_size_that_its_file_gives() {
    let folder = Folder::new();
    std::fs::copy(models::fetch("face_detect_f16").unwrap(), folder.path("face.tflite")).unwrap();
    let json = folder.json("inspect face.tflite");
    // Counted from the file's shapes with LiteRT's own reader.
    assert_eq!((&json["operators"]["CONV_2D"], &json["operators"]["DEPTHWISE_CONV_2D"]), (&json!(21), &json!(16)));
    assert_eq!((&json["parameters"]["f16"], &json["multiply_adds"]), (&json!(101_390), &json!(30_760_960)));
    assert_eq!(json["entries"][0]["inputs"], json!([{ "name": "input", "type": "f32", "shape": [1, 128, 128, 3] }]));
    assert!(json["memory"]["arena_bytes"].as_u64() > Some(0) && json["unsupported"].is_null());
}

#[test]
fn a_model_that_does_not_compile_is_described_and_drawn() {
    let folder = Folder::with(model(&["Relu", "Juggle", "Juggle"], F32, &[("x", "y")], "n,3"));
    let json = folder.json("inspect model.onnx");
    assert_eq!(json["operators"], json!({ "Juggle": 2, "Relu": 1 }));
    assert_eq!(json["entries"][0]["outputs"], json!([{ "name": "y", "type": "f32", "shape": ["n", 3] }]));
    assert!(json["unsupported"].as_str().unwrap().contains("Juggle (2)"), "{json}");
    assert!(folder.succeeds("inspect model.onnx").contains("3: Juggle (2), Relu (1)"));
    assert_eq!(folder.succeeds("inspect model.onnx --dot").matches(" -> ").count(), 4);
    folder.fails("inspect model.onnx --dot --fused", 4, "Juggle (2)");
}

#[test]
fn a_library_of_any_architecture_and_prefix_is_described_as_it_was_compiled() {
    let folder = Folder::with(model(&["Relu"], F32, &[("x", "y"), ("u", "v")], "n,3"));
    for target in ["x86-64-v2", "cortex-a53"] {
        let compiled = folder.json(&format!("model.onnx --target {target} --prefix other"));
        let described = folder.json("inspect model.so");
        for key in ["entries", "targets", "memory", "source"] {
            assert_eq!(described[key], compiled[key], "{key}");
        }
        assert!(folder.succeeds("inspect model.so").contains("u: f32[n, 3]"));
    }
    folder.fails("inspect model.so --dot", 2, "compiled already");
    folder.write("short.so", &folder.read("model.so")[..3000]);
    folder.fails("inspect short.so", 3, "damaged");
    folder.write("short.onnx", &folder.read("model.onnx")[..30]);
    folder.fails("inspect short.onnx", 3, "truncated");
    folder.fails("inspect absent.onnx", 3, "no such file");
}

#[test]
fn fusion_joins_nodes_in_the_drawing() {
    let folder = Folder::with(model(&["Relu", "Tanh", "Neg"], F32, &[("x", "y")], "2,3"));
    assert_eq!(folder.succeeds("inspect model.onnx --dot").matches("shape=box").count(), 3);
    let fused = folder.succeeds("inspect model.onnx --dot --fused");
    assert_eq!((fused.matches("shape=box").count(), fused.matches(" -> ").count()), (1, 2), "{fused}");
    assert!(["Relu x0", "Tanh x1", "Neg y"].iter().all(|node| fused.contains(node)), "{fused}");
    assert_eq!(folder.json("inspect model.onnx --dot --fused")["dot"], fused);
}

#[test]
fn a_name_stays_text() {
    let plain = Folder::new();
    let hostile = Folder::with(model(&["Relu"], F32, &[("x", HOSTILE)], "2,3"));
    for command in ["inspect model.onnx --dot", "inspect model.onnx --dot --fused"] {
        let escaped = r#"&lt;script&gt;a\"];\\n*/ \\N&amp;lt;\\u{1b}""#;
        assert_eq!(hostile.succeeds(command), plain.succeeds(command).replace("y\"", escaped));
    }
    let text = hostile.succeeds("inspect model.onnx");
    assert!(text.contains(r#"<script>a"];\n*/ \N&lt;\u{1b}: f32[2, 3]"#), "{text}");
    assert_eq!(hostile.json("inspect model.onnx")["entries"][0]["outputs"][0]["name"], HOSTILE);
}
