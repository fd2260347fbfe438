//! `modelc diff`: its references, its verdicts, and the layers that it blames.

use std::fs;
use std::path::Path;
use std::process::Command;

use coco::evaluate::Tensor;
use coco::{Expr, Function, Op, Type};
use diff::python::Python;
use diff::{Against, Comparison, Fault, Model, Overrides, Probe};
use mim::{BufferId, Nodes, Stmt, World};
use modelc_compiler::Options;
use modelc_runtime::Library;
use serde_json::{Value, json};

use crate::folder::{Folder, output};
use crate::onnx::{F32, Graph, I32, model};

const NAMES: [&str; 3] = ["first", "second", "third"];

/// Three convolutions with these names, each with a Tanh. The one numbered `changed` has one other weight.
pub fn network(names: [&str; 3], output: &str, changed: Option<usize>) -> Vec<u8> {
    let (mut graph, channels, values) = (Graph::default(), [3, 8, 5, 3], ["x", "a", "b", output]);
    for (n, name) in names.into_iter().enumerate() {
        let shape = [channels[n + 1], channels[n], 3, 3];
        let mut weights: Vec<f32> = (0..shape.iter().product()).map(|k: usize| ((k * k) as f32).sin() / 4.0).collect();
        weights[7] += if changed == Some(n) { 0.05 } else { 0.0 };
        let (filter, sum) = (format!("w{n}"), format!("s{n}"));
        graph = graph.weights(&filter, &shape, &weights).node("Conv", name, &[values[n], &filter], &sum);
        graph = graph.node("Tanh", &format!("t{n}"), &[&sum], values[n + 1]);
    }
    graph.finish(F32, &[1, 3, 22, 26], output)
}

/// A folder in which `./python` has the references' packages, and `./bare` has none.
pub fn with_python(model: Vec<u8>) -> Folder {
    let folder = Folder::with(model);
    std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/venv"), folder.path("venv"))
        .unwrap();
    folder.write_program("python", r#"exec venv/bin/python "$@""#);
    folder.write_program("bare", r#"exec venv/bin/python -S -E "$@""#);
    folder
}

/// Such a folder, with the files that a script writes. It can import the builders of `models/reference`.
pub fn built_by(script: &str) -> Folder {
    let folder = with_python(Vec::new());
    let builders = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../models");
    let mut python = Command::new(folder.path("venv/bin/python"));
    output(python.current_dir(folder.path("")).env("PYTHONPATH", builders).args(["-B", "-c", script]));
    folder
}

#[track_caller]
pub fn differs(folder: &Folder, line: &str) -> Value {
    serde_json::from_str(&folder.exits(&format!("diff {line} --json"), 1).0).unwrap()
}

fn onnx_references() -> impl Iterator<Item = &'static str> {
    ["interpreter", "onnxruntime"].into_iter().chain(cfg!(feature = "tract").then_some("tract"))
}

#[test]
fn every_reference_agrees_with_a_right_library_and_blames_a_changed_weight() {
    let folder = with_python(network(NAMES, "y", None));
    folder.write("changed.onnx", network(NAMES, "y", Some(1)));
    folder.succeeds("changed.onnx");
    for reference in onnx_references() {
        let line = format!("model.onnx --against {reference} --python ./python --layers");
        let right = folder.json(&format!("diff {line}"));
        assert_eq!((&right["reference"]["name"], &right["notes"]), (&json!(reference), &json!([])));
        assert!(right["outputs"][0]["relative_l2"].as_f64().unwrap() < 1e-5, "{right}");
        assert_eq!(right["layers"]["reference"], reference);
        let tensors: Vec<_> = right["layers"]["all"].as_array().unwrap().iter().map(|layer| &layer["tensor"]).collect();
        assert!(["a", "b", "y"].iter().all(|name| tensors.contains(&&json!(name))), "{reference}: {tensors:?}");
        let wrong = differs(&folder, &format!("{line} --library changed.so"));
        assert_eq!(wrong["layers"]["first_wrong"]["nodes"][0], "Conv second", "{reference}");
    }
}

#[test]
fn a_changed_weight_in_any_kernel_is_that_kernels_own_error() {
    let folder = Folder::with(network(NAMES, "y", None));
    for (changed, name) in NAMES.into_iter().enumerate() {
        folder.write("changed.onnx", network(NAMES, "y", Some(changed)));
        folder.succeeds("changed.onnx");
        let line = "model.onnx --against interpreter --library changed.so";
        let (text, _) = folder.exits(&format!("diff {line} --layers"), 1);
        assert!(text.contains(&format!("First to go wrong: Conv {name}, Tanh t{changed}, with")), "{text}");
        assert!(text.contains("compiled from a file other than") && !text.contains("fresh build"), "{text}");
        let found = differs(&folder, &format!("{line} --layers"));
        let layers = found["layers"]["all"].as_array().unwrap();
        let wrong: Vec<_> = (0..layers.len()).filter(|&n| layers[n]["fault"] == "kernel").collect();
        assert_eq!(wrong.len(), 1, "{found}");
        for later in &layers[wrong[0] + 1..] {
            assert!(later["own"].as_f64().unwrap() < 1e-5 && later["inherited"].as_f64().unwrap() > 1e-4, "{later}");
        }
        folder.exits(&format!("diff {line}"), 1);
        folder.succeeds(&format!("diff {line} --tolerance 0.5"));
    }
}

/// Few machines run the first of these variants. With `--library`, the targets need not be given again.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_layers_and_the_profile_are_those_of_the_variant_that_runs() {
    let folder = Folder::with(network(NAMES, "y", None));
    folder.write("changed.onnx", network(NAMES, "y", Some(1)));
    let targets = "--target sapphirerapids --target x86-64-v2";
    folder.succeeds(&format!("changed.onnx {targets}"));
    let line = "model.onnx --against interpreter --layers";
    assert_eq!(folder.json(&format!("diff {line} {targets}"))["notes"], json!([]));
    let found = differs(&folder, &format!("{line} --library changed.so"));
    assert_eq!(found["layers"]["first_wrong"]["nodes"][0], "Conv second");
    assert!(!found["notes"].to_string().contains("fresh build"), "{found}");
    let timed = folder.json(&format!("bench model.onnx {targets} --profile --seconds 0 --rounds 1"));
    assert!(timed["results"][0]["profile"]["kernels"].to_string().contains("Conv second"));
}

