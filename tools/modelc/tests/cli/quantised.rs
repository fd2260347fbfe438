//! `modelc run` and `modelc diff` on quantised models.

use ndarray::arr1;
use serde_json::json;

use crate::diff::{built_by, differs, with_python};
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
}

/// Gives ONNX Runtime the weight in which `other.onnx` differs, so that it reads one layer as a wrong importer would.
const OTHERWISE: &str = "
import os, pathlib, onnxruntime
own, other = (pathlib.Path(name).read_bytes() for name in ('model.onnx', 'other.onnx'))
place = len(os.path.commonprefix([own, other]))
span, start = slice(place - 60, place + 4), onnxruntime.InferenceSession
def otherwise(model, *rest, **named):
    return start((model if isinstance(model, bytes) else own).replace(own[span], other[span]), *rest, **named)
onnxruntime.InferenceSession = otherwise
";

#[test]
fn one_wrong_layer_is_caught_by_default_though_the_outputs_are_within_their_drift() {
    let folder = with_python(network(0.0));
    let line = "model.onnx --python ./python";
    assert!(!folder.succeeds(&format!("diff {line}")).contains("inherited"));
    let blames = |line: &str, fault: &str| {
        let report = differs(&folder, line);
        let wrong = &report["layers"]["first_wrong"];
        assert!(report["outputs"][0]["agrees"] == true && wrong["fault"] == fault, "{report}");
        assert!(wrong["nodes"].to_string().contains("Conv second"), "{report}");
    };

    // A library that is damaged, and still has the model's digest.
    folder.write("other.onnx", network(0.05));
    let [own, other] = ["model", "other"].map(|name| folder.json(&format!("{name}.onnx"))["source"]["sha256"].take());
    let (mut library, [own, other]) =
        (folder.read("other.so"), [&own, &other].map(|text| text.as_str().unwrap().as_bytes()));
    let place = library.windows(other.len()).position(|text| text == other).unwrap();
    library[place..][..own.len()].copy_from_slice(own);
    folder.write("damaged.so", library);
    blames(&format!("{line} --library damaged.so"), "kernel");
    folder.succeeds(&format!("diff {line} --library damaged.so --no-layers"));

    folder.write("sitecustomize.py", OTHERWISE);
    folder.write_program("otherwise", r#"PYTHONPATH=. exec venv/bin/python -B "$@""#);
    blames("model.onnx --python ./otherwise", "translation");
}

/// Writes a block of a MobileNet, whose narrow layer has steps that the next one magnifies, and is also an output. In the
/// folder of each layer's number is the same, with one channel of that layer three steps off.
const BLOCK: &str = "
import pathlib, numpy
from reference.tflite_builder import SAME, options
from reference.tflite_quantised_builder import Quantised
for wrong in ('.', 0, 1, 2):
    q = Quantised()
    values, step = [q.coded(1, 56, 56, 96)], 0.05
    for n, (kind, shape, result) in enumerate([
        ('DepthwiseConv2D', (1, 3, 3, 96), 0.2), ('Conv2D', (8, 1, 1, 96), 1.5), ('Conv2D', (96, 1, 1, 8), 0.4),
    ]):
        bias = numpy.zeros(shape[0 if n else 3], numpy.int32)
        bias[1] = (n == wrong) * 3 * result / step / 0.01
        operands = values[-1], q.constant(*shape, scales=0.01), q.mark(q.operand(bias), step * 0.01)
        using = options(kind, padding=SAME, strideW=1, strideH=1)
        using.depthMultiplier, step = 1, result
        values.append(q.apply('CONV_2D' if n else 'DEPTHWISE_CONV_2D', *operands, grid=(step, 0), using=using))
    total = q.apply('ADD', values[1], values[3], grid=(0.45, 0))
    pathlib.Path(str(wrong)).mkdir(exist_ok=True)
    pathlib.Path(f'{wrong}/block').write_bytes(q.case('block', values[2], total).model)
";

/// Writes a model that crops a quantised signal, in the middle and at the end. In each folder, one crop is a place off.
const CROPS: &str = "
import pathlib, numpy
from reference.tflite_quantised_builder import Quantised
for wrong in ('.', 0, 1):
    q = Quantised()
    ramp = q.mark(q.operand(numpy.arange(-120, 120, 4, dtype=numpy.int8)), 0.5)
    y = q.apply('ADD', q.coded(60, grid=(0.001, 0)), ramp, grid=(0.5, 0))
    y = q.apply('RELU', q.apply('SLICE', y, [1 + (wrong == 0)], [56], grid=(0.5, 0)), grid=(0.6, 0))
    y = q.apply('SLICE', y, [1 + (wrong == 1)], [52], grid=(0.6, 0))
    pathlib.Path(str(wrong)).mkdir(exist_ok=True)
    pathlib.Path(f'{wrong}/crops').write_bytes(q.case('crops', y).model)
";

#[test]
fn a_wrong_movement_is_caught_though_no_kernel_makes_it() {
    let folder = built_by(CROPS);
    let line = "crops --against litert-reference --samples 1 --python";
    folder.succeeds(&format!("diff {line} ./python"));
    for wrong in 0..2 {
        folder.write_program("otherwise", &format!(r#"cd {wrong} && exec ../venv/bin/python "$@""#));
        let found = differs(&folder, &format!("{line} ./otherwise"));
        assert!(found["outputs"][0]["agrees"] == true && found["layers"]["first_wrong"].is_object(), "{found}");
    }
}

#[test]
fn drift_is_not_allowed_to_a_library_whose_layers_cannot_be_seen() {
    let folder = with_python(network(0.0));
    // A scale lies in the code, which the build that shows the layers does not take from the library.
    let (mut other, [old, new]) = (network(0.0), [0.0041_f32, 0.0043].map(f32::to_le_bytes));
    let place = other.windows(4).position(|bytes| bytes == old).unwrap();
    other[place..][..4].copy_from_slice(&new);
    folder.write("other.onnx", other);
    folder.succeeds("other.onnx");
    let line = "model.onnx --python ./python --library other.so";
    let report = differs(&folder, line);
    assert_eq!([&report["outputs"][0]["agrees"], &report["unexplained"]], [true, true], "{report}");
    folder.succeeds(&format!("diff {line} --tolerance 0.15"));

    // A library's numerics need not be given again.
    folder.succeeds("model.onnx --numerics exact");
    let report = folder.json("diff model.onnx --against interpreter --library model.so");
    assert_eq!((&report["notes"], &report["outputs"][0]["tolerance"]["relative"]), (&json!([]), &json!(1e-4)));
}

#[test]
fn exact_numerics_leave_no_step_to_the_evaluator() {
    let folder = Folder::with(network(0.0));
    let report = folder.json("diff model.onnx --numerics exact --against interpreter --layers");
    assert_eq!(report["outputs"][0]["tolerance"]["relative"], json!(1e-4));
    assert_eq!(report["outputs"][0]["largest_absolute"], json!(0.0));
}

mod slow {
    use super::*;

    #[test]
    fn drift_inside_a_kernel_is_told_from_a_wrong_node_of_it() {
        let folder = built_by(BLOCK);
        // With small caches, the residual sum makes one kernel of the block.
        let caches = r#"dl_spec<"modelc.l2_cache_bytes"=65536,"modelc.l3_cache_bytes"=65536>"#;
        let line = format!("block --data-layout {caches} --against litert-reference --samples 1 --python");
        let right = folder.json(&format!("diff {line} ./python"));
        let last = right["layers"]["all"].as_array().unwrap().last().unwrap();
        assert!(last["nodes"].as_array().unwrap().len() == 4 && last["steps"]["total"].as_u64() > Some(3), "{last}");
        for wrong in 0..3 {
            folder.write_program("otherwise", &format!(r#"cd {wrong} && exec ../venv/bin/python "$@""#));
            let found = differs(&folder, &format!("{line} ./otherwise"));
            assert_eq!(found["layers"]["first_wrong"]["fault"], "translation", "{found}");
        }
    }
}
