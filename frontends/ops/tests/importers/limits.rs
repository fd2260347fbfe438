//! A model that is past a limit, or made to exhaust an importer, is refused before it has taken 2 GB.

use std::process::Command;

use coco::ErrorKind::{self, Invalid, Unsupported};

use crate::{NO_SETTINGS, assert_refused, import, read};

const NODES: &str = "more than 262144 nodes";
const DEPTH: &str = "nest more than 32 deep";
const WORK: &str = "takes more than the limit of 1024 MiB";
const DATA: &str = "bytes of data takes the import past 1024 MiB";

pub const EXPECTED: &[(&str, ErrorKind, &str)] = &[
    ("onnx/rank", Unsupported, "a tensor has 33 axes; the limit is 32"),
    ("onnx/tensor_bytes", Unsupported, "past the limit of 2^48 bytes"),
    ("onnx/function_depth", Unsupported, DEPTH),
    ("onnx/function_calls", Unsupported, NODES),
    ("onnx/recursive_functions", Invalid, "the function `F0` calls itself"),
    ("onnx/unknown_in_a_default", Unsupported, "Unknown (1)"),
    ("onnx/sparse_constant", Unsupported, DATA),
    ("onnx/sums_in_a_shape", Unsupported, "depends too intricately"),
    ("onnx/vast_and_empty", Unsupported, "more than 16777216 empty rows"),
    ("onnx/padding", Invalid, "is out of range"),
    ("onnx/resize", Invalid, "an axis to resize is too long"),
    ("onnx/slow_long_name", Unsupported, WORK),
    ("onnx/slow_doubling_graph", Unsupported, WORK),
    ("onnx/slow_nested_loops", Unsupported, WORK),
    ("onnx/nodes", Unsupported, NODES),
    ("onnx/attributes", Unsupported, WORK),
    ("onnx/subgraph_depth", Unsupported, DEPTH),
    ("tflite/rank", Unsupported, "a tensor has 33 axes; the limit is 32"),
    ("tflite/tensor_bytes", Unsupported, "past the limit of 2^48 bytes"),
    ("tflite/subgraph_depth", Unsupported, DEPTH),
    ("tflite/subgraph_calls", Unsupported, NODES),
    ("tflite/block_depth", Unsupported, "branches and loops nest more than 128 deep"),
    ("tflite/state", Unsupported, DATA),
    ("tflite/sparse_constant", Unsupported, DATA),
    ("tflite/sparse_rows", Invalid, "lists 1048576 elements or rows, but holds at most 8"),
    ("tflite/endless_initialiser", Unsupported, "CALL_ONCE: it runs at compile time, so it cannot hold a loop"),
    ("tflite/long_initialiser", Unsupported, "may take more than 268435456 steps"),
    ("tflite/large_initialiser", Unsupported, DATA),
    ("tflite/slow_nested_loops", Unsupported, WORK),
];

/// The calling test runs again in a process of its own, which has the cap.
fn refuse_under_a_cap(slow: bool) {
    const CAPPED: &str = "MODELC_TEST_CAPPED";
    let cases = models::faulty().unwrap();
    if std::env::var_os(CAPPED).is_none() {
        let mut command = Command::new("prlimit");
        command.arg("--data=2000000000").arg(std::env::current_exe().unwrap()).env(CAPPED, "1");
        command.args(["--include-ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
    for (name, kind, words) in EXPECTED.iter().filter(|(name, ..)| name.contains("/slow_") == slow) {
        let case = cases.iter().find(|case| case.name == *name).unwrap();
        println!("{name}");
        assert_refused(import(read(&case.model), None, NO_SETTINGS), *kind, words);
    }
}

#[test]
fn models_past_a_limit_are_refused() {
    refuse_under_a_cap(false);
}

#[test]
#[ignore = "each model uses the whole budget, which takes seconds"]
fn models_that_expand_without_end_are_refused() {
    refuse_under_a_cap(true);
}