#[test]
fn a_changed_weight_is_found_where_the_outputs_hide_it() {
    let hidden = |weight: f32| {
        let graph = Graph::default().weights("w", &[2, 2], &[1.0, weight, 1.0, -1.0]).weights(
            "v",
            &[2, 2],
            &[1.0, 1.0, 0.0, 0.0],
        );
        graph
            .node("MatMul", "first", &["x", "w"], "a")
            .node("Tanh", "bend", &["a"], "b")
            .node("MatMul", "second", &["b", "v"], "y")
            .finish(F32, &[1, 2], "y")
    };
    let folder = Folder::with(hidden(1.0));
    folder.write("changed.onnx", hidden(2.0));
    folder.succeeds("changed.onnx");
    let found = differs(&folder, "model.onnx --against interpreter --library changed.so");
    assert_eq!(found["outputs"][0]["agrees"], true);
    assert_eq!(found["layers"]["first_wrong"]["nodes"][0], "MatMul first");
}

fn negate_stores(nodes: &mut Nodes, body: &mut [Stmt]) {
    for statement in body {
        if let Stmt::Store { buffer, value, .. } = statement
            && *buffer != BufferId::STACK
        {
            *value = nodes.apply(Op::Neg, &[*value]);
        }
        statement.blocks_mut().for_each(|block| negate_stores(nodes, block));
    }
}

#[test]
fn faults_planted_in_code_and_in_passes_are_found_and_told_apart() {
    let folder = Folder::with(network(NAMES, "y", None));
    folder.succeeds("model.onnx");
    // SAFETY: modelc has just written the file.
    let library = unsafe { Library::load(folder.path("model.so")) }.unwrap();
    let (model, python) =
        (Model::open(&folder.path("model.onnx"), &Options::default(), None).unwrap(), Python::new(None));
    let input = Tensor::from_f64(Type::F32, &[1, 3, 22, 26], (0..3 * 22 * 26).map(|n| f64::from(n).sin()));
    let output = coco::evaluate::run(
        &modelc_compiler::stages::import(&folder.path("model.onnx"), &Options::default()).unwrap().module.functions[0],
        std::slice::from_ref(&input),
    );
    let output = output.unwrap();
    let faults = |probe: Probe| {
        let (entries, flags) = (library.entries(), Overrides::default());
        let mut comparison = Comparison::new(&model, entries, Some(Against::Interpreter), &python, flags).unwrap();
        comparison.add(0, "sines".into(), vec![input.clone()], output.clone()).unwrap();
        comparison.examine(&probe, 2).unwrap();
        let faults = comparison.layers().filter_map(|layer| Some((layer.nodes[0].clone(), layer.fault()?)));
        faults.collect::<Vec<_>>()
    };
    for node in NAMES.map(|name| format!("Conv {name}")) {
        let in_code = |world: &mut World| {
            let step = world.program.entries[0].steps.iter().rfind(|step| step.label.contains(&node)).unwrap();
            let kernel = &mut world.kernels[step.kernel.0 as usize];
            negate_stores(&mut kernel.nodes, &mut kernel.body);
        };
        assert_eq!(
            faults(Probe::build_altered(&model, None, |_| {}, in_code).unwrap()),
            [(node.clone(), Fault::Kernel)]
        );
        let in_pass = |function: &mut Function| {
            let instr = function.body.iter_mut().rfind(|instr| instr.nodes.contains(&node)).unwrap();
            let eval = instr.evals_mut().last_mut().unwrap();
            eval.value = eval.value.clone() * Expr::number(Type::F32, 1.01);
        };
        let found = faults(Probe::build_altered(&model, None, in_pass, |_| {}).unwrap());
        assert_eq!(found, [(node, Fault::Translation)]);
    }
}

