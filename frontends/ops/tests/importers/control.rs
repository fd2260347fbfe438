//! What is proved about dimensions, and how branches, loops and functions fail.

use coco::ErrorKind::{Invalid, Unsupported};
use coco::evaluate::{self, Tensor};
use coco::{Control, Function, Index, Result, Type, Work};

use crate::{NO_SETTINGS, assert_refused, import, model, replace};

pub fn function(name: &str, settings: &[&str]) -> Function {
    import(model(name), None, settings).unwrap().functions.remove(0)
}

fn markers(function: &Function) -> Vec<&Control> {
    function.body.iter().filter_map(|instr| if let Work::Control(it) = &instr.work { Some(it) } else { None }).collect()
}

pub fn output_shapes(function: &Function) -> Vec<&[Index]> {
    function.outputs.iter().map(|port| &function[port.bag].shape[..]).collect()
}

pub fn zeros(shape: &[i64]) -> Tensor {
    Tensor::from_f64(Type::F32, shape, vec![0.0; shape.iter().product::<i64>() as usize])
}

fn number(value: f64) -> Tensor {
    Tensor::from_f64(Type::I64, &[], [value])
}

#[track_caller]
pub fn assert_fails(outputs: Result<Vec<Tensor>>, words: &str) {
    let error = outputs.unwrap_err();
    assert!(error.message.contains(words), "{error}");
}

#[test]
fn what_shapes_decide_leaves_no_marker() {
    assert!(markers(&function("onnx/if_on_shape", &["2,3"])).is_empty());
    for name in ["onnx/shape_arithmetic", "onnx/optionals", "onnx/sequence_grown_by_loop", "onnx/position_table"] {
        assert_eq!(markers(&function(name, &[])), [&Control::End; 0], "{name}");
    }
}

#[test]
fn a_late_constraint_simplifies_the_whole_graph() {
    let function = function("onnx/position_table", &[]);
    assert_eq!(format!("{:?}", output_shapes(&function)), "[[d0, d1, 4], [d0, d1, 8]]");
    let mut indices = function.body.iter().flat_map(|instr| instr.indices(&function));
    assert_eq!(indices.find(|index| index.to_string().contains("min")), None);
    assert_fails(evaluate::run(&function, &[zeros(&[1, 7, 4]), zeros(&[1, 7, 4])]), "does not broadcast");
    assert_fails(evaluate::run(&function, &[zeros(&[1, 3, 4]), zeros(&[1, 1, 4])]), "Concat");
}

#[test]
fn caches_that_grow_together_share_a_dimension_and_the_rest_stays_fixed() {
    let function = function("onnx/loop_with_growing_cache", &[]);
    let shapes = output_shapes(&function);
    assert!(shapes[0] == shapes[1] && function.is_data_dependent(&shapes[0][..1]) && shapes[0][1].is(3), "{shapes:?}");
    assert_eq!(format!("{:?}", shapes[2]), "[1, 3]");
}

#[test]
fn a_branch_that_is_not_compiled_fails_only_the_runs_that_take_it() {
    let invalid = function("onnx/if_with_invalid_branch", &[]);
    assert_fails(evaluate::run(&invalid, &[zeros(&[2, 3]), number(5.0)]), "shape [2, 3] cannot become [3, 4]");
    assert_fails(evaluate::run(&function("onnx/if_with_two_ranks", &[]), &[zeros(&[2, 3])]), "different ranks");
}

#[test]
fn open_channels_keep_a_convolutions_groups() {
    let grouped = function("tflite/conv_free_channels", &["1,2,2,?"]);
    assert_eq!(evaluate::run(&grouped, &[zeros(&[1, 2, 2, 6])]).unwrap().len(), 1);
    assert_fails(evaluate::run(&grouped, &[zeros(&[1, 2, 2, 9])]), "the input and the filter differ in channels");
    let depthwise = import(model("tflite/depthwise_free_channels"), None, &["1,2,2,?"]);
    assert_refused(depthwise, Unsupported, "the number of channels cannot depend on open dimensions");
}

#[test]
fn sizes_from_data_are_checked() {
    assert_fails(evaluate::run(&function("onnx/reshape_by_data", &[]), &[zeros(&[4, 3, 2]), number(-3.0)]), "Reshape");
    let sizes = function("onnx/sizes_from_data", &[]);
    for wrong in [-1.0, 1e18] {
        assert!(evaluate::run(&sizes, &[zeros(&[4, 3]), number(wrong), number(1.0)]).is_err());
    }
    let slices = function("onnx/loop_over_slices", &[]);
    assert_fails(evaluate::run(&slices, &[zeros(&[5, 2]), number(4.0)]), "a stacked result changes its shape");
}

#[test]
fn operators_in_subgraphs_and_functions_are_listed() {
    let changed = |name, old: &[u8], new: &[u8]| import(replace(&model(name), old, new), None, NO_SETTINGS);
    assert_refused(changed("onnx/loops_and_branches_nested", b"\x03Sin", b"\x03Sim"), Unsupported, "Sim (1)");
    assert_refused(changed("onnx/local_functions", b"\x04Clip", b"\x04Clap"), Unsupported, "Clap (1)");
    let strings = changed("onnx/sequence_edits", b"\x0fSplitToSequence", b"\x0bStringSplit\x32\x02..");
    assert_refused(strings, Unsupported, "StringSplit, which works on strings (1)");
}

#[test]
fn a_function_that_calls_itself_is_refused() {
    let recursive = replace(&model("onnx/local_functions"), b"\x22\x05Leaky", b"\x22\x05Twice");
    assert_refused(import(recursive, None, NO_SETTINGS), Invalid, "the function `Twice` calls itself");
}
