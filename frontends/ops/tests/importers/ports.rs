//! The names, order and shapes of ports, and what `--shape` and `--dim` do to them.

use coco::ErrorKind::Usage;
use coco::evaluate::{self, Tensor};
use coco::{Dim, Function, Port, Type};

use crate::{NO_SETTINGS, assert_refused, import, model};

/// Such as `main: x[d0, 3]; batch`.
fn signature(function: &Function) -> String {
    let ports = |ports: &[Port]| {
        ports.iter().map(|port| format!("{}{:?}", port.name, function[port.bag].shape)).collect::<Vec<_>>().join(" ")
    };
    let dim = |dim: &Dim| {
        let name = dim.name.as_deref().unwrap_or("?");
        if dim.max == Dim::LIMIT { format!(" {name}") } else { format!(" {name}={}..{}", dim.min, dim.max) }
    };
    format!("{}: {};{}", function.name, ports(&function.inputs), function.dims.iter().map(dim).collect::<String>())
}

fn signatures(name: &str, settings: &[&str]) -> Vec<String> {
    import(model(name), None, settings).unwrap().functions.iter().map(signature).collect()
}

#[test]
fn tflite_ports_take_their_signature_names_in_the_subgraphs_order() {
    assert_eq!(signatures("tflite/signatures", &[]), ["subtract: rows[1, 3] offset[3];", "negate: x[5];"]);
    assert_eq!(signatures("tflite/signatures", &["rows=?,3"])[0], "subtract: rows[d0, 3] offset[3]; ?");
    let module = import(model("tflite/signatures"), None, NO_SETTINGS).unwrap();
    assert!(module.functions[0].outputs.iter().map(|port| &port.name).eq(["difference", "rectified"]));
    let row = |sign: f64| Tensor::from_f64(Type::F32, &[5], (1..6).map(|n| sign * f64::from(n)));
    assert_eq!(evaluate::run(&module.functions[1], &[row(1.0)]).unwrap(), [row(-1.0)]);
}

#[test]
fn onnx_dimensions_stay_open_and_share_only_real_names() {
    assert_eq!(signatures("onnx/open_broadcast", &[]), ["main: x0[d0, 3, d1] x1[d2, 1, d3]; a ? ? ?"]);
    assert_eq!(signatures("onnx/unsorted_with_listed_initializer", &[]), ["main: x1[3, 7];"]);
}

#[test]
fn settings_fix_rename_and_bound_dimensions() {
    let set = |settings: &[&str]| signatures("onnx/open_rows", settings).remove(0);
    assert_eq!(set(&["x0=2,?,3", "dim b=4"]), "main: x0[2, d0, 3] x1[d1, 4, 3]; a m");
    assert_eq!(set(&["x1=n, length ,3", "dim length=2..9"]), "main: x0[d0, d1, 3] x1[d0, d2, 3]; n a length=2..9");
    assert_eq!(signatures("onnx/open_set_by_shape", &["4,3,?"]), ["main: x0[4, 3, d0]; w"]);
    assert_eq!(signatures("tflite/shape_arithmetic_stored", &["t0=2,s,s,3"]), ["main: t0[2, d0, d0, 3]; s"]);
}

#[test]
fn wrong_settings_are_usage_errors() {
    for (settings, words) in [
        (&["x0=1,-2,3"][..], "`-2` is not a number"),
        (&["x0=1,,3"], "`` is not a number"),
        (&["x0=1,99999999999,3"], "`99999999999` is not a number"),
        (&["1,2,3"], "name the input"),
        (&["a=b=1,2,3"], "no input is named `a=b`; the inputs are: `x0`, `x1`"),
        (&["x0=1,2"], "has 3 dimensions, not 2"),
        (&["x0=1,2,4"], "dimension 2 fixed at 3"),
        (&["x0=1,2,3", "x0=2,2,3"], "is also set by"),
        (&["dim n"], "write NAME=128"),
        (&["dim n=5..2"], "write NAME=128"),
        (&["dim n=1", "dim n=2"], "already set"),
        (&["dim seq=4"], "the names are: `n`, `a`, `m`, `b`"),
    ] {
        assert_refused(import(model("onnx/open_rows"), None, settings), Usage, words);
    }
    assert_refused(import(model("tflite/signatures"), None, &["offset=2"]), Usage, "--shape does not suit the model");
}

#[test]
fn a_run_that_breaks_a_constraint_names_the_node() {
    let zeros =
        |shape: [i64; 3]| Tensor::from_f64(Type::F32, &shape, vec![0.0; shape.iter().product::<i64>() as usize]);
    for (name, inputs, node) in [
        ("onnx/open_broadcast", [[2, 3, 5], [3, 1, 5]], "Add n0: "),
        ("onnx/open_rows", [[2, 5, 3], [1, 5, 3]], "Concat n0: "),
    ] {
        let module = import(model(name), None, NO_SETTINGS).unwrap();
        let error = evaluate::run(&module.functions[0], &inputs.map(zeros)).unwrap_err();
        assert!(error.message.contains(node), "{error}");
    }
}