#[test]
fn a_reference_that_is_missing_or_fails_is_never_agreement() {
    let folder = with_python(model(&["Relu"], F32, &[("x", "y")], "2,3"));
    let install = "`./bare -m pip install onnxruntime`";
    folder.fails("diff model.onnx --against onnxruntime --python ./bare", 5, install);
    folder.fails("diff model.onnx --against onnxruntime --python ./absent", 5, "cannot run ./absent");
    let text = folder.succeeds("diff model.onnx --python ./bare");
    let built_in = if cfg!(feature = "tract") { "tract" } else { "interpreter" };
    assert!(text.contains(install) && text.contains(&format!("agrees with {built_in} on 3 samples")), "{text}");

    // These stand in for a package that refuses the model, and for one that crashes.
    fs::create_dir(folder.path("site")).unwrap();
    folder.write_program("broken", r#"PYTHONPATH=site exec venv/bin/python -B "$@""#);
    for (source, cause) in
        [("raise ValueError('no such operator')", "no such operator"), ("import os; os._exit(9)", "exit status: 9")]
    {
        folder.write("site/onnxruntime.py", source);
        folder.fails("diff model.onnx --python ./broken", 5, "the reference onnxruntime failed");
        folder.fails("diff model.onnx --python ./broken --json", 5, cause);
    }
}

#[test]
fn a_library_of_another_model_differs_or_is_refused() {
    let folder = Folder::new();
    folder.write("abs.onnx", model(&["Abs"], F32, &[("x", "y")], "2,3"));
    folder.write("root.onnx", model(&["Sqrt"], F32, &[("x", "y")], "2,3"));
    folder.write("whole.onnx", model(&["Abs"], I32, &[("x", "y")], "2,3"));
    ["abs", "root", "whole"].into_iter().for_each(|name| drop(folder.succeeds(&format!("{name}.onnx"))));
    folder.write_npy("x.npy", &ndarray::array![[3.0_f32, 0.0, -1.0], [0.0, 4.0, -12.0]]);
    let line = "model.onnx --against interpreter -i x.npy --library";

    let found = differs(&folder, &format!("{line} abs.so --layers"));
    let output = &found["outputs"][0];
    assert_eq!([&output["largest_absolute"], &output["top_1"]], [12.0, 0.5]);
    assert!((output["relative_l2"].as_f64().unwrap() - 145.0_f64.sqrt() / 5.0).abs() < 1e-9);
    assert_eq!(output["worst_elements"][0], json!({ "index": [1, 2], "library": 12.0, "reference": 0.0 }));
    assert!(found["notes"].to_string().contains("fresh build"), "{found}");
    let output = &differs(&folder, &format!("{line} root.so --tolerance 1e9"))["outputs"][0];
    assert_eq!([&output["nans"], &output["reference_nans"], &output["misplaced"]], [2, 0, 2]);

    folder.fails(&format!("diff {line} whole.so"), 2, "inputs are i32 of rank 2, but the model's are f32 of rank 2");
    folder.fails(&format!("diff {line} absent.so"), 3, "absent.so");
    folder.fails(&format!("diff {line} abs.so --report x.npy"), 2, "it is an input");
    folder.fails("diff abs.so", 2, "--library");
    folder.fails("diff model.onnx --tolerance=-1", 2, "from zero up");
}

#[test]
fn seeded_indices_range_over_their_table() {
    let lookup = |last: f32| {
        let table: Vec<f32> = (0..37).map(|n| if n == 36 { last } else { n as f32 }).collect();
        let graph = Graph::default().weights("table", &[37], &table).node("Identity", "move", &["x"], "ids");
        graph.node("Gather", "look", &["table", "ids"], "y").finish(I32, &[400], "y")
    };
    let folder = with_python(lookup(36.0));
    folder.write("changed.onnx", lookup(0.0));
    folder.succeeds("changed.onnx");
    // ONNX Runtime refuses an index past the table, and only the table's last row differs.
    folder.succeeds("diff model.onnx --against onnxruntime --python ./python");
    let found = differs(&folder, "model.onnx --against interpreter --library changed.so");
    assert_eq!(found["outputs"][0]["largest_absolute"], 36.0);
}

/// Writes two RNNs that differ in a weight on their state, which is zero in a session's first run.
const RECURRENT: &str = "
import pathlib, numpy
from reference.tflite_builder import Tflite, options
for name, change in (('model', 0), ('changed', 0.5)):
    t = Tflite()
    x, state = t.input(1, 3), t.tensor([1, 4], numpy.float32, isVariable=True)
    on_state = t.weights(4, 4)
    on_state[1, 2] += change
    y = t('RNN', x, t.weights(4, 3), on_state, t.weights(4), state, using=options('RNN'))
    pathlib.Path(name + '.tflite').write_bytes(t.case(name, y).model)
";

#[test]
fn state_is_compared_from_one_sample_to_the_next() {
    let folder = built_by(RECURRENT);
    folder.succeeds("changed.tflite");
    for reference in ["litert", "interpreter"] {
        let line = format!("model.tflite --against {reference} --python ./python --layers");
        folder.succeeds(&format!("diff {line}"));
        let found = differs(&folder, &format!("{line} --library changed.so"));
        assert_eq!([0, 1, 2].map(|n| &found["samples"][n]["agrees"]), [true, false, false]);
        assert_eq!(
            [&found["layers"]["sample"], &found["layers"]["first_wrong"]["fault"]],
            [&json!(1), &json!("kernel")]
        );
    }
}

#[test]
fn a_reference_is_given_the_random_numbers_that_the_library_draws() {
    let folder = built_by(
        r#"
from pathlib import Path
from reference.onnx_breadth import random_trips
from reference.onnx_builder import Onnx
from reference.tflite_builder import Tflite, options
for name, gain in ("noisy", 2.0), ("louder", 2.1):
    g = Onnx()
    x = g.input("n", 30)
    y = g("Add", g("Mul", g("RandomNormalLike", x), gain), g("Tanh", g("Mul", x, g("RandomUniform", shape=[30], seed=4.0))))
    Path(f"{name}.onnx").write_bytes(g.case("", y).model)
Path("loop.onnx").write_bytes(random_trips().model)
g = Tflite()
Path("noisy.tflite").write_bytes(g.case("", g("RANDOM_UNIFORM", [3, 7], using=options("Random"))).model)
"#,
    );
    let reference = |line: &str| {
        let (result, _) = folder.exits(&format!("diff {line} --json"), 0);
        serde_json::from_str::<Value>(&result).unwrap()["reference"].to_string()
    };
    assert!(reference("noisy.onnx --python ./python --layers").contains("onnxruntime"));
    for line in ["noisy.onnx --python ./bare", "loop.onnx --python ./python", "noisy.tflite --python ./python"] {
        assert!(reference(line).contains("interpreter"), "{line}");
    }
    folder.exits("louder.onnx -o louder.so", 0);
    differs(&folder, "noisy.onnx --library louder.so --python ./python");
}

mod slow {
    use super::*;

    #[test]
    fn a_photograph_agrees_with_both_kinds_of_litert_kernels() {
        let folder = with_python(Vec::new());
        fs::copy(models::fetch("face_detect_f16").unwrap(), folder.path("face.tflite")).unwrap();
        fs::copy(models::fetch("astronaut").unwrap(), folder.path("photo.png")).unwrap();
        let line = "diff face.tflite --python ./python -i photo.png --range -1,1";
        assert_eq!(folder.json(line)["reference"]["name"], "litert");
        let found = folder.json(&format!("{line} --against litert-reference --layers"));
        let named = found["layers"]["all"].as_array().unwrap().iter().filter(|layer| layer["tensor"].is_string());
        assert!(found["notes"] == json!([]) && named.count() > 10, "{found}");
        folder.fails("diff face.tflite --against tract", 2, "does not run TFLite models");
    }
}
