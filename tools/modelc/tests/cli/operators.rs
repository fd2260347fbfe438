//! `modelc ops`.

use serde_json::json;

use crate::folder::Folder;

#[test]
fn both_forms_list_every_table_and_the_reasons() {
    let folder = Folder::new();
    let (text, list) = (folder.succeeds("ops"), folder.json("ops --json"));
    for (format, name) in [("onnx", "Conv"), ("onnx", "Loop"), ("tflite", "WHILE"), ("tflite", "CONV_2D")] {
        assert!(list[format]["supported"].as_array().unwrap().contains(&json!(name)), "{name}");
        assert!(text.split_whitespace().any(|word| word == name), "{name}");
    }
    let strings = json!({ "name": "StringSplit", "reason": "works on strings" });
    assert!(list["onnx"]["left_out"].as_array().unwrap().contains(&strings));
    assert!(text.contains("tflite, left out: what needs TensorFlow\n  Flex*\n"), "{text}");
}
