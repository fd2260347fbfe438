//! Open dimensions as exporters leave them: what stays provable, and the runs that a guess refuses.

use coco::evaluate::{self, Tensor};
use coco::{Function, Type, Work};

use crate::control::{assert_fails, function, output_shapes, zeros};

fn input_shapes(function: &Function) -> String {
    function.inputs.iter().map(|port| format!("{:?}", function[port.bag].shape)).collect()
}

#[test]
fn a_deep_model_merges_only_the_dimensions_that_a_node_combines() {
    assert_eq!(input_shapes(&function("onnx/namesakes_in_a_deep_model", &[])), "[d0, d1, 4][d0, d1, 1][d2, d3, 4]");
    let parted = function("onnx/namesakes_in_a_deep_model", &["x0=?,?,4", "x1=other,?,1", "x2=?,?,4"]);
    assert!(evaluate::run(&parted, &[zeros(&[2, 2, 4]), zeros(&[1, 2, 1]), zeros(&[1, 1, 4])]).is_ok());
}

#[test]
fn names_from_settings_merge_and_bounds_hold_for_every_axis_of_a_name() {
    assert_eq!(input_shapes(&function("onnx/namesakes_that_differ", &[])), "[d0, d1][d2, d3]");
    assert_eq!(input_shapes(&function("onnx/namesakes_that_differ", &["x0=n,n"])), "[d0, d0][d0, d0]");
    assert!(function("onnx/namesakes_that_differ", &["dim n=1..4"]).dims.iter().all(|dim| dim.max == 4));
}

#[test]
fn a_zero_that_later_nodes_rule_out_leaves_the_shapes_plain() {
    let function = function("onnx/reshape_whose_zero_is_ruled_out", &[]);
    assert_eq!(format!("{:?}", output_shapes(&function)), "[[d0, d1, 4]]");
    assert!(function.body.iter().all(|instr| !matches!(instr.work, Work::Control(_))));
    assert!(evaluate::run(&function, &[zeros(&[2, 0, 4])]).is_err());
}

#[test]
fn a_list_that_is_only_appended_to_is_written_in_place() {
    assert_eq!(format!("{:?}", output_shapes(&function("onnx/list_only_appended_to", &[]))), "[[d0, 3], [3*d0 + 3]]");
}

#[test]
fn a_batch_of_one_keeps_the_declared_rank() {
    let function = function("onnx/squeeze_keeps_a_batch", &[]);
    let run = |batch: i64| {
        let rows = Tensor::from_f64(Type::F32, &[batch, 3, 1, 1], [1.0, -2.0, 0.5].repeat(batch as usize));
        evaluate::run(&function, &[rows]).unwrap().remove(0)
    };
    let (one, two) = (run(1), run(2));
    assert_eq!((&one.shape[..], &one.data[..]), (&[1, 2][..], &two.data[..8]));
}

#[test]
fn a_run_that_squeezes_to_another_rank_fails() {
    let run = |name, shape: &[i64]| evaluate::run(&function(name, &[]), &[zeros(shape)]);
    assert_fails(run("onnx/squeeze_drops_a_batch", &[2, 3, 1]), "compiled with 1 axes");
    assert_fails(run("onnx/squeeze_drops_any_axis", &[1, 3, 1, 2]), "compiled with 3 axes");
    assert_fails(run("onnx/squeeze_as_a_branch", &[2, 1]), "different ranks");
}
