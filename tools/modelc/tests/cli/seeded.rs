//! Valid models that refuse the usual seeded inputs.

use ndarray::arr1;
use serde_json::json;

use crate::diff::built_by;

const MODELS: &str = r#"
import onnx.parser, pathlib
for name, graph in {
    'window': '(float[1,1,n] x) => (float[1,1,?] y) { y = MaxPool<kernel_shape=[400]>(x) }',
    'mask': '(float[1,past] a, float[1,new] b, float[1,all] m) => (float[2,?] y) { c = Concat<axis=1>(a, b) y = Concat<axis=0>(c, m) }',
    'count': '(int64[40] d) => (int64[?] y) { s = ReduceMin<keepdims=0>(d) y = Range(s, s, s) }',
    'single': '(int64[40] i) => (float[40] y) <float[1] t = {7}> { y = Gather(t, i) }',
    'offset': '(int64[2] i) => (float[2] y) <float[2] t = {7, 8}, int64 k = {1000}> { j = Sub(i, k) y = Gather(t, j) }',
}.items():
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> g ' + graph)
    pathlib.Path(name).write_bytes(model.SerializeToString())
"#;

#[test]
fn other_extents_and_values_are_tried_and_the_file_is_never_blamed() {
    let folder = built_by(MODELS);
    let output = |model: &str| folder.json(&format!("run {model}"))["outputs"][0].take();
    assert_eq!(output("window")["shape"], json!([1, 1, 625]));
    assert_eq!(output("mask")["shape"], json!([2, 128]));
    assert_eq!(output("count")["shape"], json!([0]));
    assert_eq!(output("single")["mean"], 7.0);
    folder.succeeds("diff mask --python ./python");

    for verb in ["run", "diff --against interpreter", "bench"] {
        folder.fails(&format!("{verb} offset"), 2, "no seeded values of `i` suit the model; give a file with --input");
    }
    folder.write_npy("good.npy", &arr1(&[1001_i64, 1000]));
    folder.write_npy("bad.npy", &arr1(&[1002_i64, 1000]));
    assert_eq!(output("offset -i good.npy")["values"], json!([8.0, 7.0]));
    folder.fails("run offset -i bad.npy", 2, "an index is out of range");
}
