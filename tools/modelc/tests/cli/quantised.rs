//! `modelc run` and `modelc diff` on quantised models.

use ndarray::arr1;
use serde_json::json;

use crate::diff::{differs, with_python};
use crate::folder::Folder;
use crate::onnx::{F32, Graph, U8};

#[test]
fn real_values_go_in_and_come_out_on_request() {
    let graph = Graph::default().weights("half", &[], &[0.5]).weights("quarter", &[], &[0.25]);
    let graph = graph.node("DequantizeLinear", "in", &["x", "half"], "real");
    let folder = Folder::with(graph.node("QuantizeLinear", "out", &["real", "quarter"], "y").finish(U8, &[4], "y"));
    folder.write_npy("reals.npy", &arr1(&[-1.0_f32, 1.1, 7.4, 100.0]));
    folder.write_npy("stored.npy", &arr1(&[0_u8, 2, 15, 200]));
    for input in ["reals.npy", "stored.npy"] {
        folder.succeeds(&format!("run model.onnx -i {input} -o y.npy"));
        assert_eq!(folder.read_npy::<u8>("y.npy"), arr1(&[0, 4, 30, 255]).into_dyn());
    }
    folder.succeeds("run model.onnx -i reals.npy -o y.npy --dequantise");
    assert_eq!(folder.read_npy::<f32>("y.npy"), arr1(&[0.0, 1.0, 7.5, 63.75]).into_dyn());
}

/// Two quantised convolutions. `error` is added to one weight of the second.
fn network(error: f32) -> Vec<u8> {
    let sandwich = |graph: Graph, from: &str, scale: f32, to: &str| {
        let (unit, stored) = (format!("{from} scale"), format!("{from} stored"));
        let graph = graph.weights(&unit, &[], &[scale]).node("QuantizeLinear", &stored, &[from, &unit], &stored);
        graph.node("DequantizeLinear", to, &[&stored, &unit], to)
    };
    let mut graph = sandwich(Graph::default(), "x", 0.0041, "x0");
    for (n, name) in ["first", "second"].into_iter().enumerate() {
        let mut weights: Vec<f32> = (0..144).map(|k: usize| ((k * k) as f32).sin().abs() / 16.0).collect();
        weights[7] += error * n as f32;
        let [x, raw, filter, next] =
            [("x", n), ("raw", n), ("w", n), ("x", n + 1)].map(|(name, n)| format!("{name}{n}"));
        graph = sandwich(graph.weights(&raw, &[4, 4, 3, 3], &weights), &raw, 0.0011, &filter);
        graph = sandwich(graph.node("Conv", name, &[&x, &filter], name), name, 0.0023, &next);
    }
    graph.finish(F32, &[1, 4, 22, 26], "x2")
}

#[test]
fn layers_are_counted_in_steps() {
    let folder = with_python(network(0.0));
    let report = folder.json("diff model.onnx --python ./python --layers");
    assert_eq!(report["outputs"][0]["tolerance"]["relative"], json!(0.15));
    let layers = report["layers"]["all"].as_array().unwrap();
    let counted: Vec<_> = layers.iter().filter(|layer| layer["tensor"] == "first stored").collect();
    assert!(counted.len() == 1 && counted[0]["steps"]["own"].as_u64().unwrap() <= 1, "{layers:?}");
    assert!(folder.succeeds("diff model.onnx --python ./python --layers").contains("0 steps"));

    // The outputs are within the model's loose tolerance, and the layer is not.
    folder.write("other.onnx", network(0.05));
    folder.succeeds("other.onnx -o other.so");
    let report = differs(&folder, "model.onnx --python ./python --library other.so");
    let wrong = &report["layers"]["first_wrong"];
    assert!(report["outputs"][0]["agrees"] == true && wrong["nodes"].to_string().contains("Conv second"), "{report}");
}

#[test]
fn exact_numerics_leave_no_step_to_the_evaluator() {
    let folder = Folder::with(network(0.0));
    let report = folder.json("diff model.onnx --numerics exact --against interpreter --layers");
    assert_eq!(report["outputs"][0]["tolerance"]["relative"], json!(1e-4));
    assert_eq!(report["outputs"][0]["largest_absolute"], json!(0.0));
}
